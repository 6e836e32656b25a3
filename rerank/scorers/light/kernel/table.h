/* The functions of the module that find and spell words for Python: for kernel_table.py, and so for
 * the other engines, and for lexicon.py. */

static PyObject *is_listed(PyObject *module, PyObject *arguments) {
    Py_buffer slots;
    unsigned long long seed;
    PyObject *word;
    if (!PyArg_ParseTuple(arguments, "y*KU", &slots, &seed, &word)) return NULL;
    Index index;
    if (!read_index(&index, &slots, seed)) return finish(&slots, 1, 0, 1);
    const int is_there = row_of(&index, hash_of(&index, text_of(word))) >= 0;
    PyBuffer_Release(&slots);
    return PyBool_FromLong(is_there);
}

/* Index unseen words under the rows from `first` on, and give those rows to `words` that wait for them. */
static PyObject *remember(PyObject *module, PyObject *arguments) {
    enum { SLOTS, WORDS, BUFFERS };
    Py_buffer b[BUFFERS];
    unsigned long long seed;
    unsigned first;
    PyObject *unseen;
    if (!PyArg_ParseTuple(arguments, "w*KO!Iw*", b, &seed, &PyTuple_Type, &unseen, &first, b + 1)) return NULL;
    Index index;
    int64_t *words = b[WORDS].buf;
    if (!read_index(&index, &b[SLOTS], seed) || !are_strings(unseen)) return finish(b, BUFFERS, 0, 1);
    for (size_t i = 0; i < (size_t)PyTuple_GET_SIZE(unseen); i++) {
        if (first + i > index.mask / 2 || first + i >= ROW_MASK) break; /* it is full */
        prefetch_slot(&index, hash_of(&index, text_in(unseen, i + LOOK_AHEAD)));
        set_row(&index, hash_of(&index, text_in(unseen, i)), first + i);
    }
    for (size_t i = 0; i < COUNT(b[WORDS], int64_t); i++)
        words[i] = words[i] < 0 ? (words[i] & ~UNSEEN) + first : words[i];
    return finish(b, BUFFERS, 1, 1);
}

/* Write the texts' words end to end, and where each text ends. */
static PyObject *find_rows(PyObject *module, PyObject *arguments) {
    enum { SLOTS, VOCABULARY, SIMPLIFIED, WORDS, ENDS, BUFFERS };
    Py_buffer b[BUFFERS];
    int format;
    unsigned long long seed, vocabulary_seed;
    PyObject *texts, *unseen;
    if (!PyArg_ParseTuple(arguments, "iy*Ky*Ky*O!w*w*O!", &format, b, &seed, b + 1, &vocabulary_seed, b + 2,
                          &PyTuple_Type, &texts, b + 3, b + 4, &PyList_Type, &unseen))
        return NULL;
    Index index;
    Wholes known = {.simplified = b[SIMPLIFIED].buf};
    const size_t count = PyTuple_GET_SIZE(texts);
    size_t characters = 0, total = 0;
    int valid = read_index(&index, &b[SLOTS], seed) && are_strings(texts) && COUNT(b[ENDS], int64_t) == count
                && read_index(&known.vocabulary, &b[VOCABULARY], vocabulary_seed)
                && COUNT(b[SIMPLIFIED], int32_t) == COMMON_HAN;
    for (size_t i = 0; valid && i < count; i++) characters += text_in(texts, i).length;
    if (!valid || characters > COUNT(b[WORDS], int64_t)) return finish(b, BUFFERS, 0, 1);
    Word *found = malloc((characters + 1) * sizeof(Word));
    if (!found) return finish(b, BUFFERS, 1, 0);

    int64_t *words = b[WORDS].buf, *ends = b[ENDS].buf;
    PyThreadState *state = characters >= CHARACTERS_WORTH_THE_GIL ? PyEval_SaveThread() : NULL;
    for (size_t i = 0; i < count; ends[i++] = total)
        total += format == 1 ? find_words(&index, text_in(texts, i), found + total)
                             : find_wholes(&index, &known, text_in(texts, i), found + total);
    const size_t missing = look_up(&index, found, total, words);
    if (state) PyEval_RestoreThread(state);

    Index listed = {.mask = 1};
    while (listed.mask <= 2 * missing) listed.mask = 2 * listed.mask + 1;
    int allocated = (listed.slots = calloc(listed.mask + 1, sizeof *listed.slots)) != NULL;
    for (size_t i = 0, at = 0; allocated && missing && i < count; at = ends[i++])
        allocated =
            list_unseen(&listed, PyTuple_GET_ITEM(texts, i), format, found + at, words + at, ends[i] - at, unseen);
    free(listed.slots), free(found);
    return finish(b, BUFFERS, 1, allocated);
}

static PyObject *spell_words(PyObject *module, PyObject *arguments) {
    enum { VECTORS = VOCABULARY_BUFFERS, IDF, WEIGHTS, BUFFERS };
    Py_buffer b[BUFFERS] = {{0}};
    int dimension;
    PyObject *given, *words;
    if (!PyArg_ParseTuple(arguments, "iO!O!w*w*w*", &dimension, &PyTuple_Type, &given, &PyTuple_Type, &words,
                          b + VECTORS, b + IDF, b + WEIGHTS))
        return NULL;
    Vocabulary known;
    const size_t count = PyTuple_GET_SIZE(words);
    const int valid = read_vocabulary(&known, given, dimension, b) && are_strings(words)
                      && COUNT(b[IDF], float) == count && COUNT(b[WEIGHTS], float) == count
                      && COUNT(b[VECTORS], float) == count * dimension;
    if (valid) {
        float *vectors = b[VECTORS].buf, *idf = b[IDF].buf, *weights = b[WEIGHTS].buf;
        Spelling waiting[GROUP];
        PyThreadState *state = count >= NEW_WORDS_WORTH_THE_GIL ? PyEval_SaveThread() : NULL;
        for (size_t i = 0; i < count + GROUP; i++) {
            const size_t found = i - GROUP;
            prefetch_slot(&known.index, hash_of(&known.index, text_in(words, i + GROUP)));
            if (i >= GROUP) sum_pieces(waiting + i % GROUP, vectors + found * dimension, idf + found, weights + found);
            if (i < count) spell(waiting + i % GROUP, &known, text_in(words, i));
        }
        if (state) PyEval_RestoreThread(state);
    }
    return finish(b, BUFFERS, valid, 1);
}
