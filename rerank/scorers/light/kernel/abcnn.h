/* LexicalAbcnn.compare(), from rerank/models/lexical_abcnn.py. Included like vectors.h.
 *
 * A row of `told` has a query word's three taps of the convolution. */

INLINE Vector OWN(closeness)(Vector squared_distance) {
    Vector distance = vmax(squared_distance, splat(1e-4f));
    for (int i = 0; i < LANES; i++) distance[i] = sqrtf(distance[i]);
    return 1 / (1 + distance);
}

/* Apply tanh to a row, and return its squared length. */
INLINE float OWN(activate)(float *row) {
    Vector squares = {0};
    EACH(k, WIDTH) {
        const Vector x = AT(row, k) = vtanh(AT(row, k));
        squares += x * x;
    }
    return lane_sum(squares);
}

INLINE void OWN(pool_wide)(float *mean, float *most, const float *rows, const float *weights, int count) {
    EACH(k, WIDTH) AT(most, k) = splat(count ? -1 : 0);
    OWN(to_mean)(mean, OWN(pool)(mean, most, ROWS(rows, WIDTH), weights, count, -1));
}

/* Add a word's three taps to its rows of a wide convolution, which start at `out`. */
INLINE void OWN(add_taps)(float *out, const float *taps) {
    for (int tap = 0; tap < 3; tap++)
        EACH(k, WIDTH) AT(out, (2 - tap) * WIDTH + k) += AT(taps, tap * WIDTH + k);
}

/* `pooled` comes zeroed. */
static TARGET void OWN(compare_abcnn)(const Network *net, Scratch *s, float *pooled) {
    const int m = s->m ? s->m + 2 : 0, n = s->n ? s->n + 2 : 0, M = PADDED(m); /* of the wide outputs */
    const Rows told = ROWS(s->told, TAPS), channels = ROWS(net->channels, TAPS);
    float *a = s->hidden, *b = s->b, *before = s->scores;

    EACH(k, s->m * s->N)
        AT(before, k) = RELU(OWN(closeness)(2 - 2 * AT(s->cosines, k)) - UNRELATED) * (1 / (1 - UNRELATED));
    for (int j = 0; j < n; j += BLOCK) OWN(convolve_text)(b + j * WIDTH, net, s, j - 1, at_most(BLOCK, n - j));
    for (int first = 0; first < s->n; first += GROUP) {
        const int rows = at_most(GROUP, s->n - first);
        product(ROWS(s->joined, TAPS), ROWS(s->zeros, 0), BY_COLUMN(before + first, s->N), channels, rows, s->m, TAPS);
        for (int r = 0; r < rows; r++)
            OWN(add_taps)(b + (first + r) * WIDTH, s->joined + r * TAPS), fetch_ahead(&s->ahead);
    }
    product(told, told, BY_ROW(before, s->N), channels, s->m, s->n, TAPS);
    for (int i = 0; i < m; i++)
        EACH(k, WIDTH) AT(a, i * WIDTH + k) = AT(net->convolution_bias, k);
    for (int i = 0; i < s->m; i++) OWN(add_taps)(a + i * WIDTH, s->told + i * TAPS);

    /* The attention after the convolution, summed along each of its sides. */
    float *a_squares = s->joined, *a_mask = a_squares + M, *a_weights = a_mask + M, *b_weights = s->soft;
    for (int i = 0; i < M; i++) {
        a_squares[i] = i < m ? OWN(activate)(a + i * WIDTH) : 0, a_mask[i] = i < m, a_weights[i] = 0;
        for (int k = 0; i < m && k < WIDTH; k++) s->query_by_column[k * M + i] = -2 * a[i * WIDTH + k];
    }
    for (int j = 0; j < n; j++) b_weights[j] = OWN(activate)(b + j * WIDTH);
    product(ROWS(s->by_text_word, M), ROWS(a_squares, 0), BY_ROW(b, WIDTH), ROWS(s->query_by_column, M), n, WIDTH, m);
    for (int j = 0; j < n; j++) {
        Vector sum = {0};
        EACH(i, m) {
            const Vector after = OWN(closeness)(AT(s->by_text_word, j * M + i) + b_weights[j]) * AT(a_mask, i);
            sum += after, AT(a_weights, i) += after;
        }
        b_weights[j] = lane_sum(sum);
    }

    float *means = pooled, *maxima = pooled + 3 * WIDTH;
    OWN(pool_wide)(means, maxima, a, a_weights, m);
    OWN(pool_wide)(means + WIDTH, maxima + WIDTH, b, b_weights, n);
    EACH(k, WIDTH) {
        AT(means, 2 * WIDTH + k) = AT(means, k) * AT(means, WIDTH + k);
        AT(maxima, 2 * WIDTH + k) = AT(maxima, k) * AT(maxima, WIDTH + k);
    }
}
