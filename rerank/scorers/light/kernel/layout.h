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

enum { DECATT, ABCNN };
enum { WIDTH = 48, PRIOR_WIDTH = 16, HEAD_WIDTH = 64, ABCNN_LENGTH = 320 };
enum { TAPS = 3 * WIDTH, ENCODED_WIDTH = WIDTH + TAPS }; /* a word, and its three shares in a convolution */
enum { POOLED_STEP = 7 * WIDTH }; /* room for either head's inputs */
enum { GROUP = 8 };  /* rows that one pass over a matrix serves */
enum { BLOCK = 16 }; /* the widest vector; padded sizes are multiples of it */
enum { REACH = 14 }; /* of the widest sum over nearby words */

enum { CODE = 1 << 30, UNLISTED = 1 << 29 }; /* bits of a whole's id, as in lexicon.py */

/* A word is its row in a Table, with the id of its whole in the bits above. */
#define ROW_OF(word) ((int64_t)(uint32_t)(word))
#define WHOLE_OF(word) ((int32_t)((word) >> 32))

#define FADE 0.75f
#define UNRELATED 0.45f
#define MOST_SALIENCE 8.f
#define LONGEST 32000.f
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

typedef struct { Rows rows; float unit; } Factor; /* a matrix that is ready for short_product() */
typedef int32_t Pair __attribute__((aligned(2), may_alias));

/* (inputs, outputs), then the bias if it has one. */
typedef float *Layer;

typedef struct {
    int architecture, dimension, pooled;
    Layer word_hidden, word_output, place, surroundings, importance, text_features, query_words,
        query_features, convolution_bias, prior_hidden, prior_output, prior_weights, head_hidden,
        head_output;
    Layer query_context, intent, attend, cosine_weight, null_score, compare_query, compare_text,
        compare_text_bias, salience, least_lead; /* DecAtt's */
    Layer channels;                              /* ABCNN's */
} Network;

typedef struct { /* The rows from `words` on are random, for words that cannot be spelled */
    const int8_t *codes; /* (rows, dimension) */
    const float *scales, *weights, *idf;
    int64_t words, rows;
    int dimension;
} Lexicon;

/* A word that has been seen. All of it is in one place, since fetching it costs more than using it. */
typedef struct {
    int64_t term;
    float weight, idf, vector_unit, encoded_unit; /* a unit is what 1 stands for */
    char unused[40];                              /* so that the rest starts a cache line */
    int16_t encoded[ENCODED_WIDTH];               /* the network's work on the word alone */
    int16_t vector[];                             /* (dimension) */
} Row;

typedef struct {
    char *rows;
    Lexicon lexicon;
} Table;

static inline size_t row_size(int dimension) { return sizeof(Row) + dimension * sizeof(int16_t); }

static inline Row *row_at(const Table *table, int64_t word) {
    return (Row *)(table->rows + ROW_OF(word) * row_size(table->lexicon.dimension));
}

static inline void prefetch_row(const Table *table, int64_t word) {
    for (size_t at = 0; at < row_size(table->lexicon.dimension); at += 64)
        __builtin_prefetch((char *)row_at(table, word) + at, 0, 2);
}

typedef struct { /* each text is a slice of `words` */
    Network network;
    Table table;
    const int64_t *query, *words, *words_end, *starts, *lengths;
    float *logits;
    int query_length, texts, longest, next_text;
} Job;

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
        {&net->text_features, TEXT_FEATURES * ENCODED_WIDTH},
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
        {&net->compare_text, 2 * WIDTH * WIDTH},
        {&net->compare_text_bias, 2 * WIDTH},
        {&net->salience, WIDTH + 1},
        {&net->least_lead, 1},
    }, of_abcnn = {&net->channels, ABCNN_LENGTH * TAPS};
    const size_t used = place_parts(shared, sizeof shared / sizeof(Part), weights);
    return used + place_parts(decatt ? of_decatt : &of_abcnn, decatt ? sizeof of_decatt / sizeof(Part) : 1,
                              weights + used);
}

/* One thread's working memory. M and N are the padded lengths of the query and of a text.
 * Matrix products round rows up to a group; the surplus rows hold values that nothing reads. */
typedef struct {
    int m, M, n, N;
    float query_idf_sum, query_weight_sum;
    float *zeros;
    /* Once a query. */
    float *query_vectors;           /* (dimension, M) */
    float *factors;                 /* room for the four below */
    Factor asked, attend, compare_query, compare_text;
    float *topic;                   /* (dimension) */
    float *a;                       /* (M, WIDTH) */
    float *query_by_column;         /* (WIDTH, M) */
    float *told_by_query;           /* (M, TAPS) */
    float *query_idf, *query_weights, *importance; /* (M) */
    /* Once a text. */
    float *spare;                   /* for the left side of any short_product() */
    int16_t *meanings;              /* (GROUP, dimension) */
    float *text_topic, *lead_topic; /* (dimension) */
    float *by_text_word;            /* (N, M) */
    float *cosines, *soft, *over_text, *over_query; /* (m, N) */
    float *same, *same_before;      /* (1 + N) */
    float *same_whole;              /* (N) */
    float *mask, *lead, *decay, *text_idf, *text_weights, *text_codes; /* (N) */
    float *covered;                 /* (REACH + N + REACH) */
    float *text_features;           /* (TEXT_FEATURES, N) */
    float *query_features;          /* (M, QUERY_FEATURES) */
    float *told;                    /* (M, TAPS) */
    float *b, *wide;                /* (N, WIDTH) */
    float *hidden, *joined;         /* (M, WIDTH) and (M, TAPS), or a block of the text */
    float *pooled;                  /* (GROUP, POOLED_STEP) */
    int64_t *text_terms;            /* (N) */
    int32_t *text_wholes;           /* (N) */
    float pair[PAIR_FEATURES];
} Scratch;

/* Return the bytes that `s` needs. Given that much `memory`, also make it ready there. */
static size_t lay_out(Scratch *s, const Job *job, void *memory) {
    /* A wide convolution gives two more rows than it takes. */
    const size_t M = PADDED(job->query_length + 2), N = PADDED(job->longest + 2), D = job->network.dimension;
    const size_t longer = M > N ? M : N;
    float *terms, *wholes, *meanings;
    const Part parts[] = {
        {&s->zeros, M + ENCODED_WIDTH}, {&s->query_vectors, D * M}, {&s->topic, D},
        {&s->a, (M + 2) * WIDTH}, {&s->query_by_column, WIDTH * M}, {&s->told_by_query, M * TAPS},
        {&s->query_idf, M}, {&s->query_weights, M}, {&s->importance, M}, {&meanings, GROUP * D / 2},
        {&s->factors, (D * M + 5 * WIDTH * WIDTH) / 2}, {&s->spare, GROUP * D + M * WIDTH},
        {&s->text_topic, D}, {&s->lead_topic, D}, {&s->by_text_word, N * M},
        {&s->cosines, M * N}, {&s->soft, M * N}, {&s->over_text, M * N}, {&s->over_query, M * N},
        {&s->same, 1 + N}, {&s->same_before, 1 + N}, {&s->same_whole, N}, {&s->mask, N},
        {&s->lead, N}, {&s->decay, N}, {&s->text_idf, N}, {&s->text_weights, N},
        {&s->text_codes, N}, {&s->covered, N + 2 * REACH}, {&s->text_features, TEXT_FEATURES * N},
        {&s->query_features, M * QUERY_FEATURES}, {&s->told, M * TAPS}, {&s->b, N * WIDTH},
        {&s->wide, longer * WIDTH}, {&s->hidden, M * WIDTH}, {&s->joined, M * TAPS},
        {&s->pooled, GROUP * POOLED_STEP}, {&terms, 2 * N}, {&wholes, N},
    };
    float *aligned = on_a_line(memory);
    const size_t size = place_parts(parts, sizeof parts / sizeof(Part), aligned) * sizeof(float);
    if (memory) {
        memset(aligned, 0, size);
        s->a += WIDTH, s->text_terms = (int64_t *)terms, s->text_wholes = (int32_t *)wholes;
        s->meanings = (int16_t *)meanings;
        s->m = job->query_length, s->M = PADDED(s->m + !s->m);
        for (size_t j = 0; j < N; j++) s->decay[j] = 1 / (1 + (j / 12.f) * (j / 12.f));
    }
    return size + BLOCK * sizeof(float);
}
