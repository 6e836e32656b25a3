/* What both networks share, as rerank/models/lexical.py defines it: the query's reader, the text's
 * convolution, the prior and the head. Included like vectors.h. */

/* QueryReader, in place on the query's words. */
static TARGET void OWN(place_query)(float *words, const Network *net, Scratch *s) {
    const int m = s->m;
    float idf_so_far = 0;
    for (int i = 0; i < m; i++) {
        float *f = s->joined + i * PLACE_FEATURES;
        f[NEAR_START] = 1 / (1 + i / 2.f), f[NEAR_END] = 1 / (1 + (m - 1 - i) / 2.f);
        f[WORDS_BEFORE] = (float)i / m;
        f[IDF_SO_FAR] = (idf_so_far += s->query_idf[i]) / at_least(s->query_idf_sum, 1e-4f);
        f[OWN_WEIGHT] = s->query_weights[i];
    }
    linear(s->hidden, s->joined, PLACE_FEATURES, m, net->place, PLACE_FEATURES, WIDTH);
    EACH(k, m * WIDTH) AT(words, k) += AT(s->hidden, k);
    EACH(k, WIDTH) {
        Vector before = {0}, after = {0};
        for (int i = 0, j = m - 1; i < m; i++, j--) {
            AT(s->joined, 2 * i * WIDTH + k) = before, AT(s->joined, (2 * j + 1) * WIDTH + k) = after;
            before = FADE * before + (1 - FADE) * RELU(AT(words, i * WIDTH + k));
            after = FADE * after + (1 - FADE) * RELU(AT(words, j * WIDTH + k));
        }
    }
    linear(s->hidden, s->joined, 2 * WIDTH, m, net->surroundings, 2 * WIDTH, WIDTH);
    EACH(k, m * WIDTH) AT(words, k) += AT(s->hidden, k);
}

/* Leaves the query's words in `a`, with a row of zeros on either side. */
static TARGET void OWN(read_query)(const Network *net, const Lexicon *lexicon, const Word *query, Scratch *s) {
    const int D = net->dimension;
    s->query_idf_sum = s->query_weight_sum = 0;
    for (int i = 0; i < s->m; i++) {
        float unit;
        const int16_t *vector =
            OWN(meaning)(lexicon, query[i], s->meanings, s->spare, &unit, s->query_weights + i, s->query_idf + i);
        s->query_idf_sum += s->query_idf[i];
        s->query_weight_sum += s->query_weights[i];
        for (int k = 0; k < D; k++) s->query_vectors[k * s->M + i] = unit * vector[k];
        EACH(k, D) AT(s->topic, k) += unit * s->query_weights[i] * widened(vector + k);
        s->query_codes[i] = query[i].whole >= CODE;
        const Row *row = query[i].row;
        EACH(k, WIDTH) AT(s->a, i * WIDTH + k) = row->encoded_unit * widened(row->encoded + k);
    }
    s->asked = factor_of(s->factors, ROWS(s->query_vectors, s->M), D, s->m);
    OWN(place_query)(s->a, net, s);
}

/* LexicalNetwork.weigh(), and the part of `told` that is the same for every text. */
INLINE void OWN(weigh_query)(const Network *net, Scratch *s, const float *bias) {
    for (int i = 0; i < s->m; i++) {
        const float logit = to_scalar(s->a + i * WIDTH, NO_FLOOR, net->importance, WIDTH);
        s->importance[i] = (s->query_idf[i] + s->query_weights[i]) / (1 + expf(-logit));
    }
    product(ROWS(s->told_by_query, TAPS), ROWS(bias, 0), BY_ROW(s->a, WIDTH), ROWS(net->query_words, TAPS), s->m, WIDTH,
            TAPS);
}

/* Write the convolution around up to BLOCK of the text's words, from `first` on, which may be -1.
 * It is linear, so each word's own share comes ready from its row. Returns the features of the
 * word before, the word itself and the word after, a column for each. */
INLINE Factor OWN(convolve_text)(float *out, const Network *net, Scratch *s, int first, int count) {
    const Row *const *rows = s->rows + first;
    const Rows features = s->features.rows;
    const float *const bias = net->convolution_bias;
    float *const stacked = s->spare;
    for (int r = 0; r < count; r++) {
        const Row *before = rows[r - 1], *own = rows[r], *after = rows[r + 1];
        const float units[] = {before->encoded_unit, own->encoded_unit, after->encoded_unit};
        EACH(k, WIDTH)
            AT(out, r * WIDTH + k) = AT(bias, k) + units[0] * widened(before->encoded + WIDTH + k)
                                     + units[1] * widened(own->encoded + 2 * WIDTH + k)
                                     + units[2] * widened(after->encoded + 3 * WIDTH + k);
    }
    enum { TALL = TEXT_FEATURES / PER_LANE };
    for (int tap = 0; tap < 3; tap++)
        for (int r = 0; r < TALL; r++)
            EACH(j, BLOCK)
                AT(stacked, (tap * TALL + r) * BLOCK + j) =
                    AT(features.at, r * features.step + BLOCK + first - 1 + tap + j);
    const Factor columns = {ROWS(stacked, BLOCK), s->features.unit};
    short_product(ROWS(out, WIDTH), ROWS(out, WIDTH), TRANSPOSED(columns, 0), net->packed.feature_taps, count,
                  3 * TEXT_FEATURES, &s->ahead);
    return columns;
}

/* Add rows, raised to `floor`, to their weighted sum and their maximum. Returns the weights' sum. */
INLINE float OWN(pool)(float *sum, float *most, Rows rows, const float *weights, int count, float floor) {
    Vector own_sum[WIDTH / LANES], own_most[WIDTH / LANES];
    float total = 0;
    EACH(k, WIDTH) own_sum[k / LANES] = AT(sum, k), own_most[k / LANES] = AT(most, k);
    for (int r = 0; r < count; total += weights[r++])
        EACH(k, WIDTH) {
            const Vector x = raised(AT(rows.at, r * rows.step + k), floor);
            own_sum[k / LANES] += weights[r] * x, own_most[k / LANES] = vmax(own_most[k / LANES], x);
        }
    EACH(k, WIDTH) AT(sum, k) = own_sum[k / LANES], AT(most, k) = own_most[k / LANES];
    return total;
}

INLINE void OWN(to_mean)(float *sum, float total) {
    EACH(k, WIDTH) AT(sum, k) *= 1 / at_least(total, 1e-4f);
}

static TARGET float OWN(prior)(const Network *net, Scratch *s) {
    float sum = 0, total = 0;
    Vector learned = {0};
    product(ROWS(s->hidden, PRIOR_WIDTH), ROWS(net->prior_hidden + QUERY_FEATURES * PRIOR_WIDTH, 0),
            BY_COLUMN(s->query_features, s->M), ROWS(net->prior_hidden, PRIOR_WIDTH), s->m, QUERY_FEATURES,
            PRIOR_WIDTH);
    for (int i = 0; i < s->m; total += s->importance[i++]) {
        EACH(k, PRIOR_WIDTH)
            learned += s->importance[i] * RELU(AT(s->hidden, i * PRIOR_WIDTH + k)) * AT(net->prior_output, k);
        sum += s->importance[i] * s->query_features[Q_BM25 * s->M + i];
    }
    sum += lane_sum(learned) + total * net->prior_output[PRIOR_WIDTH];
    float prior = sum * net->prior_weights[0] / at_least(total, 1e-4f);
    for (int k = 0; k < PAIR_FEATURES; k++) prior += net->prior_weights[1 + k] * s->pair[k];
    return 10 * prior;
}

/* Add the head's part to the logits of the windows in `pooled`. It has too many weights to read for each. */
static TARGET void OWN(add_head)(const Network *net, Scratch *s, float *logits, int count) {
    float hidden[GROUP * HEAD_WIDTH];
    linear(hidden, s->pooled, POOLED_STEP, count, net->head_hidden, net->pooled + PAIR_FEATURES, HEAD_WIDTH);
    for (int r = 0; r < count; r++)
        logits[r] += 3 * to_scalar(hidden + r * HEAD_WIDTH, 0, net->head_output, HEAD_WIDTH);
}
