/* LexicalDecAtt.compare(), from rerank/models/lexical_decatt.py. Included like vectors.h.
 *
 * A row of `told` has what a query word tells the text words that attend to it, the same after
 * compare_text's weights for it, and all of compare_query that needs no attention. */

static TARGET void OWN(prepare_decatt)(const Network *net, Scratch *s) {
    float *most = s->pooled;
    linear(s->hidden, s->a - WIDTH, WIDTH, s->m, net->query_context, 3 * WIDTH, WIDTH);
    EACH(k, s->m * WIDTH) AT(s->a, k) += RELU(AT(s->hidden, k));
    linear(s->hidden, s->a, WIDTH, s->m, net->attend, WIDTH, WIDTH);
    for (int i = 0; i < s->m; i++) {
        for (int k = 0; k < WIDTH; k++) s->query_by_column[k * s->M + i] = at_least(s->hidden[i * WIDTH + k], 0) / 8;
        EACH(k, WIDTH) AT(most, k) = i ? vmax(AT(most, k), AT(s->a, i * WIDTH + k)) : AT(s->a, k);
    }
    s->attending = factor_of(s->factors + net->dimension * s->M / 2, ROWS(s->query_by_column, s->M), WIDTH, s->m);
    linear(s->joined, most, 0, 1, net->intent, WIDTH, TAPS);
    OWN(weigh_query)(net, s, s->joined);
}

/* The steps below take up to BLOCK of the text's words, from `first` on, so that all their work
 * stays in the nearest cache. */

/* Leave the words, with their context, in `b`. */
INLINE void OWN(add_context)(const Network *net, Scratch *s, int first, int rows) {
    float *const b = s->b + first * WIDTH, *const context = s->hidden;
    const Factor features = OWN(convolve_text)(context, net, s, first, rows);
    for (int r = 0; r < rows; r++) {
        const Row *row = s->rows[first + r];
        const float unit = row->encoded_unit;
        EACH(k, WIDTH) AT(b, r * WIDTH + k) = unit * widened(row->encoded + k) + RELU(AT(context, r * WIDTH + k));
    }
    short_product(ROWS(b, WIDTH), ROWS(b, WIDTH), TRANSPOSED(features, TEXT_FEATURES), net->packed.text_features, rows,
                  TEXT_FEATURES, &s->ahead);
}

/* Leave the words' attention scores in `scores`, and return their softmax over the query and the
 * NULL word, a column for each. */
INLINE Factor OWN(attend_to_query)(const Network *net, Scratch *s, Left words, int first, int rows) {
    const int N = s->N, M = s->M, m = s->m;
    const Vector null = splat(10 * *net->null_score), cosine_weight = splat(10 * *net->cosine_weight);
    float *const scores = s->scores + first, *const shares = s->spare;
    const float *const cosines = s->cosines + first;
    short_product(ROWS(s->hidden, WIDTH), ROWS(net->attend + WIDTH * WIDTH, 0), words, net->packed.attend, rows, WIDTH,
                  &s->ahead);
    narrow_product(ROWS(s->by_text_word, M), ROWS(s->zeros, 0), rows_of(s->spare, s->hidden, rows, WIDTH, 0),
                   s->attending, rows, m);
    EACH(j, BLOCK) {
        const Bits inside = AT(s->mask, first + j) > 0;
        const Vector outside = WHERE(~inside, splat(-1e9f));
        Vector most = null, total = {0};
        const float *by_word[LANES];
        for (int r = 0; r < LANES; r++) by_word[r] = s->by_text_word + (j + r) * M;
        transpose(ROWS(scores + j, N), by_word, m);
        for (int at = j; at < m * N; at += N) {
            AT(scores, at) = WHERE(inside, AT(scores, at) + cosine_weight * AT(cosines, at)) + outside;
            most = vmax(most, AT(scores, at));
        }
        for (int i = 0; i < m; i++) total += AT(shares, i * BLOCK + j) = vexp(AT(scores, i * N + j) - most);
        const Vector scale = 1 / (total + vexp(null - most));
        for (int i = 0; i < m; i++) AT(shares, i * BLOCK + j) *= scale;
    }
    return pack_columns(s->joined + BLOCK * WIDTH, ROWS(shares, BLOCK), m, BLOCK, 1 / LONGEST);
}

/* Pool the words' comparisons with the query words that they attend to. Returns their weight. */
INLINE float OWN(compare_text)(const Network *net, Scratch *s, Factor told, int first, int rows, float *mean,
                               float *most) {
    const float *const b = s->b + first * WIDTH;
    float *const view = s->joined, *const both = s->hidden, weights[BLOCK], salience[BLOCK * LANES] = {0};
    const Rows viewed = ROWS(view, WIDTH);
    const Left words = rows_of(s->room, b, rows, WIDTH, NO_FLOOR);
    short_product(viewed, ROWS(net->compare_text_bias, 0), words, net->packed.compare_own, rows, WIDTH, &s->ahead);
    const Factor shares = OWN(attend_to_query)(net, s, words, first, rows);
    short_product(ROWS(both, WIDTH), ROWS(s->zeros, 0), TRANSPOSED(shares, 0), told, rows, s->m, &s->ahead);
    EACH(k, rows * WIDTH) AT(both, k) *= AT(b, k);
    const Left products = rows_of(s->room, both, rows, WIDTH, NO_FLOOR);
    short_product(viewed, viewed, TRANSPOSED(shares, 0), FROM_COLUMN(told, WIDTH), rows, s->m, &s->ahead);
    short_product(viewed, viewed, products, net->packed.compare_both, rows, WIDTH, &s->ahead);
    for (int r = 0; r < rows; r++) {
        Vector sum = {0};
        EACH(k, WIDTH) sum += RELU(AT(view, r * WIDTH + k)) * AT(net->salience, k);
        AT(salience, r * LANES) = sum;
    }
    EACH(r, BLOCK) {
        const Vector above_least = RELU(fold(salience + r * LANES, SUM) + (net->salience[WIDTH] + MOST_SALIENCE));
        const Vector factor = vexp(-RELU(2 * MOST_SALIENCE - above_least)) * expf(MOST_SALIENCE);
        AT(weights, r) = (AT(s->lead, first + r) + *net->least_lead) * factor;
    }
    return OWN(pool)(mean, most, viewed, weights, rows, 0);
}

/* The same for the query's words, once all of `scores` is known. */
INLINE void OWN(compare_query)(const Network *net, Scratch *s, float *mean, float *most) {
    const int N = s->N, m = s->m;
    const Vector null = splat(10 * *net->null_score);
    const Rows view = ROWS(s->told + 2 * WIDTH, TAPS);
    float *const scores = s->scores, *const joined = s->joined;
    float *const highest = s->room, *const scales = highest + s->M;
    for (int i = 0; i < m; i++) {
        Vector own = null;
        EACH(j, N) own = vmax(own, AT(scores, i * N + j));
        AT(TALLY(s, TIMES, i), 0) = own;
    }
    EACH(i, m) AT(highest, i) = fold(TALLY(s, TIMES, i), MOST);
    for (int i = 0; i < m; i++) {
        const Vector own = splat(highest[i]);
        Vector total = {0};
        EACH(j, N) total += AT(scores, i * N + j) = vexp(AT(scores, i * N + j) - own);
        AT(TALLY(s, TIMES, i), 0) = total;
    }
    EACH(i, m) AT(scales, i) = 1 / (fold(TALLY(s, TIMES, i), SUM) + vexp(null - AT(highest, i)));
    product(ROWS(joined, 2 * WIDTH), ROWS(s->zeros, 0), BY_ROW(scores, N), ROWS(s->b, WIDTH), m, s->n, WIDTH);
    for (int i = 0; i < m; i++)
        EACH(k, WIDTH) {
            AT(joined, 2 * i * WIDTH + k) *= scales[i];
            AT(joined, (2 * i + 1) * WIDTH + k) = AT(joined, 2 * i * WIDTH + k) * AT(s->a, i * WIDTH + k);
        }
    short_product(view, view, rows_of(s->spare, joined, m, 2 * WIDTH, NO_FLOOR), net->packed.compare_query, m,
                  2 * WIDTH, &s->ahead);
    OWN(to_mean)(mean, OWN(pool)(mean, most, view, s->importance, m, 0));
}

/* `pooled` comes zeroed. */
static TARGET void OWN(compare_decatt)(const Network *net, Scratch *s, float *pooled) {
    const Factor told = factor_of(s->told_room, ROWS(s->told, TAPS), s->m, 2 * WIDTH);
    float total = 0;
    for (int first = 0; first < s->N; first += BLOCK) {
        const int rows = at_most(BLOCK, s->n - first);
        OWN(add_context)(net, s, first, rows);
        total += OWN(compare_text)(net, s, told, first, rows, pooled + 2 * WIDTH, pooled + 3 * WIDTH);
    }
    OWN(to_mean)(pooled + 2 * WIDTH, total);
    OWN(compare_query)(net, s, pooled, pooled + WIDTH);
}
