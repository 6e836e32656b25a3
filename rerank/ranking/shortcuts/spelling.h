/* respelt() of spelling.py, for a question in ASCII whose words the hits do not spell otherwise.
 * It returns None where they may. */
enum { MOST_WORDS = 32, SHORTEST = 4, SHORTEST_WITH_TWO_TYPOS = 8, LONGEST_WORD = 40, STEM = 5, LONGEST_UNIT = 4 };
enum { MARGIN = 2 * LONGEST_WORD + 4 }; /* so that no comparison reads past the hits */

static inline int is_letter(unsigned c) { return (c | 32) - 'a' < 26; }

static inline int is_digit(unsigned c) { return c - '0' < 10; }

static inline int is_space(unsigned c) { return c == ' ' || c - '\t' < 5; }

static inline int is_in(char c, const char *set) { return c && strchr(set, c); }

enum { OTHER_LETTER = 128, OTHER_SPACE }; /* which _plain() keeps, and only split() takes for a gap */

/* As _plain(), but with one byte for any character. A surrogate is written there as "?". */
static inline Py_UCS1 plain(Py_UCS4 c) {
    if (c > 127 || c - 0x1C < 4) return c - 0xD800 < 0x800 ? ' ' : Py_UNICODE_ISSPACE(c) ? OTHER_SPACE : OTHER_LETTER;
    return is_letter(c) ? c | 32 : is_space(c) || (c - '!' < 94 && !is_digit(c)) ? ' ' : c;
}

static Py_UCS1 plain_bytes[256];

static void make_plain_bytes(void) {
    for (int c = 0; c < 256; c++) plain_bytes[c] = plain(c);
}

typedef struct {
    Py_UCS1 *text;
    int *starts, count, size; /* of its words, and its own */
} Hits;

static int read_hits(Hits *hits, PyObject *texts) {
    Py_ssize_t size = 1;
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(texts); i++) {
        if (!PyUnicode_Check(PyList_GET_ITEM(texts, i)))
            return PyErr_Format(PyExc_TypeError, "texts must be strings"), 0;
        if ((size += PyUnicode_GET_LENGTH(PyList_GET_ITEM(texts, i)) + 3) > INT_MAX / 8) return 0;
    }
    if (!(hits->starts = malloc((size / 2 + 2) * sizeof(int) + size + MARGIN))) return PyErr_NoMemory(), 0;
    Py_UCS1 *text = hits->text = (Py_UCS1 *)(hits->starts + size / 2 + 2), *out = text + 1;
    memset(text, ' ', size + MARGIN);
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(texts); i++) {
        PyObject *own = PyList_GET_ITEM(texts, i);
        const Py_ssize_t length = PyUnicode_GET_LENGTH(own), kind = PyUnicode_KIND(own);
        const void *data = PyUnicode_DATA(own);
        if (kind == 1)
            for (Py_ssize_t at = 0; at < length; at++) out[at] = plain_bytes[((const Py_UCS1 *)data)[at]];
        else
            for (Py_ssize_t at = 0; at < length; at++) out[at] = plain(PyUnicode_READ(kind, data, at));
        out += length + 3;
    }
    int count = 0;
    for (int at = 1; at < size; at++) hits->starts[count] = at, count += (text[at - 1] == ' ') & (text[at] != ' ');
    hits->count = count, hits->size = size;
    return 1;
}

typedef struct {
    int start, end;
} Token;

static int past(const char *query, int at, int (*is_kind)(unsigned)) {
    while (is_kind(query[at])) at++;
    return at;
}

/* Return the end of _ASCII_TOKEN at `start`, or `start`. */
static int token_end(const char *query, int length, int start) {
    if (start && !is_space(query[start - 1]) && !is_in(query[start - 1], "\"'(")) return start;
    int end = past(query, start, is_letter);
    if (end > start) {
        if (query[end] == '-' && is_letter(query[end + 1])) end = past(query, end + 1, is_letter);
    } else if ((end = past(query, start, is_digit)) > start) {
        if (is_in(query[end], ".,") && is_digit(query[end + 1])) end = past(query, end + 1, is_digit);
        end = Py_MIN(past(query, end, is_letter), end + LONGEST_UNIT);
    }
    int after = end;
    while (end > start && is_in(query[after], "\"').,:;!?")) after++;
    return after == length || is_space(query[after]) ? end : start;
}

/* What the hits have of some plain letters: the most that a word starts with, or more than that. */
enum { WHOLE = 1 << 8, IN_TWO_WORDS = 1 << 9, LETTERS = WHOLE - 1 };

static int look_for(const Hits *hits, const Py_UCS1 *word, int length) {
    int most = 0, found = 0;
    for (int i = 0; i < hits->count; i++) {
        const Py_UCS1 *own = hits->text + hits->starts[i];
        int same = 0;
        if (*own != *word) continue;
        while (same < length && own[same] == word[same]) same++;
        if (own[same] == ' ' && same == length) return WHOLE | length;
        if (own[same] == ' ' && !memcmp(own + same + 1, word + same, length - same)) found = IN_TWO_WORDS;
        most = Py_MAX(most, same);
    }
    return found | most;
}

/* Whether a word of the hits may be this one with a typo. Each typo adds at most one letter to the
 * set of a word's letters, and takes at most one from it. */
static int may_have_typo(const Hits *hits, const Py_UCS1 *word, int length) {
    const int typos = 1 + (length >= SHORTEST_WITH_TWO_TYPOS);
    uint32_t asked = 0;
    for (int i = 0; i < length; i++) asked |= 1 << (word[i] - 'a');
    for (int i = 0; i < hits->count; i++) {
        const Py_UCS1 *own = hits->text + hits->starts[i];
        if ((i + 1 < hits->count ? hits->starts[i + 1] : hits->size) - hits->starts[i] <= length - typos) continue;
        do {
            uint32_t letters = 0;
            int size = 0, others = 0;
            for (; *own != ' ' && *own != OTHER_SPACE; own++, size++)
                if (is_letter(*own)) letters |= 1 << (*own - 'a');
                else others++; /* which may be the capital of an ASCII letter, as the kelvin sign is */
            if (abs(size - length) <= typos && __builtin_popcount(letters & ~asked) <= typos
                && __builtin_popcount(asked & ~letters) <= typos + others)
                return 1;
        } while (*own++ == OTHER_SPACE);
    }
    return 0;
}

static int append_word(PyObject *words, const char *query, Token token) {
    PyObject *word = PyUnicode_New(token.end - token.start, 127);
    for (int at = token.start; word && at < token.end; at++)
        PyUnicode_1BYTE_DATA(word)[at - token.start] = Py_TOLOWER(query[at]);
    const int is_appended = word && !PyList_Append(words, word);
    Py_XDECREF(word);
    return is_appended;
}

/* Returns 0 if this word, with the `next` one or alone, may be spelt otherwise. */
static int check_word(const Hits *hits, const char *query, Token token, Token next, PyObject *doubtful,
                      PyObject *unmatched) {
    const int length = token.end - token.start, next_length = next.end - next.start;
    if (length > LONGEST_WORD || next_length > LONGEST_WORD) return 0;
    Py_UCS1 word[2 * LONGEST_WORD];
    int last_part = 0;
    for (int i = 0; i < length; i++)
        if ((word[i] = plain(query[token.start + i])) == ' ') last_part = i + 1;
    for (int i = 0; i < next_length; i++) word[length + i] = plain(query[next.start + i]);
    const int both = length - last_part + next_length, ends_in_a_digit = is_digit(word[length - 1]);
    const int may_join = next_length && (ends_in_a_digit || length + next_length >= SHORTEST);
    if (may_join && (look_for(hits, word + last_part, both) & LETTERS) == both) return 0;

    const int found = look_for(hits, word, length), is_alphabetic = is_letter(word[0]) && !last_part;
    if (found & WHOLE) return 1;
    if (is_alphabetic) {
        const int begins_one = (found & LETTERS) == length;
        if (begins_one && !query[token.end]) return 0; /* it may be half typed */
        if (length >= SHORTEST && found & IN_TWO_WORDS) return 0;
        if (length >= SHORTEST && (begins_one || may_have_typo(hits, word, length))
            && !append_word(doubtful, query, token))
            return 0;
    } else if (!ends_in_a_digit) {
        const int has_hyphen = is_letter(word[0]), size = length - has_hyphen;
        if (has_hyphen) memmove(word + last_part - 1, word + last_part, length - last_part);
        const int joined = look_for(hits, word, size);
        if (joined & IN_TWO_WORDS || (joined & LETTERS) == size) return 0;
    }
    if (length < SHORTEST) return 1;
    return (found & LETTERS) >= Py_MIN(length, STEM) || append_word(unmatched, query, token);
}

/* Return the words that change unless they are real ones, and those that match no hit's in any form. */
static PyObject *absent_words(PyObject *module, PyObject *arguments) {
    PyObject *asked, *texts;
    if (!PyArg_ParseTuple(arguments, "UO!", &asked, &PyList_Type, &texts)) return NULL;
    if (!PyUnicode_IS_ASCII(asked) || PyUnicode_GET_LENGTH(asked) > INT_MAX / 2) Py_RETURN_NONE;
    const char *query = PyUnicode_DATA(asked);
    const int length = PyUnicode_GET_LENGTH(asked);
    Token tokens[MOST_WORDS + 1] = {{0}};
    int count = 0;
    for (int at = 0, end; at < length && count < MOST_WORDS; at = Py_MAX(end, at + 1))
        if ((end = token_end(query, length, at)) > at) tokens[count++] = (Token){at, end};

    Hits hits = {0};
    PyObject *doubtful = PyList_New(0), *unmatched = PyList_New(0);
    int is_settled = doubtful && unmatched && read_hits(&hits, texts);
    for (int i = 0; is_settled && i < count; i++)
        is_settled = check_word(&hits, query, tokens[i], tokens[i + 1], doubtful, unmatched);
    PyObject *outcome = is_settled         ? PyTuple_Pack(2, doubtful, unmatched)
                        : PyErr_Occurred() ? NULL
                                           : Py_NewRef(Py_None);
    free(hits.starts);
    Py_XDECREF(doubtful);
    Py_XDECREF(unmatched);
    return outcome;
}
