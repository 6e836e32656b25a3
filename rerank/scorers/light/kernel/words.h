/* Finding words, as words.py does; tests hold them equal.
 *
 * Words are known by a 64-bit hash with a seed that each process draws afresh. A slot holds a
 * hash's high bits and a row plus one. At most half of the slots are ever filled. Slots are read
 * without the GIL while another thread may be filling one, so each is one atomic word. */
#define ROW_BITS 20
#define ROW_MASK ((UINT64_C(1) << ROW_BITS) - 1)

typedef struct {
    uint64_t *slots, mask, seed;
} Index;

static inline Py_UCS4 lower(Py_UCS4 c) { return c - 'A' < 26 ? c | 32 : c; }

static inline uint64_t absorb(uint64_t hash, Py_UCS4 character) {
    hash = (hash ^ lower(character)) * UINT64_C(0x9E3779B97F4A7C15); /* "The" and "the" share a row */
    return hash ^ hash >> 32;
}

/* Return the row of a hash, or -1. `place` is set to its slot, or to the empty one where it belongs. */
static inline int64_t probe(const Index *index, uint64_t hash, uint64_t *place) {
    *place = hash & index->mask;
    for (uint64_t tries = index->mask; tries; tries--, *place = (*place + 1) & index->mask) {
        const uint64_t slot = __atomic_load_n(index->slots + *place, __ATOMIC_ACQUIRE);
        if (!slot || !((slot ^ hash) >> ROW_BITS)) return (int64_t)(slot & ROW_MASK) - 1;
    }
    return -1;
}

static inline int64_t row_of(const Index *index, uint64_t hash) {
    uint64_t place;
    return probe(index, hash, &place);
}

static inline void prefetch_slot(const Index *index, uint64_t hash) {
    __builtin_prefetch(index->slots + (hash & index->mask));
}

static void set_row(const Index *index, uint64_t hash, int64_t row) {
    uint64_t place;
    probe(index, hash, &place);
    __atomic_store_n(index->slots + place, (hash & ~ROW_MASK) | (row + 1), __ATOMIC_RELEASE);
}

typedef struct {
    const void *data;
    int kind, length;
} Text;

static inline Text text_of(PyObject *string) {
    return (Text){PyUnicode_DATA(string), PyUnicode_KIND(string), PyUnicode_GET_LENGTH(string)};
}

/* A space, outside the text. */
static inline __attribute__((always_inline)) Py_UCS4 char_at(Text text, int at) {
    if ((unsigned)at >= (unsigned)text.length) return ' ';
    return text.kind == 1   ? ((Py_UCS1 *)text.data)[at]
           : text.kind == 2 ? ((Py_UCS2 *)text.data)[at]
                            : ((Py_UCS4 *)text.data)[at];
}

static inline Text slice_of(Text text, int start, int end) {
    return (Text){(const char *)text.data + (size_t)start * text.kind, text.kind, end - start};
}

static uint64_t hash_of(const Index *index, Text word) {
    uint64_t hash = index->seed;
    for (int at = 0; at < word.length; at++) hash = absorb(hash, char_at(word, at));
    return hash;
}

enum { GAP, LETTER, DIGIT, SIGN, HAN, ACCENT };

static inline Py_UCS4 narrow(Py_UCS4 c) { return c - 0xFF01 < 0x5E ? c - 0xFEE0 : c; }

/* Full-width ASCII must have been narrowed. */
static inline int class_of(Py_UCS4 c) {
    if (c < 128) {
        if ((c | 32) - 'a' < 26) return LETTER;
        return c - '0' < 10 ? DIGIT : c == '?' || c == '$' || c == '%' ? SIGN : GAP;
    }
    if (c == 0x3007 || (c >= 0x3400 && c <= 0x4DBF) || (c >= 0x4E00 && c <= 0x9FFF) || (c >= 0xF900 && c <= 0xFAFF)
        || (c >= 0x20000 && c <= 0x323AF))
        return HAN;
    return c >= 0x300 && c <= 0x36F ? ACCENT : Py_UNICODE_ISALNUM(c) ? LETTER : GAP;
}

/* Return the end of the word that starts at `start`, and set its hash. Letters and digits make one
 * word in format 1, and separate ones in format 2. */
static int read_word(const Index *index, Text text, int start, int format, uint64_t *hash) {
    Py_UCS4 c = char_at(text, start);
    const int first = class_of(narrow(c)), letters = 1 << LETTER | 1 << ACCENT, digits = 1 << DIGIT;
    int goes_on = first == LETTER ? letters : first == DIGIT ? digits : 0, end = start + 1;
    if (goes_on && format == 1) goes_on = letters | digits;
    uint64_t sum = absorb(index->seed, c);
    for (; goes_on && goes_on >> class_of(narrow(c = char_at(text, end))) & 1; end++) sum = absorb(sum, c);
    *hash = sum;
    return end;
}

static inline int find_word(const Index *index, Text text, int start, int format, Word *found) {
    *found = (Word){.start = start};
    return read_word(index, text, start, format, &found->hash);
}

/* Find each of format 1's words, and return their number. Needs no GIL. */
static int find_words(const Index *index, Text text, Word *found) {
    int count = 0;
    for (int at = 0; at < text.length;) {
        const int first = class_of(narrow(char_at(text, at)));
        at = first == GAP || first == ACCENT ? at + 1 : find_word(index, text, at, 1, found + count++);
    }
    return count;
}

#define UNSEEN INT64_MIN /* marks a word whose row is, so far, its place in a list of unseen words */
enum { LOOK_AHEAD = 16 };

/* Write the words, and return how many are unseen. All are found before any is looked up, so that
 * the waits for memory overlap. Needs no GIL. */
static size_t look_up(const Index *index, const Word *found, size_t count, int64_t *words) {
    size_t unseen = 0;
    for (size_t i = 0; i < count; i++) {
        if (i + LOOK_AHEAD < count) prefetch_slot(index, found[i + LOOK_AHEAD].hash);
        const int64_t row = row_of(index, found[i].hash);
        words[i] = (row < 0 ? UNSEEN : row) | (int64_t)found[i].whole << 32;
        unseen += row < 0;
    }
    return unseen;
}

/* Append a text's unseen words that are not yet `listed`. Return 0 with an exception set on failure. */
static int list_unseen(const Index *listed, PyObject *text, int format, const Word *found, int64_t *words, int count,
                       PyObject *unseen) {
    for (int i = 0; i < count; i++) {
        if (words[i] >= 0) continue;
        int64_t place = row_of(listed, found[i].hash);
        if (place < 0) {
            uint64_t hash;
            const int end = read_word(listed, text_of(text), found[i].start, format, &hash);
            PyObject *word = PyUnicode_Substring(text, found[i].start, end);
            const int failed = !word || PyList_Append(unseen, word);
            Py_XDECREF(word);
            if (failed) return 0;
            place = PyList_GET_SIZE(unseen) - 1;
            if (place < (int64_t)ROW_MASK) set_row(listed, found[i].hash, place);
        }
        words[i] |= place;
    }
    return 1;
}
