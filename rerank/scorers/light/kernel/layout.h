/* The shapes that the kernel shares with kernel_weights.py and with the torch networks. */
#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* The match features of models/lexical.py: of a query word, of a text word and of the pair. */
enum { Q_BM25, Q_FOUND, Q_COUNT, Q_NEAREST, Q_LOOSE, Q_CLOSE, Q_BIGRAM, Q_EARLY, Q_DENSE, Q_IDF,
       Q_TEXT_LENGTH, Q_WHOLE, Q_CODE, Q_WEIGHT, QUERY_FEATURES };
enum { T_FOUND, T_BEST, T_BEST_IDF, T_SHARE, T_NEAR, T_AROUND, T_LEAD, T_BIGRAM, T_WHOLE,
       T_WEIGHT, TEXT_FEATURES };
enum { P_TOPIC, P_LEAD_TOPIC, P_MATCHED_LEAD, P_TEXT_LENGTH, P_QUERY_IDF, P_MISSED_CODE,
       PAIR_FEATURES };
enum { NEAR_START, NEAR_END, WORDS_BEFORE, IDF_SO_FAR, OWN_WEIGHT, PLACE_FEATURES };

/* What match() gathers over a text for each query word: the first three are summed. */
enum { TIMES, LOOSE, CLOSE, NEAREST, EARLY, BIGRAM, WHOLE, DENSE, TALLIES };
typedef enum { SUM, MOST } Folding;

enum { DECATT, ABCNN };
enum { WIDTH = 48, PRIOR_WIDTH = 16, HEAD_WIDTH = 64, ABCNN_LENGTH = 320 };
enum { TAPS = 3 * WIDTH, ENCODED_WIDTH = WIDTH + TAPS }; /* a word, and its three shares in a convolution */
enum { POOLED_STEP = 7 * WIDTH }; /* room for either head's inputs */
enum { GROUP = 8 };  /* rows that one pass over a matrix serves */
enum { BLOCK = 16 }; /* the widest vector; padded sizes are multiples of it */
enum { MET_BITS = 12, MOST_MET = 2048 }; /* a hash of a word, and how many words' cosines are kept */
enum { REACH = 14 }; /* of the widest sum over nearby words */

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
typedef struct { float *at; int step; } Rows;
typedef struct { const float *at; int row_step, column_step; } Strided;
#define ROWS(array, step) ((Rows){(float *)(array), step})
#define BY_ROW(array, step) ((Strided){array, step, 1})
#define BY_COLUMN(array, step) ((Strided){array, 1, step})

/* The two sides of a short_product(). A unit is what 1 stands for. */
typedef struct { Strided lanes; float unit; } Left;
typedef struct { Rows rows; float unit; } Factor;
#define FROM_COLUMN(factor, first) ((Factor){ROWS((factor).rows.at + (first), (factor).rows.step), (factor).unit})
#define TRANSPOSED(factor, first) \
    ((Left){BY_COLUMN((factor).rows.at + (first) / PER_LANE * (factor).rows.step, (factor).rows.step), (factor).unit})
typedef int32_t Pair __attribute__((aligned(2), may_alias));

/* (inputs, outputs), then the bias if it has one. */
typedef float *Layer;

typedef struct {
    int architecture, dimension, pooled;
    Layer word_hidden, word_output, place, surroundings, importance, text_features, feature_taps, query_words,
        query_features, convolution_bias, prior_hidden, prior_output, prior_weights, head_hidden,
        head_output;
    Layer query_context, intent, attend, cosine_weight, null_score, compare_query, compare_own, compare_both,
        compare_text_bias, salience, least_lead; /* DecAtt's */
    Layer channels;                              /* ABCNN's */
    struct {
        Factor word_hidden, word_output, text_features, feature_taps, query_features, attend, compare_query,
            compare_own, compare_both;
    } packed;
} Network;

typedef struct { /* The rows from `words` on are random, for words that cannot be spelled */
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

typedef struct { float **array; size_t size; } Part;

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
    }, of_decatt[] = {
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
    }, of_abcnn = {&net->channels, ABCNN_LENGTH * TAPS};
    const size_t used = place_parts(shared, sizeof shared / sizeof(Part), weights);
    return used + place_parts(decatt ? of_decatt : &of_abcnn, decatt ? sizeof of_decatt / sizeof(Part) : 1,
                              weights + used);
}

/* The floats that a network's packed factors take. */
static size_t packed_size(int dimension) {
    return (dimension * 2 * WIDTH + 2 * WIDTH * ENCODED_WIDTH + 4 * TEXT_FEATURES * WIDTH + QUERY_FEATURES * TAPS
            + 5 * WIDTH * WIDTH) / 2;
}

/* One thread's working memory. M and N are the padded lengths of the query and of a text.
 * Matrix products round rows up to a group; the surplus rows hold values that nothing reads. */
typedef struct {
    int m, M, n, N;
    Ahead ahead;
    float query_idf_sum, query_weight_sum;
    float *zeros;
    /* Once a query. */
    float *query_vectors;           /* (dimension, M) */
    float *factors;                 /* room for the two below */
    Factor asked, attending;
    float *topic;                   /* (dimension) */
    float *a;                       /* (M, WIDTH) */
    float *query_by_column;         /* (WIDTH, M) */
    float *told_by_query;           /* (M, TAPS) */
    float *query_idf, *query_weights, *query_codes, *importance; /* (M) */
    /* The words that this thread has met in the call, since most recur. */
    int met_count;
    uint16_t *met_places;           /* (2 ** MET_BITS), which may be stale */
    Word *met;                      /* (MOST_MET + N + GROUP) */
    float *met_cosines;             /* (the same, M) */
    /* Once a text. */
    float *spare, *room;            /* for the sides of any product */
    int16_t *meanings;              /* (2 * GROUP, dimension) */
    float *text_topic, *lead_topic; /* (dimension) */
    float *by_text_word;            /* (N, M) */
    const float **cosines_of;       /* (N), each among met_cosines */
    float *cosines, *soft, *scores; /* (M, N) */
    float *tallies;                 /* (TALLIES, M, BLOCK) */
    const Row **rows;               /* (2 + N + 3) */
    int32_t *text_terms;            /* (1 + N) */
    int32_t *text_wholes;           /* (N) */
    float *mask;                    /* (1 + N) */
    float *lead, *decay, *text_idf, *text_weights; /* (N) */
    float *covered;                 /* (REACH + N + REACH) */
    float *text_features;           /* (TEXT_FEATURES, BLOCK + N + BLOCK) */
    float *features_room;           /* for them as a factor */
    Factor features;
    float *query_features;          /* (QUERY_FEATURES, M) */
    float *told, *told_room;        /* (M, TAPS), and room for it as a factor */
    float *b;                       /* (N, WIDTH) */
    float *hidden, *joined;         /* (M, WIDTH) and (M, TAPS), or a block of the text */
    float *pooled;                  /* (GROUP, POOLED_STEP) */
    float pair[PAIR_FEATURES];
} Scratch;

#define FEATURE_STEP(s) ((s)->N + 2 * BLOCK)

/* Return the bytes that `s` needs. Given that much `memory`, also make it ready there. */
static size_t lay_out(Scratch *s, int dimension, int query_length, int longest, void *memory) {
    /* A wide convolution gives two more rows than it takes. */
    const size_t M = PADDED(query_length + 2), N = PADDED(longest + 2), D = dimension;
    const size_t most_met = MOST_MET + N + GROUP;
    float *rows, *terms, *wholes, *meanings, *cosines_of, *met_places, *met;
    const Part parts[] = {
        {&s->zeros, M + ENCODED_WIDTH}, {&s->query_vectors, D * M}, {&s->factors, (D + WIDTH) * M / 2},
        {&s->topic, D}, {&s->a, (M + 2) * WIDTH}, {&s->query_by_column, WIDTH * M}, {&s->told_by_query, M * TAPS},
        {&s->query_idf, M}, {&s->query_weights, M}, {&s->query_codes, M}, {&s->importance, M},
        {&s->spare, GROUP * D + M * WIDTH}, {&s->room, M * WIDTH}, {&meanings, GROUP * D},
        {&s->text_topic, D}, {&s->lead_topic, D}, {&cosines_of, 2 * N},
        {&s->cosines, M * N}, {&s->soft, M * N}, {&s->scores, M * N}, {&s->tallies, TALLIES * M * BLOCK},
        {&rows, 2 * (N + 5)}, {&terms, BLOCK + N}, {&wholes, N}, {&s->mask, BLOCK + N},
        {&s->lead, N}, {&s->decay, N}, {&s->text_idf, N}, {&s->text_weights, N},
        {&s->covered, N + 2 * BLOCK}, {&s->text_features, TEXT_FEATURES * (N + 2 * BLOCK)},
        {&s->query_features, QUERY_FEATURES * M}, {&s->told, M * TAPS}, {&s->told_room, M * WIDTH},
        {&s->b, N * WIDTH}, {&s->hidden, M * WIDTH}, {&s->joined, M * TAPS}, {&s->pooled, GROUP * POOLED_STEP},
        {&s->features_room, TEXT_FEATURES / 2 * (N + 2 * BLOCK)}, {&met_places, (1 << MET_BITS) / 2},
        {&met, most_met * sizeof(Word) / sizeof(float)}, /* from here on, written before they are read */
        {&s->met_cosines, most_met * M}, {&s->by_text_word, N * M},
    };
    float *aligned = on_a_line(memory);
    const size_t size = place_parts(parts, sizeof parts / sizeof(Part), aligned) * sizeof(float);
    if (memory) {
        memset(aligned, 0, (met - aligned) * sizeof(float)), memset(s->by_text_word, 0, BLOCK * M * sizeof(float));
        s->met = (Word *)met, s->met_places = (uint16_t *)met_places, s->cosines_of = (const float **)cosines_of;
        s->a += WIDTH, s->mask += BLOCK, s->covered += BLOCK;
        s->text_terms = (int32_t *)terms + BLOCK, s->text_wholes = (int32_t *)wholes;
        s->rows = (const Row **)rows + 2, s->rows[-2] = s->rows[-1] = &NO_WORD;
        s->meanings = (int16_t *)meanings;
        s->m = query_length, s->M = PADDED(s->m + !s->m), s->ahead.size = row_size(dimension);
        for (int j = 0; j < (int)N; j++) s->decay[j] = 1 / (1 + (j / 12.f) * (j / 12.f));
    }
    return size + BLOCK * sizeof(float);
}
