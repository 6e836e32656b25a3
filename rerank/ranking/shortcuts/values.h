/* The functions of values.py. An item that is no float runs Python, which may change its list, so
 * each is fetched with a check. */

/* Returns -1 with an error set on failure, which the caller looks for once it has finished. */
static inline double number_at(PyObject *list, Py_ssize_t at) {
    if (at < PyList_GET_SIZE(list) && PyFloat_CheckExact(PyList_GET_ITEM(list, at)))
        return PyFloat_AS_DOUBLE(PyList_GET_ITEM(list, at));
    PyObject *item = PyErr_Occurred() ? NULL : PySequence_GetItem(list, at);
    const double number = item ? PyFloat_AsDouble(item) : -1;
    Py_XDECREF(item);
    return number;
}

static int have_one_length(PyObject *first, PyObject *second) {
    return PyList_GET_SIZE(first) == PyList_GET_SIZE(second)
           || PyErr_Format(PyExc_ValueError, "the lists differ in length");
}

/* Returns -1 with an error set unless it is a place in `items`. */
static inline Py_ssize_t position_at(PyObject *positions, Py_ssize_t number, PyObject *items) {
    const Py_ssize_t at =
        number < PyList_GET_SIZE(positions) ? PyLong_AsSsize_t(PyList_GET_ITEM(positions, number)) : -1;
    if (at >= 0 && at < PyList_GET_SIZE(items)) return at;
    if (!PyErr_Occurred()) PyErr_SetString(PyExc_IndexError, "a position is out of range");
    return -1;
}

static PyObject *unless_failed(PyObject *outcome) {
    if (PyErr_Occurred()) Py_CLEAR(outcome);
    return outcome;
}

/* Return a list as long as `like`, of the formula's value at each place `at`. */
#define RETURN_EACH(like, formula)                                                                                     \
    PyObject *list = PyList_New(PyList_GET_SIZE(like));                                                                \
    for (Py_ssize_t at = 0; list && at < PyList_GET_SIZE(list); at++)                                                  \
        PyList_SET_ITEM(list, at, PyFloat_FromDouble(formula));                                                        \
    return unless_failed(list)

static PyObject *picked(PyObject *module, PyObject *arguments) {
    PyObject *items, *positions;
    if (!PyArg_ParseTuple(arguments, "O!O!", &PyList_Type, &items, &PyList_Type, &positions)) return NULL;
    PyObject *list = PyList_New(PyList_GET_SIZE(positions));
    for (Py_ssize_t i = 0, at; list && i < PyList_GET_SIZE(list) && (at = position_at(positions, i, items)) >= 0; i++)
        PyList_SET_ITEM(list, i, Py_NewRef(PyList_GET_ITEM(items, at)));
    return unless_failed(list);
}

static PyObject *place(PyObject *module, PyObject *arguments) {
    PyObject *items, *positions, *new;
    if (!PyArg_ParseTuple(arguments, "O!O!O!", &PyList_Type, &items, &PyList_Type, &positions, &PyList_Type, &new)
        || !have_one_length(positions, new))
        return NULL;
    for (Py_ssize_t i = 0, at; i < PyList_GET_SIZE(new) && (at = position_at(positions, i, items)) >= 0; i++)
        PyList_SetItem(items, at, Py_NewRef(PyList_GET_ITEM(new, i)));
    return unless_failed(Py_NewRef(Py_None));
}

static PyObject *scaled(PyObject *module, PyObject *arguments) {
    PyObject *values;
    double factor, centre = 0;
    if (!PyArg_ParseTuple(arguments, "O!d|d", &PyList_Type, &values, &factor, &centre)) return NULL;
    RETURN_EACH(values, factor * (number_at(values, at) - centre));
}

static PyObject *added(PyObject *module, PyObject *arguments) {
    PyObject *first, *second;
    if (!PyArg_ParseTuple(arguments, "O!O!", &PyList_Type, &first, &PyList_Type, &second)
        || !have_one_length(first, second))
        return NULL;
    RETURN_EACH(first, number_at(first, at) + number_at(second, at));
}

static PyObject *dot(PyObject *module, PyObject *arguments) {
    PyObject *first, *second;
    double sum = 0;
    if (!PyArg_ParseTuple(arguments, "O!O!", &PyList_Type, &first, &PyList_Type, &second)) return NULL;
    for (Py_ssize_t at = 0; at < Py_MIN(PyList_GET_SIZE(first), PyList_GET_SIZE(second)); at++)
        sum += number_at(first, at) * number_at(second, at);
    return unless_failed(PyFloat_FromDouble(sum));
}

static inline double sigmoid_of(double logit) { return 1 / (1 + exp(logit < -700 ? 700 : -logit)); }

static PyObject *sigmoid(PyObject *module, PyObject *arguments) {
    PyObject *logits;
    if (!PyArg_ParseTuple(arguments, "O!", &PyList_Type, &logits)) return NULL;
    RETURN_EACH(logits, sigmoid_of(number_at(logits, at)));
}

static PyObject *mean_and_spread(PyObject *module, PyObject *arguments) {
    PyObject *values;
    if (!PyArg_ParseTuple(arguments, "O!", &PyList_Type, &values)) return NULL;
    const Py_ssize_t count = PyList_GET_SIZE(values);
    const double first = number_at(values, 0);
    double sum = 0, squares = 0, size = 1; /* in which the distances are squared, or huge ones would overflow */
    for (Py_ssize_t at = 0; at < count; at++) {
        const double distance = number_at(values, at) - first;
        sum += distance;
        if (fabs(distance) > size) size = fabs(distance);
    }
    const double mean = first + sum / count, scale = 1 / size;
    for (Py_ssize_t at = 0; at < count; at++) {
        const double distance = (number_at(values, at) - mean) * scale;
        squares += distance * distance;
    }
    return unless_failed(Py_BuildValue("dd", mean, size * sqrt(squares / count)));
}
