/* One call from texts to logits, in three steps that threads share: find the words, make rows for
 * those that are new, and score the windows. Python folds and stems the new words meanwhile. */

enum { TABLE_ROWS = 1 << 16, ROWS_MADE_READY = 1 << 10 };
enum { STRETCH = 1 << 13 };       /* words */
enum { BYTES_PER_THREAD = 2000 }; /* of text: less does not repay starting one */

/* A model in one language, and the words that it has seen. Only the GIL's holder changes it, and a
 * row is indexed once it is whole. So threads may share it, and a fork cannot catch it half written. */
typedef struct {
    const Variant *variant;
    Network network;
    Vocabulary general, pack; /* the second has no words where the language has no pack */
    Wholes wholes;
    int format, window, focus, longest_query;
    double scale, shift; /* from the network's output to a logit */
    Index seen;
    void *rows, *packed;
    size_t row_count;
} Model;

typedef struct {
    Text text;
    Words found;
    uint32_t *unseen; /* positions among its words. Later the room for their terms */
    int unseen_count, first_window;
} Reading;

typedef struct {
    Text written, form; /* the second is what is spelt */
    uint64_t hash;
    int is_ascii;
} NewWord;

typedef struct {
    Model *model;
    Team *team;
    int threads, is_listed;
    Reading *readings; /* the query's, and then each text's */
    int reading_count, next_reading;
    Word *words; /* room for all the texts', of which threads take a stretch at a time */
    uint32_t *unseen;
    size_t words_taken;
    NewWord *new_words;
    int new_count, next_group, first_row;
    void *new_rows, *own_rows; /* the second where the table had no room */
    PyObject *forms;           /* which the new words point into */
    Job job;
    Block scratch, memory; /* the second of the readings */
    size_t scratch_size; /* of each thread */
} Call;

static void do_step(Call *call, Work *work) {
    open_step(call->team, work);
    work(call, 0);
    close_step(call->team);
}

static void read_texts(void *argument, int thread) {
    Call *call = argument;
    const Model *model = call->model;
    const Index *seen = &model->seen;
    size_t used = 0, end = 0; /* of this thread's stretch */
    model->variant->wake();
    for (int at; (at = take(&call->next_reading)) < call->reading_count;) {
        Reading *own = call->readings + at;
        const Text later = call->readings[at_most(at + call->threads, call->reading_count - 1)].text;
        for (int k = 0; k < at_most(later.length * later.kind, 512); k += 64)
            __builtin_prefetch((char *)later.data + k);
        /* A text may have a word to a character, but most of that room is left for the next. */
        if (used + own->text.length > end) {
            const size_t size = STRETCH + own->text.length;
            used = (end = ADD(call->words_taken, size)) - size;
        }
        Word *words = own->found.words = call->words + used;
        own->unseen = call->unseen + used;
        const int count = call->is_listed      ? find_listed(seen, &model->wholes, own->text, model->format, words)
                          : model->format == 1 ? find_words(seen, own->text, words)
                                               : find_wholes(seen, &model->wholes, own->text, words);
        int unseen = 0;
        for (int i = 0; i < at_most(count, LOOK_AHEAD); i++) prefetch_slot(seen, words[i].hash);
        for (int i = 0; i < count; i++) {
            if (i + LOOK_AHEAD < count) prefetch_slot(seen, words[i + LOOK_AHEAD].hash);
            const int64_t row = row_of(seen, words[i].hash);
            if (row < 0) own->unseen[unseen++] = i;
            else words[i].row = row_at(model->rows, row, model->network.dimension);
        }
        own->found.count = count, own->unseen_count = unseen, used += count;
    }
}

/* List the distinct words that the table lacks. The `start` of each becomes its place in the list. */
static int list_new_words(Call *call) {
    const Model *model = call->model;
    size_t most = 0;
    for (int at = 0; at < call->reading_count; at++) most += call->readings[at].unseen_count;
    if (!most) return 1;
    Index listed = {.mask = 1};
    while (listed.mask <= 2 * most) listed.mask = 2 * listed.mask + 1;
    listed.slots = calloc(listed.mask + 1, sizeof *listed.slots), call->new_words = malloc(most * sizeof(NewWord));
    if (!listed.slots || !call->new_words) return free(listed.slots), 0;
    for (Reading *own = call->readings; own < call->readings + call->reading_count; own++)
        for (int i = 0; i < own->unseen_count; i++) {
            Word *word = own->found.words + own->unseen[i];
            int64_t place = row_of(&listed, word->hash);
            if (place < 0) {
                uint64_t unused;
                const int end = read_word(&listed, own->text, word->start, model->format, &unused);
                const Text text = slice_of(own->text, word->start, end);
                Py_UCS4 bits = 0;
                for (int k = 0; k < text.length; k++) bits |= char_at(text, k);
                call->new_words[place = call->new_count++] = (NewWord){text, text, word->hash, bits < 128};
                if (place < (int64_t)ROW_MASK) set_row(&listed, word->hash, place);
            }
            word->start = place;
        }
    free(listed.slots);
    return 1;
}

/* Point the unseen words to rows that are yet to be filled. */
static int place_new_rows(Call *call) {
    Model *model = call->model;
    const int D = model->network.dimension;
    if (model->row_count + call->new_count <= TABLE_ROWS) {
        call->first_row = model->row_count;
        call->new_rows = row_at(model->rows, call->first_row, D);
    } else {
        if (!(call->own_rows = malloc((call->new_count + 1) * row_size(D)))) return 0;
        call->new_rows = on_a_line(call->own_rows);
    }
    model->row_count += call->new_count;
    if (call->team && model->row_count + ROWS_MADE_READY <= TABLE_ROWS) {
        call->team->needed_next = row_at(model->rows, model->row_count, D);
        call->team->needed_size = ROWS_MADE_READY * row_size(D);
    }
    for (Reading *own = call->readings; own < call->readings + call->reading_count; own++)
        for (int i = 0; i < own->unseen_count; i++) {
            Word *word = own->found.words + own->unseen[i];
            word->row = row_at(call->new_rows, word->start, D);
        }
    return 1;
}

/* Call `function` for a list of `count` strings, and return them as a tuple. */
static PyObject *strings_from(PyObject *function, PyObject *words, PyObject *forms, Py_ssize_t count) {
    PyObject *found = PyObject_CallFunctionObjArgs(function, words, forms, NULL);
    PyObject *strings = found ? PySequence_Tuple(found) : NULL;
    Py_XDECREF(found);
    if (!strings || (PyTuple_GET_SIZE(strings) == count && are_strings(strings))) return strings;
    Py_DECREF(strings);
    return PyErr_Format(PyExc_ValueError, "%R must return a string for each word", function);
}

static PyObject *string_of(const NewWord *word) {
    const Text text = word->written;
    if (!word->is_ascii) return PyUnicode_FromKindAndData(text.kind, text.data, text.length);
    PyObject *string = PyUnicode_New(text.length, 127);
    for (int k = 0; string && k < text.length; k++) PyUnicode_1BYTE_DATA(string)[k] = lower(char_at(text, k));
    return string;
}

/* An ASCII word in lower case is its own form. Python folds the others. */
static int fold_new_words(Call *call, PyObject *forms_of) {
    PyObject *words = PyList_New(0);
    for (const NewWord *word = call->new_words; words && word < call->new_words + call->new_count; word++) {
        if (word->is_ascii) continue;
        PyObject *string = string_of(word);
        if (!string || PyList_Append(words, string)) Py_CLEAR(words);
        Py_XDECREF(string);
    }
    if (!words) return 0;
    call->forms = PyList_GET_SIZE(words) ? strings_from(forms_of, words, NULL, PyList_GET_SIZE(words)) : PyTuple_New(0);
    Py_DECREF(words);
    for (int i = 0, other = 0; call->forms && i < call->new_count; i++)
        if (!call->new_words[i].is_ascii) call->new_words[i].form = text_in(call->forms, other++);
    return call->forms != NULL;
}

static int stem_new_words(Call *call, PyObject *stems_of) {
    PyObject *words = PyList_New(call->new_count), *forms = PyList_New(call->new_count);
    int is_whole = words && forms;
    for (int i = 0, other = 0; is_whole && i < call->new_count; i++) {
        PyObject *word = string_of(call->new_words + i);
        if (!(is_whole = word != NULL)) break;
        PyList_SET_ITEM(words, i, word);
        PyList_SET_ITEM(forms, i,
                        Py_NewRef(call->new_words[i].is_ascii ? word : PyTuple_GET_ITEM(call->forms, other++)));
    }
    PyObject *stems = is_whole ? strings_from(stems_of, words, forms, call->new_count) : NULL;
    for (int i = 0; stems && i < call->new_count; i++)
        row_at(call->new_rows, i, call->model->network.dimension)->term = checksum_of(text_in(stems, i));
    Py_XDECREF(words);
    Py_XDECREF(forms);
    Py_XDECREF(stems);
    return stems != NULL;
}

static void fill_rows(void *argument, int thread) {
    enum { AT_ONCE = 2 * GROUP };
    Call *call = argument;
    const Model *model = call->model;
    const int has_pack = model->pack.lexicon.rows > 0;
    const Vocabulary *first_tried = has_pack ? &model->pack : &model->general;
    Spelling spellings[AT_ONCE];
    for (int first; (first = AT_ONCE * take(&call->next_group)) < call->new_count;) {
        const NewWord *words = call->new_words + first;
        const int count = at_most(AT_ONCE, call->new_count - first);
        for (int i = 0; i < count; i++) prefetch_slot(&first_tried->index, hash_of(&first_tried->index, words[i].form));
        for (int i = 0; i < count; i++) {
            const Text form = words[i].form;
            spell(spellings + i, has_pack ? vocabulary_of(form, &model->general, &model->pack) : first_tried, form);
        }
        for (int i = 0; i < count; i += GROUP)
            model->variant->encode_words(&model->network, spellings + i, at_most(GROUP, count - i),
                                         row_at(call->new_rows, first + i, model->network.dimension),
                                         on_a_line(call->scratch.at + thread * call->scratch_size));
    }
}

static void score_windows(void *argument, int thread) {
    Call *call = argument;
    call->model->variant->score(&call->job, call->scratch.at + thread * call->scratch_size);
}

static void list_windows(Call *call) {
    Job *job = &call->job;
    for (Reading *own = call->readings + 1; own < call->readings + call->reading_count; own++) {
        own->first_window = job->window_count;
        job->window_count += choose_windows(job->query, own->found, own->unseen, call->model->window,
                                            call->model->focus, job->windows + job->window_count);
    }
}

/* Decide on the threads, and make room for the texts' words. Returns their bytes, or -1 if memory ran out. */
static Py_ssize_t place_readings(Call *call, PyObject *texts) {
    const size_t count = call->reading_count = PyTuple_GET_SIZE(texts), windows = count * (MAX_WINDOWS + 1);
    size_t characters = 0, bytes = 0;
    for (size_t i = 0; i < count; i++) {
        const Text text = text_in(texts, i);
        characters += text.length, bytes += (size_t)text.length * text.kind;
    }
    const int worth_starting = Py_MIN(count - 1, bytes / BYTES_PER_THREAD);
    call->threads = Py_MAX(1, at_most(at_most(call->threads, MOST_THREADS), worth_starting));
    /* Each stretch but a thread's last is left for a text that it has no room for. */
    const size_t room = 3 * characters + call->threads * STRETCH;
    call->memory = borrow(count * sizeof(Reading) + windows * (sizeof(Words) + sizeof(float))
                          + room * (sizeof(Word) + sizeof(uint32_t)));
    if (!(call->readings = (Reading *)call->memory.at)) return -1;
    call->job.windows = (Words *)(call->readings + count);
    call->words = (Word *)(call->job.windows + windows);
    call->job.logits = (float *)(call->words + room);
    call->unseen = (uint32_t *)(call->job.logits + windows);
    for (size_t i = 0; i < count; i++) call->readings[i] = (Reading){text_in(texts, i)};
    return bytes;
}

static int place_scratch(Call *call) {
    const Model *model = call->model;
    Job *job = &call->job;
    Scratch unused;
    job->network = &model->network, job->lexicon = &model->general.lexicon;
    job->query = (Words){call->readings->found.words, at_most(call->readings->found.count, model->longest_query)};
    for (int at = 1; at < call->reading_count; at++)
        if (call->readings[at].found.count > job->longest)
            job->longest = at_most(call->readings[at].found.count, model->window);
    call->scratch_size = lay_out(&unused, model->network.dimension, job->query.count, job->longest, NULL);
    return (call->scratch = borrow(call->threads * call->scratch_size)).at != NULL;
}

/* Return each text's best logit, and how many words the query has, how many of the texts' words a
 * window holds, how many texts were read only in part, and how many rows the table has given out. */
static PyObject *outcome_of(const Call *call) {
    const int window = call->model->window;
    Py_ssize_t words = 0, partly_read = 0;
    PyObject *logits = PyList_New(call->reading_count - 1);
    for (int at = call->reading_count - 1, end = call->job.window_count; logits && at; at--) {
        const Reading *own = call->readings + at;
        float best = call->job.logits[--end];
        while (end > own->first_window) best = at_least(call->job.logits[--end], best);
        words += at_most(own->found.count, window);
        partly_read += window_count(own->found.count, window, window_step(window)) > MAX_WINDOWS;
        PyObject *logit = PyFloat_FromDouble(call->is_listed ? best : best * call->model->scale + call->model->shift);
        if (logit) PyList_SET_ITEM(logits, at - 1, logit);
        else Py_CLEAR(logits);
    }
    return Py_BuildValue("Ninnn", logits, call->readings->found.count, words, partly_read,
                         (Py_ssize_t)call->model->row_count);
}

/* Returns 0 with an exception set, or with none if memory ran out. */
static int run_steps(Call *call, PyObject *texts, PyObject *forms_of, PyObject *stems_of) {
    call->model->variant->wake();
    const Py_ssize_t bytes = place_readings(call, texts);
    if (bytes < 0) return 0;
    call->team = start_team(call, call->threads);

    PyThreadState *state = bytes >= CHARACTERS_WORTH_THE_GIL ? PyEval_SaveThread() : NULL;
    do_step(call, read_texts);
    if (state) PyEval_RestoreThread(state);
    if (!list_new_words(call) || !place_scratch(call)) return 0;
    if (call->new_count && !(place_new_rows(call) && fold_new_words(call, forms_of))) return 0;

    open_step(call->team, fill_rows);
    const int has_stems = !call->new_count || stem_new_words(call, stems_of);
    state = PyEval_SaveThread();
    fill_rows(call, 0);
    close_step(call->team);
    if (has_stems) {
        list_windows(call);
        do_step(call, score_windows);
    }
    dismiss(call->team); /* now, since the GIL may be long in coming */
    call->team = NULL;
    PyEval_RestoreThread(state);
    if (!has_stems) return 0;

    /* Another thread may just have added one of them. Two rows for a word do no harm. */
    const Model *model = call->model;
    for (int i = 0; !call->own_rows && i < call->new_count; i++) {
        prefetch_slot(&model->seen, call->new_words[at_most(i + LOOK_AHEAD, call->new_count - 1)].hash);
        set_row(&model->seen, call->new_words[i].hash, call->first_row + i);
    }
    return 1;
}

/* `texts` is a tuple of strings: the query, and then those that are scored. */
static PyObject *run_call(Model *model, PyObject *texts, int is_listed, int threads, PyObject *forms_of,
                          PyObject *stems_of) {
    Call call = {.model = model, .threads = threads, .is_listed = is_listed};
    calls_under_way++;
    const int is_done = run_steps(&call, texts, forms_of, stems_of);
    calls_under_way--;
    dismiss(call.team);
    PyObject *outcome = is_done ? outcome_of(&call) : PyErr_Occurred() ? NULL : PyErr_NoMemory();
    give_back(call.memory), give_back(call.scratch);
    free(call.new_words), free(call.own_rows);
    Py_XDECREF(call.forms);
    return outcome;
}
