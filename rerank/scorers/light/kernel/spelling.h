/* A word's vector from the lexicon's pieces, as lexicon.py makes it; tests hold them equal. */
enum { LONGEST_SPELLED_WORD = 40 };

typedef struct {
    Lexicon lexicon;
    Index index;
} Vocabulary;

/* Finding a word's pieces is apart from adding them up, so that they can come from memory meanwhile. */
typedef struct {
    const Lexicon *lexicon;
    int32_t row, count; /* which holds its IDF, and how many pieces it has */
    struct {
        int32_t row, weight;
    } pieces[LONGEST_SPELLED_WORD];
} Spelling;

static uint32_t checksums[256];

static void make_checksums(void) {
    for (uint32_t byte = 0, sum, bit; byte < 256; checksums[byte++] = sum)
        for (sum = byte, bit = 0; bit < 8; bit++) sum = sum >> 1 ^ (sum & 1) * UINT32_C(0xEDB88320);
}

static inline uint32_t with_byte(uint32_t checksum, uint32_t byte) {
    return checksum >> 8 ^ checksums[(checksum ^ byte) & 0xFF];
}

/* zlib.crc32(word.encode()), with ASCII in lower case. */
static uint32_t checksum_of(Text word) {
    uint32_t sum = UINT32_MAX;
    for (int at = 0; at < word.length; at++) {
        const Py_UCS4 c = lower(char_at(word, at));
        const int further = (c >= 0x80) + (c >= 0x800) + (c >= 0x10000);
        const uint32_t first = further ? (0xFF80 >> further & 0xFF) | c >> 6 * further : c;
        sum = with_byte(sum, first);
        for (int byte = further - 1; byte >= 0; byte--) sum = with_byte(sum, 0x80 | (c >> 6 * byte & 0x3F));
    }
    return ~sum;
}

static void add_piece(Spelling *spelling, int64_t row, int weight) {
    const Lexicon *lexicon = spelling->lexicon;
    for (int k = 0; k < lexicon->dimension + 63; k += 64)
        __builtin_prefetch(lexicon->codes + row * lexicon->dimension + k, 0, 2);
    __builtin_prefetch(lexicon->scales + row);
    spelling->pieces[spelling->count].row = row, spelling->pieces[spelling->count++].weight = weight;
}

/* Take WordPiece's pieces, longest first. Returns 0 if they do not spell the word. */
static int add_word_pieces(Spelling *spelling, const Index *index, Text word) {
    const uint64_t continuation = absorb(absorb(index->seed, '#'), '#');
    for (int start = 0, size; word.length <= LONGEST_SPELLED_WORD && start < word.length; start += size) {
        uint64_t hashes[LONGEST_SPELLED_WORD + 1];
        int64_t row = -1;
        hashes[0] = start ? continuation : index->seed;
        for (size = 0; start + size < word.length; size++)
            prefetch_slot(index, hashes[size + 1] = absorb(hashes[size], char_at(word, start + size)));
        while (size && (row = row_of(index, hashes[size])) < 0) size--;
        if (!size || row >= spelling->lexicon->words) return 0;
        add_piece(spelling, row, size);
    }
    return spelling->count;
}

/* Find the pieces of a folded word. Needs no GIL. */
static void spell(Spelling *spelling, const Vocabulary *known, Text word) {
    const Lexicon *lexicon = spelling->lexicon = &known->lexicon;
    const int64_t row = row_of(&known->index, hash_of(&known->index, word));
    const int is_listed = row >= 0 && row < lexicon->words;
    spelling->count = 0, spelling->row = is_listed ? row : lexicon->words;
    __builtin_prefetch(lexicon->idf + spelling->row), __builtin_prefetch(lexicon->weights + spelling->row);
    if (is_listed) {
        add_piece(spelling, row, 1);
    } else if (!add_word_pieces(spelling, &known->index, word)) {
        const uint32_t checksum = checksum_of(word), choices = lexicon->rows - lexicon->words;
        spelling->count = 0;
        add_piece(spelling, lexicon->words + checksum % choices, 1);
        add_piece(spelling, lexicon->words + (checksum >> 16) % choices, 1);
    }
}

/* PackLexicon.describe(): which of the two spells a folded word. */
static const Vocabulary *vocabulary_of(Text word, const Vocabulary *general, const Vocabulary *pack) {
    if (row_of(&pack->index, hash_of(&pack->index, word)) >= 0) return pack;
    for (int at = 0; at < word.length; at++)
        if (!Py_UNICODE_ISALPHA(char_at(word, at))) return general;
    return !word.length || row_of(&general->index, hash_of(&general->index, word)) >= 0 ? general : pack;
}

/* These two are always inlined, so that they get their caller's instruction set. */
static inline __attribute__((always_inline)) float length_of(const float *vector, int dimension) {
    float sums[BLOCK] = {0}, total = 0;
    for (int k = 0; k < dimension; k += BLOCK)
#pragma GCC unroll 1
        for (int lane = 0; lane < BLOCK; lane++) sums[lane] += vector[k + lane] * vector[k + lane];
    for (int lane = 0; lane < BLOCK; lane++) total += sums[lane];
    return sqrtf(total);
}

/* Write the weighted sum of the pieces, at the length of the first. */
static inline __attribute__((always_inline)) void sum_pieces(const Spelling *spelling, float *restrict vector,
                                                             float *idf, float *weight) {
    const Lexicon *lexicon = spelling->lexicon;
    const int D = lexicon->dimension, is_listed = spelling->row < lexicon->words;
    float first_length = 0;
    *idf = lexicon->idf[spelling->row], *weight = lexicon->weights[spelling->row];
    for (int i = 0; i < spelling->count; i++) {
        const int8_t *restrict code = lexicon->codes + (size_t)spelling->pieces[i].row * D;
        const float scale = lexicon->scales[spelling->pieces[i].row] * spelling->pieces[i].weight;
        if (i)
            for (int k = 0; k < D; k++) vector[k] += scale * code[k];
        else
            for (int k = 0; k < D; k++) vector[k] = scale * code[k];
        if (is_listed) return;
        if (!i) first_length = length_of(vector, D) / spelling->pieces[i].weight;
    }
    const float scale = first_length / at_least(length_of(vector, D), 1e-9f);
    for (int k = 0; k < D; k++) vector[k] *= scale;
}
