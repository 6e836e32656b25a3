/* One thread's working memory. M and N are the padded lengths of the query and of a text.
 * Matrix products round rows up to a group; the surplus rows hold values that nothing reads. */
typedef struct {
    int m, M, n, N;
    Ahead ahead;
    float query_idf_sum, query_weight_sum;
    float *zeros;
    /* Once a query. */
    float *query_vectors; /* (dimension, M) */
    float *factors;       /* room for the two below */
    Factor asked, attending;
    float *topic;                                                /* (dimension) */
    float *a;                                                    /* (M, WIDTH) */
    float *query_by_column;                                      /* (WIDTH, M) */
    float *told_by_query;                                        /* (M, TAPS) */
    float *query_idf, *query_weights, *query_codes, *importance; /* (M) */
    /* The words that this thread has met in the call, since most recur. */
    int met_count;
    uint16_t *met_places; /* (2 ** MET_BITS), which may be stale */
    Word *met;            /* (MOST_MET + N + GROUP) */
    float *met_cosines;   /* (the same, M) */
    /* Once a text. */
    float *spare, *room;                           /* for the sides of any product */
    int16_t *meanings;                             /* (2 * GROUP, dimension) */
    float *text_topic, *lead_topic;                /* (dimension) */
    float *by_text_word;                           /* (N, M) */
    const float **cosines_of;                      /* (N), each among met_cosines */
    float *cosines, *soft, *scores;                /* (M, N) */
    float *tallies;                                /* (TALLIES, M, BLOCK) */
    const Row **rows;                              /* (2 + N + 3) */
    int32_t *text_terms;                           /* (1 + N) */
    int32_t *text_wholes;                          /* (N) */
    float *mask;                                   /* (1 + N) */
    float *lead, *decay, *text_idf, *text_weights; /* (N) */
    float *covered;                                /* (REACH + N + REACH) */
    float *text_features;                          /* (TEXT_FEATURES, BLOCK + N + BLOCK) */
    float *features_room;                          /* for them as a factor */
    Factor features;
    float *query_features;   /* (QUERY_FEATURES, M) */
    float *told, *told_room; /* (M, TAPS), and room for it as a factor */
    float *b;                /* (N, WIDTH) */
    float *hidden, *joined;  /* (M, WIDTH) and (M, TAPS), or a block of the text */
    float *pooled;           /* (GROUP, POOLED_STEP) */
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
        {&s->zeros, M + ENCODED_WIDTH},
        {&s->query_vectors, D * M},
        {&s->factors, (D + WIDTH) * M / 2},
        {&s->topic, D},
        {&s->a, (M + 2) * WIDTH},
        {&s->query_by_column, WIDTH * M},
        {&s->told_by_query, M * TAPS},
        {&s->query_idf, M},
        {&s->query_weights, M},
        {&s->query_codes, M},
        {&s->importance, M},
        {&s->spare, GROUP * D + M * WIDTH},
        {&s->room, M * WIDTH},
        {&meanings, GROUP * D},
        {&s->text_topic, D},
        {&s->lead_topic, D},
        {&cosines_of, 2 * N},
        {&s->cosines, M * N},
        {&s->soft, M * N},
        {&s->scores, M * N},
        {&s->tallies, TALLIES * M * BLOCK},
        {&rows, 2 * (N + 5)},
        {&terms, BLOCK + N},
        {&wholes, N},
        {&s->mask, BLOCK + N},
        {&s->lead, N},
        {&s->decay, N},
        {&s->text_idf, N},
        {&s->text_weights, N},
        {&s->covered, N + 2 * BLOCK},
        {&s->text_features, TEXT_FEATURES * (N + 2 * BLOCK)},
        {&s->query_features, QUERY_FEATURES * M},
        {&s->told, M * TAPS},
        {&s->told_room, M * WIDTH},
        {&s->b, N * WIDTH},
        {&s->hidden, M * WIDTH},
        {&s->joined, M * TAPS},
        {&s->pooled, GROUP * POOLED_STEP},
        {&s->features_room, TEXT_FEATURES / 2 * (N + 2 * BLOCK)},
        {&met_places, (1 << MET_BITS) / 2},
        {&met, most_met * sizeof(Word) / sizeof(float)}, /* from here on, written before they are read */
        {&s->met_cosines, most_met * M},
        {&s->by_text_word, N * M},
    };
    float *aligned = on_a_line(memory);
    const size_t size = place_parts(parts, sizeof parts / sizeof(Part), aligned) * sizeof(float);
    if (memory) {
        memset(aligned, 0, (met - aligned) * sizeof(float));
        memset(s->by_text_word, 0, BLOCK * M * sizeof(float));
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
