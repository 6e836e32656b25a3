/* Finding and spelling words, as words.py and lexicon.py do; tests hold them equal.
 *
 * Words are known by a 64-bit hash with a seed that each process draws afresh. A slot holds a
 * hash's high bits and a row plus one. At most half of the slots are ever filled. Slots are read
 * without the GIL while another thread may be filling one, so each is one atomic word. */
#define ROW_BITS 20
#define ROW_MASK ((UINT64_C(1) << ROW_BITS) - 1)
enum { LONGEST_SPELLED_WORD = 40 };

typedef struct {
    uint64_t *slots, mask, seed;
} Index;

static inline uint64_t absorb(uint64_t hash, Py_UCS4 character) {
    if (character - 'A' < 26) character |= 32; /* "The" and "the" share a row */
    hash = (hash ^ character) * UINT64_C(0x9E3779B97F4A7C15);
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

static void set_row(const Index *index, uint64_t hash, int64_t row) {
    uint64_t place;
    probe(index, hash, &place);
    __atomic_store_n(index->slots + place, (hash & ~ROW_MASK) | (row + 1), __ATOMIC_RELEASE);
}

static uint64_t hash_of(const Index *index, PyObject *word) {
    uint64_t hash = index->seed;
    for (Py_ssize_t at = 0; at < PyUnicode_GET_LENGTH(word); at++)
        hash = absorb(hash, PyUnicode_READ_CHAR(word, at));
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
    if (c == 0x3007 || (c >= 0x3400 && c <= 0x4DBF) || (c >= 0x4E00 && c <= 0x9FFF)
        || (c >= 0xF900 && c <= 0xFAFF) || (c >= 0x20000 && c <= 0x323AF))
        return HAN;
    return c >= 0x300 && c <= 0x36F ? ACCENT : Py_UNICODE_ISALNUM(c) ? LETTER : GAP;
}

/* Return the end of the word that starts at `start`, and set its hash. Letters and digits make one
 * word in format 1, and separate ones in format 2. */
static inline Py_ssize_t read_word(const Index *index, PyObject *text, Py_ssize_t start, int format,
                                   uint64_t *hash) {
    const Py_ssize_t length = PyUnicode_GET_LENGTH(text);
    const int kind = PyUnicode_KIND(text);
    const void *data = PyUnicode_DATA(text);
    Py_UCS4 c = PyUnicode_READ(kind, data, start);
    const int first = class_of(narrow(c)), letters = 1 << LETTER | 1 << ACCENT, digits = 1 << DIGIT;
    int goes_on = first == LETTER ? letters : first == DIGIT ? digits : 0;
    if (goes_on && format == 1) goes_on = letters | digits;
    Py_ssize_t end = start + 1;
    uint64_t sum = absorb(index->seed, c);
    for (; goes_on && end < length; end++, sum = absorb(sum, c))
        if (!(goes_on >> class_of(narrow(c = PyUnicode_READ(kind, data, end))) & 1)) break;
    *hash = sum;
    return end;
}

/* Write a word's row, or -1 - its offset if it is not in the index. Return its end. */
static inline Py_ssize_t find_word(const Index *index, PyObject *text, Py_ssize_t start, int format,
                                   int64_t *row) {
    uint64_t hash;
    const Py_ssize_t end = read_word(index, text, start, format, &hash);
    if ((*row = row_of(index, hash)) < 0) *row = -1 - start;
    return end;
}

/* Find each of format 1's words, and return their number. Needs no GIL. */
static Py_ssize_t find_words(const Index *index, PyObject *text, int64_t *rows) {
    Py_ssize_t count = 0;
    for (Py_ssize_t at = 0; at < PyUnicode_GET_LENGTH(text);) {
        const int first = class_of(narrow(PyUnicode_READ_CHAR(text, at)));
        at = first == GAP || first == ACCENT ? at + 1 : find_word(index, text, at, 1, rows + count++);
    }
    return count;
}

/* Append the words that were not found. Return 0 with an exception set on failure. */
static int list_unseen(const Index *index, PyObject *text, int format, const int64_t *rows,
                       Py_ssize_t count, PyObject *unseen) {
    for (const int64_t *row = rows; row < rows + count; row++) {
        if (*row >= 0) continue;
        uint64_t hash;
        const Py_ssize_t start = -1 - *row;
        PyObject *word = PyUnicode_Substring(text, start, read_word(index, text, start, format, &hash));
        const int failed = !word || PyList_Append(unseen, word);
        Py_XDECREF(word);
        if (failed) return 0;
    }
    return 1;
}

static float length_of(const float *vector, int dimension) {
    float sums[BLOCK] = {0}, total = 0;
    for (int k = 0; k < dimension; k += BLOCK)
        for (int lane = 0; lane < BLOCK; lane++) sums[lane] += vector[k + lane] * vector[k + lane];
    for (int lane = 0; lane < BLOCK; lane++) total += sums[lane];
    return sqrtf(total);
}

static void add_row(float *restrict vector, const Lexicon *lexicon, int64_t row, float weight) {
    const int8_t *restrict code = lexicon->codes + row * lexicon->dimension;
    const float scale = lexicon->scales[row] * weight;
    for (int k = 0, dimension = lexicon->dimension; k < dimension; k++) vector[k] += scale * code[k];
}

static inline uint32_t with_byte(uint32_t checksum, uint32_t byte) {
    checksum ^= byte;
    for (int bit = 0; bit < 8; bit++) checksum = checksum >> 1 ^ (checksum & 1) * UINT32_C(0xEDB88320);
    return checksum;
}

/* zlib.crc32(word.encode()) */
static uint32_t checksum_of(PyObject *word) {
    uint32_t sum = UINT32_MAX;
    for (Py_ssize_t at = 0; at < PyUnicode_GET_LENGTH(word); at++) {
        const Py_UCS4 c = PyUnicode_READ_CHAR(word, at);
        const int further = (c >= 0x80) + (c >= 0x800) + (c >= 0x10000);
        const uint32_t first = further ? (0xFF80 >> further & 0xFF) | c >> 6 * further : c;
        sum = with_byte(sum, first);
        for (int byte = further - 1; byte >= 0; byte--) sum = with_byte(sum, 0x80 | (c >> 6 * byte & 0x3F));
    }
    return ~sum;
}

/* Both of these sum a word's pieces into a zeroed vector, and return the first piece's length. */
static float add_word_pieces(const Index *vocabulary, const Lexicon *lexicon, PyObject *word, float *vector) {
    const Py_ssize_t length = PyUnicode_GET_LENGTH(word);
    const uint64_t continuation = absorb(absorb(vocabulary->seed, '#'), '#');
    float first_length = -1; /* for a word that cannot be spelled */
    for (Py_ssize_t start = 0, size; length <= LONGEST_SPELLED_WORD && start < length; start += size) {
        uint64_t hashes[LONGEST_SPELLED_WORD + 1] = {start ? continuation : vocabulary->seed};
        int64_t row = -1;
        for (size = 0; start + size < length; size++)
            hashes[size + 1] = absorb(hashes[size], PyUnicode_READ_CHAR(word, start + size));
        while (size && (row = row_of(vocabulary, hashes[size])) < 0) size--;
        if (!size || row >= lexicon->words) return -1;
        add_row(vector, lexicon, row, size);
        if (!start) first_length = length_of(vector, lexicon->dimension) / size;
    }
    return first_length;
}

static float add_hashed_pieces(const Lexicon *lexicon, PyObject *word, float *vector) {
    const uint32_t checksum = checksum_of(word), choices = lexicon->rows - lexicon->words;
    add_row(vector, lexicon, lexicon->words + checksum % choices, 1);
    const float first_length = length_of(vector, lexicon->dimension);
    add_row(vector, lexicon, lexicon->words + (checksum >> 16) % choices, 1);
    return first_length;
}

/* Write a folded word's vector, and return the row that holds its IDF. Needs no GIL. */
static int64_t spell(const Index *vocabulary, const Lexicon *lexicon, PyObject *word, float *vector) {
    memset(vector, 0, lexicon->dimension * sizeof(float));
    const int64_t row = row_of(vocabulary, hash_of(vocabulary, word));
    if (row >= 0 && row < lexicon->words) return add_row(vector, lexicon, row, 1), row;
    float first_length = add_word_pieces(vocabulary, lexicon, word, vector);
    if (first_length < 0) {
        memset(vector, 0, lexicon->dimension * sizeof(float));
        first_length = add_hashed_pieces(lexicon, word, vector);
    }
    const float scale = first_length / at_least(length_of(vector, lexicon->dimension), 1e-9f);
    for (int k = 0; k < lexicon->dimension; k++) vector[k] *= scale;
    return lexicon->words;
}
