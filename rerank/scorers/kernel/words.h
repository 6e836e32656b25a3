/* Finding and spelling words, as rerank/text/words.py and lexicon.py do; tests hold them equal.
 *
 * Words are known by a 64-bit hash with a seed that each process draws afresh. A slot holds a
 * hash's high bits and a row plus one. At most half of the slots are ever filled. */
#define ROW_BITS 20
#define ROW_MASK ((UINT64_C(1) << ROW_BITS) - 1)
enum { LONGEST_SPELLED_WORD = 40 };

typedef struct {
    uint64_t *slots, mask, seed;
} Index;

static inline uint64_t absorb(uint64_t hash, Py_UCS4 character) {
    hash = (hash ^ character) * UINT64_C(0x9E3779B97F4A7C15);
    return hash ^ hash >> 32;
}

/* Return the slot that holds the hash, or the empty one where it belongs. */
static inline uint64_t *slot_of(const Index *index, uint64_t hash) {
    uint64_t at = hash & index->mask;
    for (uint64_t tries = index->mask; tries; tries--, at = (at + 1) & index->mask)
        if (!index->slots[at] || !((index->slots[at] ^ hash) >> ROW_BITS)) break;
    return index->slots + at;
}

static inline int64_t row_of(const Index *index, uint64_t hash) { /* -1 if there is none */
    return (int64_t)(*slot_of(index, hash) & ROW_MASK) - 1;
}

static uint64_t hash_of(const Index *index, PyObject *word) {
    uint64_t hash = index->seed;
    for (Py_ssize_t at = 0; at < PyUnicode_GET_LENGTH(word); at++)
        hash = absorb(hash, PyUnicode_READ_CHAR(word, at));
    return hash;
}

enum { GAP, LETTER, ALONE, ACCENT };

static inline int class_of(Py_UCS4 c) {
    if (c < 128) {
        if ((c | 32) - 'a' < 26 || c - '0' < 10) return LETTER;
        return c == '?' || c == '$' || c == '%' ? ALONE : GAP;
    }
    if (c == 0x3007 || (c >= 0x3400 && c <= 0x4DBF) || (c >= 0x4E00 && c <= 0x9FFF)
        || (c >= 0xF900 && c <= 0xFAFF) || (c >= 0x20000 && c <= 0x323AF) || c == 0xFF1F
        || c == 0xFF04 || c == 0xFF05)
        return ALONE;
    return c >= 0x300 && c <= 0x36F ? ACCENT : Py_UNICODE_ISALNUM(c) ? LETTER : GAP;
}

/* Write a row for each of the text's words. For a word that is not in the index write -1, and add
 * it to `unseen`. Return the number of words, or -1 with an exception set. */
static Py_ssize_t find_words(const Index *index, PyObject *text, int64_t *rows, PyObject *unseen) {
    const Py_ssize_t length = PyUnicode_GET_LENGTH(text);
    const int kind = PyUnicode_KIND(text);
    const void *data = PyUnicode_DATA(text);
    Py_ssize_t count = 0;
    for (Py_ssize_t start = 0, end; start < length; start = end) {
        Py_UCS4 c = PyUnicode_READ(kind, data, start);
        const int first = class_of(c);
        end = start + 1;
        if (first != LETTER && first != ALONE) continue;
        uint64_t hash = absorb(index->seed, c);
        for (; first == LETTER && end < length; end++, hash = absorb(hash, c)) {
            const int next = class_of(c = PyUnicode_READ(kind, data, end));
            if (next != LETTER && next != ACCENT) break;
        }
        if ((rows[count++] = row_of(index, hash)) >= 0) continue;
        PyObject *word = PyUnicode_Substring(text, start, end);
        const int failed = !word || PyList_Append(unseen, word);
        Py_XDECREF(word);
        if (failed) return -1;
    }
    return count;
}

typedef struct {
    const int8_t *codes; /* (rows, dimension) */
    const float *scales;
    int64_t rows;
    int dimension;
} Codes;

static float length_of(const float *vector, int dimension) {
    float sums[BLOCK] = {0}, total = 0;
    for (int k = 0; k < dimension; k += BLOCK)
        for (int lane = 0; lane < BLOCK; lane++) sums[lane] += vector[k + lane] * vector[k + lane];
    for (int lane = 0; lane < BLOCK; lane++) total += sums[lane];
    return sqrtf(total);
}

static void add_row(float *restrict vector, const Codes *codes, int64_t row, float weight) {
    const int8_t *restrict code = codes->codes + row * codes->dimension;
    const float scale = codes->scales[row] * weight;
    for (int k = 0, dimension = codes->dimension; k < dimension; k++) vector[k] += scale * code[k];
}

enum { SPELLED = -1, NOT_SPELLED = -2 };

/* Write a folded word's vector. Return its row in the vocabulary, or one of the two above. */
static int64_t spell(const Index *vocabulary, const Codes *codes, PyObject *word, float *vector) {
    const Py_ssize_t length = PyUnicode_GET_LENGTH(word);
    memset(vector, 0, codes->dimension * sizeof(float));
    int64_t row = row_of(vocabulary, hash_of(vocabulary, word));
    if (row >= 0 && row < codes->rows) return add_row(vector, codes, row, 1), row;
    if (!length || length > LONGEST_SPELLED_WORD) return NOT_SPELLED;
    const uint64_t continuation = absorb(absorb(vocabulary->seed, '#'), '#');
    float first_length = 0;
    for (Py_ssize_t start = 0, size; start < length; start += size) {
        uint64_t hashes[LONGEST_SPELLED_WORD + 1] = {start ? continuation : vocabulary->seed};
        for (size = 0; start + size < length; size++)
            hashes[size + 1] = absorb(hashes[size], PyUnicode_READ_CHAR(word, start + size));
        while (size && (row = row_of(vocabulary, hashes[size])) < 0) size--;
        if (!size || row >= codes->rows) return NOT_SPELLED;
        add_row(vector, codes, row, size);
        if (!start) first_length = length_of(vector, codes->dimension) / size;
    }
    const float scale = first_length / at_least(length_of(vector, codes->dimension), 1e-9f);
    for (int k = 0; k < codes->dimension; k++) vector[k] *= scale;
    return SPELLED;
}
