/* The shapes that the kernel shares with kernel_engine.py and with the torch network. */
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

enum { WIDTH = 48, PRIOR_WIDTH = 16, HEAD_WIDTH = 64 };
enum { BLOCK = 16 }; /* the widest vector; padded sizes are multiples of it */
enum { REACH = 14 }; /* of the widest sum over nearby words */

enum { CODE = 1 << 30, UNLISTED = 1 << 29 }; /* bits of a whole's id, as in lexicon.py */

/* A word is its row in a Table, with the id of its whole in the bits above. */
#define ROW_OF(word) ((int64_t)(uint32_t)(word))
#define WHOLE_OF(word) ((int32_t)((word) >> 32))

#define FADE 0.75f
#define LEAST_LEAD 0.1f
#define MOST_SALIENCE 8.f
#define PADDED(size) (((size) + BLOCK - 1) / BLOCK * BLOCK)

static inline float at_least(float x, float floor) { return x > floor ? x : floor; } /* fmaxf is a call */

/* (inputs + 1, outputs), with the bias as the last row. Outputs are padded to a whole block. */
typedef const float *Layer;

typedef struct {
    int dimension;
    Layer word_hidden, word_output, text_features, query_features, importance, prior_hidden,
        prior_output, head_hidden, head_output, query_context, text_context, intent, attend,
        compare_query, compare_text, place, surroundings;
    const float *prior_weights, *cosine_weight, *null_score, *version;
    const float *salience; /* (WIDTH + 1), ending in the bias */
} Network;

typedef struct { /* The rows from `words` on are random, for words that cannot be spelled */
    const int8_t *codes; /* (rows, dimension) */
    const float *scales, *weights, *idf;
    int64_t words, rows;
    int dimension;
} Lexicon;

typedef struct { /* a row per word that has been seen */
    const float *vectors, *encoded, *idf, *weights;
    const int64_t *terms;
    Lexicon lexicon;
} Table;

typedef struct { /* each text is a slice of `words` */
    const int64_t *query, *words, *starts, *lengths;
    int query_length, texts, longest;
} Job;

/* Point `network` into the packed weights, and return how many floats it takes. */
static size_t unpack(Network *network, const float *weights, int dimension) {
    const struct { Layer *layer; int inputs, outputs; } order[] = {
        {&network->word_hidden, dimension + 1, 2 * WIDTH},
        {&network->word_output, 2 * WIDTH, WIDTH},
        {&network->text_features, TEXT_FEATURES, WIDTH},
        {&network->query_features, QUERY_FEATURES, WIDTH},
        {&network->importance, WIDTH, 1},
        {&network->prior_hidden, QUERY_FEATURES, PRIOR_WIDTH},
        {&network->prior_output, PRIOR_WIDTH, 1},
        {&network->head_hidden, 4 * WIDTH + PAIR_FEATURES, HEAD_WIDTH},
        {&network->head_output, HEAD_WIDTH, 1},
        {&network->query_context, 3 * WIDTH, WIDTH},
        {&network->text_context, 3 * WIDTH, WIDTH},
        {&network->intent, WIDTH, WIDTH},
        {&network->attend, WIDTH, WIDTH},
        {&network->compare_query, 3 * WIDTH, WIDTH},
        {&network->compare_text, 3 * WIDTH, WIDTH},
        {&network->place, PLACE_FEATURES, WIDTH},
        {&network->surroundings, 2 * WIDTH, WIDTH},
    };
    size_t used = 0;
    for (size_t i = 0; i < sizeof order / sizeof *order; i++) {
        *order[i].layer = weights + used;
        used += (size_t)(order[i].inputs + 1) * PADDED(order[i].outputs);
    }
    network->dimension = dimension;
    network->prior_weights = weights + used;
    network->cosine_weight = network->prior_weights + 1 + PAIR_FEATURES;
    network->null_score = network->cosine_weight + 1;
    network->salience = network->null_score + 1;
    network->version = network->salience + WIDTH + 1;
    return used + PAIR_FEATURES + WIDTH + 5;
}

/* Working memory for one job. M and N are the padded lengths of the query and of a text.
 * Matrix products round rows up to a block; the surplus rows hold finite values that nothing reads. */
typedef struct {
    int m, M, n, N;
    float query_idf_sum, query_weight_sum;
    /* Once a query. */
    float *query_vectors;           /* (dimension, M) */
    float *topic;                   /* (dimension) */
    float *a, *a_intent;            /* (M, WIDTH) */
    float *attended_query;          /* (WIDTH, M) */
    float *query_idf, *query_weights, *importance; /* (M) */
    /* Once a text. */
    float *gathered;                /* (BLOCK, dimension) */
    float *text_topic, *lead_topic; /* (dimension) */
    float *by_text_word;            /* (N, M) */
    float *cosines, *soft, *over_text, *over_query; /* (M, N) */
    float *same, *same_before;      /* (1 + N) */
    float *same_whole;              /* (N) */
    float *mask, *lead, *decay, *text_idf, *text_weights, *text_codes; /* (N) */
    float *covered;                 /* (REACH + N + REACH) */
    float *text_features;           /* (TEXT_FEATURES, N) */
    float *query_features;          /* (M, QUERY_FEATURES) */
    float *told, *feature_view;     /* (M, WIDTH) */
    float *inputs;                  /* (1 + longer + 1, WIDTH) */
    float *b, *hidden, *aligned;    /* (longer, WIDTH) */
    float *joined;                  /* (longer, 3 * WIDTH) */
    int64_t *text_terms;            /* (N) */
    int32_t *text_wholes;           /* (N) */
    float pair[PAIR_FEATURES];
} Scratch;

/* Return the allocation that holds `s`'s arrays, zeroed, or NULL. */
static void *allocate(Scratch *s, const Job *job, int dimension) {
    const size_t M = PADDED(job->query_length + !job->query_length), N = PADDED(job->longest + 1);
    const size_t longer = M > N ? M : N, D = dimension;
    float *terms, *wholes;
    const struct { float **array; size_t size; } parts[] = {
        {&s->query_vectors, D * M}, {&s->topic, D}, {&s->a, M * WIDTH}, {&s->a_intent, M * WIDTH},
        {&s->attended_query, WIDTH * M}, {&s->query_idf, M}, {&s->importance, M},
        {&s->gathered, BLOCK * D}, {&s->text_topic, D}, {&s->lead_topic, D},
        {&s->by_text_word, N * M}, {&s->cosines, M * N}, {&s->soft, M * N},
        {&s->over_text, M * N}, {&s->over_query, M * N}, {&s->same, 1 + N},
        {&s->same_before, 1 + N}, {&s->mask, N}, {&s->lead, N}, {&s->decay, N}, {&s->text_idf, N},
        {&s->covered, N + 2 * REACH}, {&s->text_features, TEXT_FEATURES * N},
        {&s->query_features, M * QUERY_FEATURES}, {&s->inputs, (longer + 2) * WIDTH},
        {&s->b, longer * WIDTH}, {&s->hidden, longer * WIDTH}, {&s->aligned, longer * WIDTH},
        {&s->joined, longer * 3 * WIDTH}, {&terms, 2 * N}, {&wholes, N}, {&s->query_weights, M},
        {&s->text_weights, N}, {&s->text_codes, N}, {&s->same_whole, N}, {&s->told, M * WIDTH},
        {&s->feature_view, M * WIDTH},
    };
    const size_t count = sizeof parts / sizeof *parts, line = BLOCK * sizeof(float);
    size_t total = BLOCK;
    for (size_t i = 0; i < count; i++) total += PADDED(parts[i].size);
    void *memory = calloc(total, sizeof(float));
    if (!memory) return NULL;
    float *next = (float *)(((uintptr_t)memory + line - 1) / line * line);
    for (size_t i = 0; i < count; next += PADDED(parts[i++].size)) *parts[i].array = next;
    s->text_terms = (int64_t *)terms, s->text_wholes = (int32_t *)wholes;
    s->m = job->query_length;
    s->M = M;
    for (size_t j = 0; j < N; j++) s->decay[j] = 1 / (1 + (j / 12.f) * (j / 12.f));
    return memory;
}
