/* read_hits() of hits.py, for strings, and for dicts whose texts are strings in top-level fields.
 * It returns None where any hit needs a closer look. */
enum { SOURCE, FIELDS, OWN_ID, ID, OWN_SCORE, SCORE, SPACE, NAMES };
static PyObject *names[NAMES];

static int make_names(void) {
    const char *spelt[NAMES] = {"_source", "fields", "_id", "id", "_score", "score", " "};
    for (int i = 0; i < NAMES; i++)
        if (!(names[i] = PyUnicode_InternFromString(spelt[i]))) return 0;
    return 1;
}

typedef struct {
    PyObject *paths;       /* a tuple of strings */
    Py_ssize_t first_text; /* among them. Those before it are titles, which do not do alone */
    Py_ssize_t longest;    /* of a text */
    double largest_score;
    PyTypeObject *kind; /* ReadHit */
} Reading;

/* Below, NULL means a closer look, or an error if one is set. What is returned is the caller's. */

static PyObject *item_of(PyObject *dict, PyObject *key) {
    return dict && !PyErr_Occurred() ? Py_XNewRef(PyDict_GetItemWithError(dict, key)) : NULL;
}

static int is_text(PyObject *string) {
    for (Py_ssize_t at = 0; at < PyUnicode_GET_LENGTH(string); at++)
        if (!Py_UNICODE_ISSPACE(PyUnicode_READ_CHAR(string, at))) return 1;
    return 0;
}

static PyObject *text_of(PyObject *hit, const Reading *reading) {
    PyObject *source = item_of(hit, names[SOURCE]), *fields = item_of(hit, names[FIELDS]), *parts = PyList_New(0);
    int is_plain = parts && !fields && (!source || PyDict_CheckExact(source)), has_text = 0;
    for (Py_ssize_t at = 0; is_plain && at < PyTuple_GET_SIZE(reading->paths); at++) {
        PyObject *path = PyTuple_GET_ITEM(reading->paths, at), *value = item_of(source, path);
        if (!value && !(value = item_of(hit, path))) continue;
        is_plain = value == Py_None || PyUnicode_CheckExact(value);
        if (is_plain && value != Py_None && PyUnicode_GET_LENGTH(value)) {
            has_text |= at >= reading->first_text && is_text(value);
            /* The proxy reads a repeated text once, and a caller's own hits are read as they are. */
            is_plain = !PySequence_Contains(parts, value) && !PyList_Append(parts, value);
        }
        Py_DECREF(value);
    }
    PyObject *text = !is_plain || !has_text        ? NULL
                     : PyList_GET_SIZE(parts) == 1 ? Py_NewRef(PyList_GET_ITEM(parts, 0))
                                                   : PyUnicode_Join(names[SPACE], parts);
    Py_XDECREF(source);
    Py_XDECREF(fields);
    Py_XDECREF(parts);
    return text;
}

static PyObject *either(PyObject *hit, int first, int second) {
    PyObject *value = item_of(hit, names[first]);
    return value || (value = item_of(hit, names[second])) ? value : Py_NewRef(Py_None);
}

static PyObject *read_hit(PyObject *hit, const Reading *reading) {
    PyObject *dict = PyDict_CheckExact(hit) ? hit : NULL, *parts = NULL;
    PyObject *text = dict ? text_of(dict, reading) : PyUnicode_CheckExact(hit) && is_text(hit) ? Py_NewRef(hit) : NULL;
    PyObject *score = either(dict, OWN_SCORE, SCORE), *id = either(dict, OWN_ID, ID);
    const int has_plain_score =
        score == Py_None || (PyFloat_CheckExact(score) && fabs(PyFloat_AS_DOUBLE(score)) < reading->largest_score);
    if (text && has_plain_score && PyUnicode_GET_LENGTH(text) <= reading->longest && !PyErr_Occurred())
        parts = PyTuple_Pack(4, hit, id, text, score);
    PyObject *arguments = parts ? PyTuple_Pack(1, parts) : NULL;
    PyObject *read = arguments ? PyTuple_Type.tp_new(reading->kind, arguments, NULL) : NULL; /* not Python's __new__ */
    Py_XDECREF(arguments);
    Py_XDECREF(parts);
    Py_XDECREF(text);
    Py_DECREF(score);
    Py_DECREF(id);
    return read;
}

static PyObject *plain_hits(PyObject *module, PyObject *arguments) {
    PyObject *hits;
    Reading reading;
    if (!PyArg_ParseTuple(arguments, "O!O!nndO!", &PyTuple_Type, &hits, &PyTuple_Type, &reading.paths,
                          &reading.first_text, &reading.longest, &reading.largest_score, &PyType_Type, &reading.kind))
        return NULL;
    if (!PyType_IsSubtype(reading.kind, &PyTuple_Type))
        return PyErr_Format(PyExc_TypeError, "a hit is read into a tuple");
    PyObject *read = PyList_New(PyTuple_GET_SIZE(hits));
    for (Py_ssize_t at = 0; read && at < PyTuple_GET_SIZE(hits); at++) {
        PyObject *own = read_hit(PyTuple_GET_ITEM(hits, at), &reading);
        if (own) PyList_SET_ITEM(read, at, own);
        else Py_CLEAR(read);
    }
    return read || PyErr_Occurred() ? read : Py_NewRef(Py_None);
}
