/* A word's vector from the lexicon's pieces, as lexicon.py makes it; tests hold them equal. */
enum { LONGEST_SPELLED_WORD = 40 };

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
static uint32_t checksum_of(Text word) {
    uint32_t sum = UINT32_MAX;
    for (int at = 0; at < word.length; at++) {
        const Py_UCS4 c = char_at(word, at);
        const int further = (c >= 0x80) + (c >= 0x800) + (c >= 0x10000);
        const uint32_t first = further ? (0xFF80 >> further & 0xFF) | c >> 6 * further : c;
        sum = with_byte(sum, first);
        for (int byte = further - 1; byte >= 0; byte--) sum = with_byte(sum, 0x80 | (c >> 6 * byte & 0x3F));
    }
    return ~sum;
}

/* Both of these sum a word's pieces into a zeroed vector, and return the first piece's length. */
static float add_word_pieces(const Index *vocabulary, const Lexicon *lexicon, Text word, float *vector) {
    const uint64_t continuation = absorb(absorb(vocabulary->seed, '#'), '#');
    float first_length = -1; /* for a word that cannot be spelled */
    for (int start = 0, size; word.length <= LONGEST_SPELLED_WORD && start < word.length; start += size) {
        uint64_t hashes[LONGEST_SPELLED_WORD + 1] = {start ? continuation : vocabulary->seed};
        int64_t row = -1;
        for (size = 0; start + size < word.length; size++)
            prefetch_slot(vocabulary, hashes[size + 1] = absorb(hashes[size], char_at(word, start + size)));
        while (size && (row = row_of(vocabulary, hashes[size])) < 0) size--;
        if (!size || row >= lexicon->words) return -1;
        add_row(vector, lexicon, row, size);
        if (!start) first_length = length_of(vector, lexicon->dimension) / size;
    }
    return first_length;
}

static float add_hashed_pieces(const Lexicon *lexicon, Text word, float *vector) {
    const uint32_t checksum = checksum_of(word), choices = lexicon->rows - lexicon->words;
    add_row(vector, lexicon, lexicon->words + checksum % choices, 1);
    const float first_length = length_of(vector, lexicon->dimension);
    add_row(vector, lexicon, lexicon->words + (checksum >> 16) % choices, 1);
    return first_length;
}

/* Write a folded word's vector, and return the row that holds its IDF. Needs no GIL. */
static int64_t spell(const Index *vocabulary, const Lexicon *lexicon, Text word, float *vector) {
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

/* Start to fetch what spell() will read for a later word. Its slot must come a step before its row. */
static void prefetch_spelling(const Index *vocabulary, const Lexicon *lexicon, Text next, Text after_next) {
    prefetch_slot(vocabulary, hash_of(vocabulary, after_next));
    const int64_t row = row_of(vocabulary, hash_of(vocabulary, next));
    if (row < 0 || row >= lexicon->words) return;
    for (int k = 0; k < lexicon->dimension; k += 64) __builtin_prefetch(lexicon->codes + row * lexicon->dimension + k);
    __builtin_prefetch(lexicon->scales + row), __builtin_prefetch(lexicon->idf + row);
    __builtin_prefetch(lexicon->weights + row);
}
