/* LexicalDecAtt.compare(), from rerank/models/lexical_decatt.py. Included like vectors.h.
 *
 * A row of `told` has what a query word tells the text words that attend to it, the same after
 * compare_text's weights for it, and all of compare_query that needs no attention. */

/* x += relu(context), for a block. Leaves F(x), the attend layer's output, in `hidden`. */
INLINE void OWN(add_context)(float *x, const float *context, const Network *net, Scratch *s, int rows) {
    EACH(k, rows * WIDTH) AT(x, k) += RELU(AT(context, k));
    short_product(ROWS(s->hidden, WIDTH), ROWS(net->attend + WIDTH * WIDTH, 0), ROWS(x, WIDTH), s->attend, rows,
                  WIDTH, WIDTH, s->spare);
    EACH(k, rows * WIDTH) AT(s->hidden, k) = RELU(AT(s->hidden, k));
}

static TARGET void OWN(prepare_decatt)(const Network *net, Scratch *s) {
    float *most = s->pooled, *room = s->factors + net->dimension * s->M / 2;
    s->compare_query = factor_of(room, ROWS(net->compare_query, WIDTH), 2 * WIDTH, WIDTH);
    s->compare_text = factor_of(room + WIDTH * WIDTH, ROWS(net->compare_text, WIDTH), 2 * WIDTH, WIDTH);
    s->attend = factor_of(room + 2 * WIDTH * WIDTH, ROWS(net->attend, WIDTH), WIDTH, WIDTH);
    linear(s->wide, s->a - WIDTH, WIDTH, s->m, net->query_context, 3 * WIDTH, WIDTH);
    OWN(add_context)(s->a, s->wide, net, s, s->m);
    for (int i = 0; i < s->m; i++) {
        for (int k = 0; k < WIDTH; k++) s->query_by_column[k * s->M + i] = s->hidden[i * WIDTH + k] / 8;
        EACH(k, WIDTH) AT(most, k) = i ? vmax(AT(most, k), AT(s->a, i * WIDTH + k)) : AT(s->a, k);
    }
    linear(s->joined, most, 0, 1, net->intent, WIDTH, TAPS);
    OWN(weigh_query)(net, s, s->joined);
}

/* Both softmaxes, each with the NULL word. `by_text_word` holds the learned scores. */
static TARGET void OWN(attend)(const Network *net, Scratch *s) {
    const int N = s->N, m = s->m;
    float *scores = s->over_query, *over_text = s->over_text;
    const Vector null = splat(10 * *net->null_score);
    OWN(transpose)(scores, s);
    for (int row = 0; row < m * N; row += N) {
        Vector most = null, total = {0};
        EACH(j, N) {
            AT(scores, row + j) += 10 * *net->cosine_weight * AT(s->cosines, row + j)
                                   + (AT(s->mask, j) - 1) * 1e4f;
            most = vmax(most, AT(scores, row + j));
        }
        const float highest = lane_max(most);
        EACH(j, N) total += AT(over_text, row + j) = vexp(AT(scores, row + j) - highest);
        const float scale = 1 / (lane_sum(total) + vexp(null - highest)[0]);
        EACH(j, N) AT(over_text, row + j) *= scale;
    }
    EACH(j, N) {
        Vector most = null, total = {0};
        for (int at = j; at < m * N; at += N) most = vmax(most, AT(scores, at));
        for (int at = j; at < m * N; at += N) total += AT(scores, at) = vexp(AT(scores, at) - most);
        const Vector scale = 1 / (total + vexp(null - most));
        for (int at = j; at < m * N; at += N) AT(scores, at) *= scale;
    }
}

/* Pool the text words' comparisons with the query words that they attend to. */
static TARGET void OWN(compare_text)(const Network *net, Scratch *s, float *mean, float *most) {
    /* A row of `joined` is a word, its product with what it is told, and their comparison. */
    const Rows view = ROWS(s->joined + 2 * WIDTH, TAPS);
    float total = 0, weights[BLOCK] = {0};
    for (int first = 0; first < s->n; first += BLOCK) {
        const int rows = at_most(BLOCK, s->n - first);
        product(ROWS(s->joined + WIDTH, TAPS), ROWS(net->compare_text_bias, 0),
                BY_COLUMN(s->over_query + first, s->N), ROWS(s->told, TAPS), rows, s->m, 2 * WIDTH);
        for (int r = 0; r < rows; r++)
            EACH(k, WIDTH)
                AT(s->joined, r * TAPS + WIDTH + k) *= AT(s->joined, r * TAPS + k) = AT(s->b, (first + r) * WIDTH + k);
        short_product(view, view, ROWS(s->joined, TAPS), s->compare_text, rows, 2 * WIDTH, WIDTH, s->spare);
        for (int r = 0; r < rows; r++) weights[r] = to_scalar(view.at + r * TAPS, 0, net->salience, WIDTH);
        EACH(r, BLOCK) {
            const Vector above_least = RELU(AT(weights, r) + MOST_SALIENCE);
            const Vector factor = vexp(-RELU(2 * MOST_SALIENCE - above_least)) * expf(MOST_SALIENCE);
            AT(weights, r) = (AT(s->lead, first + r) + *net->least_lead) * factor;
        }
        total += OWN(pool)(mean, most, view, weights, rows, 0);
    }
    OWN(to_mean)(mean, total);
}

static TARGET void OWN(compare_query)(const Network *net, Scratch *s, float *mean, float *most) {
    const Rows view = ROWS(s->told + 2 * WIDTH, TAPS);
    product(ROWS(s->joined, 2 * WIDTH), ROWS(s->zeros, 0), BY_ROW(s->over_text, s->N), ROWS(s->b, WIDTH),
            s->m, s->n, WIDTH);
    for (int i = 0; i < s->m; i++)
        EACH(k, WIDTH)
            AT(s->joined, (2 * i + 1) * WIDTH + k) = AT(s->joined, 2 * i * WIDTH + k) * AT(s->a, i * WIDTH + k);
    short_product(view, view, ROWS(s->joined, 2 * WIDTH), s->compare_query, s->m, 2 * WIDTH, WIDTH, s->spare);
    OWN(to_mean)(mean, OWN(pool)(mean, most, view, s->importance, s->m, 0));
}

/* `pooled` comes zeroed. */
static TARGET void OWN(compare_decatt)(const Network *net, const Table *table, const int64_t *words,
                                       Scratch *s, float *pooled) {
    OWN(convolve_text)(net, table, words, s, NULL);
    for (int first = 0; first < s->n; first += BLOCK) {
        const int rows = at_most(BLOCK, s->n - first);
        OWN(add_context)(s->b + first * WIDTH, s->wide + (first + 1) * WIDTH, net, s, rows);
        product(ROWS(s->by_text_word + first * s->M, s->M), ROWS(s->zeros, 0), BY_ROW(s->hidden, WIDTH),
                ROWS(s->query_by_column, s->M), rows, WIDTH, s->m);
    }
    OWN(attend)(net, s);
    OWN(compare_text)(net, s, pooled + 2 * WIDTH, pooled + 3 * WIDTH);
    OWN(compare_query)(net, s, pooled, pooled + WIDTH);
}
