/* The shapes that the kernel shares with kernel_weights.py and with the torch networks. */
#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* The match features of models/lexical.py: of a query word, of a text word and of the pair. */
enum {
    Q_BM25,
    Q_FOUND,
    Q_COUNT,
    Q_NEAREST,
    Q_LOOSE,
    Q_CLOSE,
    Q_BIGRAM,
    Q_EARLY,
    Q_DENSE,
    Q_IDF,
    Q_TEXT_LENGTH,
    Q_WHOLE,
    Q_CODE,
    Q_WEIGHT,
    QUERY_FEATURES
};
enum { T_FOUND, T_BEST, T_BEST_IDF, T_SHARE, T_NEAR, T_AROUND, T_LEAD, T_BIGRAM, T_WHOLE, T_WEIGHT, TEXT_FEATURES };
enum { P_TOPIC, P_LEAD_TOPIC, P_MATCHED_LEAD, P_TEXT_LENGTH, P_QUERY_IDF, P_MISSED_CODE, PAIR_FEATURES };
enum { NEAR_START, NEAR_END, WORDS_BEFORE, IDF_SO_FAR, OWN_WEIGHT, PLACE_FEATURES };

/* What match() gathers over a text for each query word: the first three are summed. */
enum { TIMES, LOOSE, CLOSE, NEAREST, EARLY, BIGRAM, WHOLE, DENSE, TALLIES };
typedef enum { SUM, MOST } Folding;

enum { DECATT, ABCNN };
enum { WIDTH = 48, PRIOR_WIDTH = 16, HEAD_WIDTH = 64, ABCNN_LENGTH = 320 };
enum { TAPS = 3 * WIDTH, ENCODED_WIDTH = WIDTH + TAPS }; /* a word, and its three shares in a convolution */
enum { POOLED_STEP = 7 * WIDTH };                        /* room for either head's inputs */
enum { GROUP = 8 };                                      /* rows that one pass over a matrix serves */
enum { BLOCK = 16 };                                     /* the widest vector; padded sizes are multiples of it */
enum { MET_BITS = 12, MOST_MET = 2048 };                 /* a hash of a word, and how many words' cosines are kept */
enum { REACH = 14 };                                     /* of the widest sum over nearby words */

enum { CODE = 1 << 30, UNLISTED = 1 << 29 }; /* bits of a whole's id, as in lexicon.py */

#define FADE 0.75f
#define UNRELATED 0.45f
#define MOST_SALIENCE 8.f
#define LONGEST 32000.f
#define NO_FLOOR (-INFINITY)
#define LOG_2 0.693147181f
#define ROUNDER 0x1.8p23f /* added to a float, it leaves the nearest whole number in the low bits */
#define PADDED(size) (((size) + BLOCK - 1) / BLOCK * BLOCK)

static inline float at_least(float x, float floor) { return x > floor ? x : floor; } /* fmaxf is a call */

static inline int at_most(int x, int limit) { return x < limit ? x : limit; }

static inline float unit_for(float squared_length) { return at_least(sqrtf(squared_length), 1e-12f) / LONGEST; }

/* A matrix whose rows start `step` apart, so a step of 0 repeats one row. */
typedef struct {
    float *at;
    int step;
} Rows;
typedef struct {
    const float *at;
    int row_step, column_step;
} Strided;
#define ROWS(array, step) ((Rows){(float *)(array), step})
#define BY_ROW(array, step) ((Strided){array, step, 1})
#define BY_COLUMN(array, step) ((Strided){array, 1, step})

/* The two sides of a short_product(). A unit is what 1 stands for. */
typedef struct {
    Strided lanes;
    float unit;
} Left;
typedef struct {
    Rows rows;
    float unit;
} Factor;
#define FROM_COLUMN(factor, first) ((Factor){ROWS((factor).rows.at + (first), (factor).rows.step), (factor).unit})
#define TRANSPOSED(factor, first)                                                                                      \
    ((Left){BY_COLUMN((factor).rows.at + (first) / PER_LANE * (factor).rows.step, (factor).rows.step), (factor).unit})
typedef int32_t Pair __attribute__((aligned(2), may_alias));

/* (inputs, outputs), then the bias if it has one. */
typedef float *Layer;

typedef struct {
    int architecture, dimension, pooled;
    Layer word_hidden, word_output, place, surroundings, importance, text_features, feature_taps, query_words,
        query_features, convolution_bias, prior_hidden, prior_output, prior_weights, head_hidden, head_output;
    Layer query_context, intent, attend, cosine_weight, null_score, compare_query, compare_own, compare_both,
        compare_text_bias, salience, least_lead; /* DecAtt's */
    Layer channels;                              /* ABCNN's */
    struct {
        Factor word_hidden, word_output, text_features, feature_taps, query_features, attend, compare_query,
            compare_own, compare_both;
    } packed;
} Network;

typedef struct {         /* The rows from `words` on are random, for words that cannot be spelled */
    const int8_t *codes; /* (rows, dimension) */
    const float *scales, *weights, *idf;
    int64_t words, rows;
    int dimension;
} Lexicon;

/* A word that has been seen. All of it is in one place, since fetching it costs more than using it. */
typedef struct {
    uint32_t term;
    float weight, idf, vector_unit, encoded_unit;
    _Alignas(64) int16_t encoded[ENCODED_WIDTH]; /* the network's work on the word alone */
    int16_t vector[];                            /* (dimension) */
} Row;

static const Row NO_WORD; /* beyond a text's ends */

static inline size_t row_size(int dimension) { return sizeof(Row) + PADDED(dimension / 2) * sizeof(float); }

static inline Row *row_at(const void *rows, size_t number, int dimension) {
    return (Row *)((char *)rows + number * row_size(dimension));
}

typedef struct {
    union {
        uint64_t hash; /* until it has been looked up */
        const Row *row;
    };
    int32_t start, whole; /* its offset in its text, and the id of its whole */
} Word;

typedef struct {
    Word *words;
    int count;
} Words;

/* Words whose rows are to come from memory while other work goes on. A burst of them would stall it. */
typedef struct {
    const Word *next, *end;
    size_t size; /* of a row */
} Ahead;

static inline void fetch_ahead(Ahead *ahead) {
    if (ahead->next >= ahead->end) return;
    const char *row = (const char *)ahead->next++->row;
#pragma GCC unroll 4
    for (size_t at = 0; at < ahead->size; at += 64) __builtin_prefetch(row + at, 0, 2);
}

typedef struct { /* a query, and the parts of texts that are scored against it */
    const Network *network;
    const Lexicon *lexicon;
    Words query, *windows;
    float *logits;
    int window_count, longest, next_window;
} Job;

/* Return a number that no other thread gets. */
static inline int take(int *next) { return __atomic_fetch_add(next, 1, __ATOMIC_RELAXED); }

typedef struct {
    float **array;
    size_t size;
} Part;

static float *on_a_line(void *memory) {
    const uintptr_t line = BLOCK * sizeof(float);
    return (float *)(((uintptr_t)memory + line - 1) / line * line);
}

/* Point each part into `memory`, on a cache line of its own, and return how many floats they take. */
static size_t place_parts(const Part *parts, size_t count, float *memory) {
    size_t used = 0;
    for (size_t i = 0; i < count; used += PADDED(parts[i++].size)) *parts[i].array = memory ? memory + used : NULL;
    return used;
}

/* Point `net` into the packed weights, and return how many floats it takes. */
static size_t unpack(Network *net, float *weights, int architecture, int dimension) {
    const int decatt = architecture == DECATT;
    net->architecture = architecture, net->dimension = dimension, net->pooled = (decatt ? 4 : 6) * WIDTH;
    const Part shared[] = {
        {&net->word_hidden, (dimension + 2) * 2 * WIDTH},
        {&net->word_output, (2 * WIDTH + 1) * ENCODED_WIDTH},
        {&net->place, (PLACE_FEATURES + 1) * WIDTH},
        {&net->surroundings, (2 * WIDTH + 1) * WIDTH},
        {&net->importance, WIDTH + 1},
        {&net->text_features, TEXT_FEATURES * WIDTH},
        {&net->feature_taps, 3 * TEXT_FEATURES * WIDTH},
        {&net->query_words, WIDTH * TAPS},
        {&net->query_features, QUERY_FEATURES * TAPS},
        {&net->convolution_bias, WIDTH},
        {&net->prior_hidden, (QUERY_FEATURES + 1) * PRIOR_WIDTH},
        {&net->prior_output, PRIOR_WIDTH + 1},
        {&net->prior_weights, 1 + PAIR_FEATURES},
        {&net->head_hidden, (net->pooled + PAIR_FEATURES + 1) * HEAD_WIDTH},
        {&net->head_output, HEAD_WIDTH + 1},
    };
    const Part of_decatt[] = {
        {&net->query_context, (3 * WIDTH + 1) * WIDTH},
        {&net->intent, (WIDTH + 1) * TAPS},
        {&net->attend, (WIDTH + 1) * WIDTH},
        {&net->cosine_weight, 1},
        {&net->null_score, 1},
        {&net->compare_query, 2 * WIDTH * WIDTH},
        {&net->compare_own, WIDTH * WIDTH},
        {&net->compare_both, WIDTH * WIDTH},
        {&net->compare_text_bias, WIDTH},
        {&net->salience, WIDTH + 1},
        {&net->least_lead, 1},
    };
    const Part of_abcnn = {&net->channels, ABCNN_LENGTH * TAPS};
    const size_t used = place_parts(shared, sizeof shared / sizeof(Part), weights);
    if (!decatt) return used + place_parts(&of_abcnn, 1, weights + used);
    return used + place_parts(of_decatt, sizeof of_decatt / sizeof(Part), weights + used);
}

/* The floats that a network's packed factors take. */
static size_t packed_size(int dimension) {
    const size_t encoder = dimension * 2 * WIDTH + 2 * WIDTH * ENCODED_WIDTH;
    return (encoder + 4 * TEXT_FEATURES * WIDTH + QUERY_FEATURES * TAPS + 5 * WIDTH * WIDTH) / 2;
}
