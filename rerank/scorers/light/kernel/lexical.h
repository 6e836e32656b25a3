/* What both networks share, as rerank/models/lexical.py defines it: the word encoder, the match
 * features, the prior and the head. Included like vectors.h. */

/* Fill the table's first `count` rows. Returns 0 if memory ran out. */
static TARGET int OWN(encode_words)(const Network *net, const float *vectors, const float *idf, const float *weights,
                                    const int64_t *terms, size_t count, const Table *table) {
    enum { HIDDEN = 2 * WIDTH };
    const int D = net->dimension;
    float hidden[GROUP * HIDDEN] = {0}, out[GROUP * ENCODED_WIDTH], *first_room, *second_room, *spare;
    const Part parts[] = {{&first_room, D * HIDDEN / 2}, {&second_room, HIDDEN * ENCODED_WIDTH / 2},
                          {&spare, GROUP * (D + HIDDEN)}};
    void *memory = malloc((place_parts(parts, 3, NULL) + BLOCK) * sizeof(float));
    if (!memory) return 0;
    place_parts(parts, 3, on_a_line(memory));
    const Factor first_layer = factor_of(first_room, ROWS(net->word_hidden, HIDDEN), D, HIDDEN);
    const Factor second_layer = factor_of(second_room, ROWS(net->word_output, ENCODED_WIDTH), HIDDEN, ENCODED_WIDTH);
    const float *of_idf = net->word_hidden + D * HIDDEN, *bias = of_idf + HIDDEN;
    for (size_t first = 0; first < count; first += GROUP) {
        /* Each word has units of its own, so that it is the same whichever words came with it. */
        const int rows = count - first < GROUP ? count - first : GROUP;
        int16_t active[GROUP * HIDDEN];
        const int16_t *left[GROUP];
        float own[GROUP];
        for (int r = 0; r < GROUP; r++) {
            const size_t word = first + at_most(r, rows - 1);
            Row *row = row_at(table, word);
            row->term = terms[word], row->weight = weights[word], row->idf = idf[word];
            own[r] = row->vector_unit = to_shorts(row->vector, ROWS(vectors + word * D, 0), 1, D), left[r] = row->vector;
            EACH(k, HIDDEN) AT(hidden, r * HIDDEN + k) = AT(bias, k) + idf[word] * AT(of_idf, k);
        }
        group_product(ROWS(hidden, HIDDEN), ROWS(hidden, HIDDEN), left, own, first_layer, GROUP, D, HIDDEN, spare);
        EACH(k, GROUP * HIDDEN) AT(hidden, k) = RELU(AT(hidden, k));
        for (int r = 0; r < GROUP; r++)
            own[r] = to_shorts(active + r * HIDDEN, ROWS(hidden + r * HIDDEN, 0), 1, HIDDEN), left[r] = active + r * HIDDEN;
        group_product(ROWS(out, ENCODED_WIDTH), ROWS(net->word_output + HIDDEN * ENCODED_WIDTH, 0), left, own,
                      second_layer, GROUP, HIDDEN, ENCODED_WIDTH, spare);
        for (int r = 0; r < rows; r++) {
            Row *row = row_at(table, first + r);
            row->encoded_unit = to_shorts(row->encoded, ROWS(out + r * ENCODED_WIDTH, 0), 1, ENCODED_WIDTH);
        }
    }
    free(memory);
    return 1;
}

/* Lexicon.in_wholes(). Returns the word's meaning, which may be written to `room`. */
INLINE const int16_t *OWN(meaning)(const Table *table, int64_t word, int16_t *room, float *restrict spare,
                                   float *unit, float *weight, float *idf) {
    const Lexicon *lexicon = &table->lexicon;
    const int D = lexicon->dimension;
    const Row *part = row_at(table, word);
    const int16_t *restrict vector = part->vector;
    const int64_t row = (WHOLE_OF(word) & (CODE - 1)) - 1;
    *unit = part->vector_unit, *weight = part->weight, *idf = part->idf;
    if (row < 0 || row >= lexicon->words) return vector;
    *idf = (*idf + lexicon->idf[row]) / 2;
    const int8_t *restrict codes = lexicon->codes + row * D;
    const float own = *weight * *unit, scale = lexicon->scales[row] * lexicon->weights[row];
    for (int k = 0; k < D; k++) spare[k] = own * vector[k] + scale * codes[k];
    const float of_sum = to_shorts(room, ROWS(spare, 0), 1, D);
    *weight = at_least(of_sum * LONGEST, 1e-9f), *unit = of_sum / *weight;
    return room;
}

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
static TARGET void OWN(read_query)(const Network *net, const Table *table, const int64_t *query,
                                   Scratch *s) {
    const int D = net->dimension;
    s->query_idf_sum = s->query_weight_sum = 0;
    for (int i = 0; i < s->m; i++) {
        float unit;
        const int16_t *vector = OWN(meaning)(table, query[i], s->meanings, s->spare, &unit, s->query_weights + i,
                                             s->query_idf + i);
        s->query_idf_sum += s->query_idf[i];
        s->query_weight_sum += s->query_weights[i];
        for (int k = 0; k < D; k++) s->query_vectors[k * s->M + i] = unit * vector[k];
        EACH(k, D) AT(s->topic, k) += unit * s->query_weights[i] * widened(vector + k);
        const Row *row = row_at(table, query[i]);
        EACH(k, WIDTH) AT(s->a, i * WIDTH + k) = row->encoded_unit * widened(row->encoded + k);
    }
    s->asked = factor_of(s->factors, ROWS(s->query_vectors, s->M), D, s->m);
    OWN(place_query)(s->a, net, s);
}

/* LexicalNetwork.weigh(), and the part of `told` that is the same for every text. */
INLINE void OWN(weigh_query)(const Network *net, Scratch *s, const float *bias) {
    for (int i = 0; i < s->m; i++) {
        const float logit = to_scalar(s->a + i * WIDTH, -INFINITY, net->importance, WIDTH);
        s->importance[i] = (s->query_idf[i] + s->query_weights[i]) / (1 + expf(-logit));
    }
    product(ROWS(s->told_by_query, TAPS), ROWS(bias, 0), BY_ROW(s->a, WIDTH), ROWS(net->query_words, TAPS),
            s->m, WIDTH, TAPS);
}

/* From `by_text_word` to a row per query word, with zeros past the text's end. */
INLINE void OWN(transpose)(float *restrict out, const Scratch *s) {
    const int M = s->M, N = s->N, n = s->n;
    for (int i = 0; i < s->m; i++, out += N) {
        const float *restrict in = s->by_text_word + i;
        EACH(j, BLOCK) AT(out, N - BLOCK + j) = splat(0);
#pragma GCC unroll 4
        for (int j = 0; j < n; j++) out[j] = in[j * M];
    }
}

/* All that needs the text's frozen vectors: the cosines, and the two topic features. */
static TARGET void OWN(read_text)(const Network *net, const Table *table, const int64_t *words,
                                  const int64_t *words_end, Scratch *s) {
    const int D = net->dimension, n = s->n;
    float weight_sum = 0, lead_sum = 0, lead_idf_sum = 0;
    for (int j = 0; j < s->N; j++) {
        const int inside = j < n;
        s->mask[j] = inside;
        s->lead[j] = inside * s->decay[j];
        s->text_terms[j] = 0;
        s->text_codes[j] = (s->text_wholes[j] = inside ? WHOLE_OF(words[j]) : 0) >= CODE;
        s->text_idf[j] = s->text_weights[j] = 0;
    }
    EACH(k, D) AT(s->text_topic, k) = AT(s->lead_topic, k) = splat(0);
    for (int first = 0; first < n; first += GROUP) {
        const int16_t *vectors[GROUP];
        float units[GROUP] = {0}, weights[GROUP], leads[GROUP];
        for (int r = 0, j = first; r < GROUP; r++, j++) {
            if (j < n && j + GROUP < words_end - words) prefetch_row(table, words[j + GROUP]); /* or the next text's */
            if (j < n) s->text_terms[j] = row_at(table, words[j])->term;
            vectors[r] = j >= n ? vectors[0]
                                : OWN(meaning)(table, words[j], s->meanings + r * D, s->spare, units + r,
                                               s->text_weights + j, s->text_idf + j);
            weight_sum += s->text_weights[j], lead_sum += s->text_weights[j] * s->lead[j];
            lead_idf_sum += s->text_idf[j] * s->lead[j];
            weights[r] = units[r] * s->text_weights[j], leads[r] = weights[r] * s->lead[j];
        }
        group_product(ROWS(s->by_text_word + first * s->M, s->M), ROWS(s->zeros, 0), vectors, units, s->asked,
                      GROUP, D, s->m, s->spare);
        EACH(k, D) {
            Vector topic = AT(s->text_topic, k), lead_topic = AT(s->lead_topic, k);
            for (int r = 0; r < GROUP; r++) {
                const Vector x = widened(vectors[r] + k);
                topic += weights[r] * x, lead_topic += leads[r] * x;
            }
            AT(s->text_topic, k) = topic, AT(s->lead_topic, k) = lead_topic;
        }
    }
    OWN(transpose)(s->cosines, s);
    s->pair[P_TOPIC] = cosine(s->topic, s->query_weight_sum, s->text_topic, weight_sum, D);
    s->pair[P_LEAD_TOPIC] = cosine(s->topic, s->query_weight_sum, s->lead_topic, lead_sum, D);
    s->pair[P_MATCHED_LEAD] = 1 / at_least(lead_idf_sum, 1e-4f); /* match() multiplies it by the matched weight */
    s->pair[P_TEXT_LENGTH] = logf(1 + s->n) / 4;
    s->pair[P_QUERY_IDF] = logf(1 + s->query_idf_sum);
}

/* match_features(). */
static TARGET void OWN(match)(const Table *table, const int64_t *query, Scratch *s) {
    const int N = s->N;
    float *t = s->text_features, *found = t + T_FOUND * N, *best = t + T_BEST * N;
    float *best_idf = t + T_BEST_IDF * N, *share = t + T_SHARE * N, *near = t + T_NEAR * N;
    float *around = t + T_AROUND * N, *lead = t + T_LEAD * N, *paired = t + T_BIGRAM * N;
    float *whole = t + T_WHOLE * N, *weights = t + T_WEIGHT * N;
    float *covered = s->covered + REACH, *same = s->same, *before = s->same_before;
    memset(t, 0, TEXT_FEATURES * N * sizeof(float));
    memset(covered, 0, (N + REACH) * sizeof(float));
    memset(before, 0, (1 + N) * sizeof(float));
    s->pair[P_MISSED_CODE] = 0;
    for (int i = 0; i < s->m; i++) {
        const int64_t term = row_at(table, query[i])->term, *terms = s->text_terms;
        const int32_t own_whole = WHOLE_OF(query[i]), *wholes = s->text_wholes;
        const float code = own_whole >= CODE;
        for (int j = 0; j < N; j++) same[1 + j] = terms[j] == term;
        for (int j = 0; j < N; j++) s->same_whole[j] = wholes[j] == own_whole;
        const float query_share = s->query_idf[i] / at_least(s->query_idf_sum, 1e-4f);
        Vector count = {0}, nearest = {0}, loose = {0}, close = {0}, bigrams = {0}, early = {0};
        Vector whole_count = {0};
        EACH(j, N) {
            const Vector exact = AT(same, 1 + j), bigram = exact * AT(before, j);
            const Vector exact_whole = exact * AT(s->same_whole, j);
            whole_count += exact_whole, AT(whole, j) = vmax(AT(whole, j), exact_whole);
            AT(s->cosines, i * N + j) *= 1 - code * AT(s->text_codes, j) * (1 - exact);
            const Vector similar = RELU(AT(s->cosines, i * N + j)) * (1 - exact);
            const Vector soft = AT(s->soft, i * N + j) = similar * similar + exact;
            count += exact, bigrams += bigram, nearest = vmax(nearest, similar);
            loose += RELU(similar - 0.3f), close += RELU(similar - 0.55f);
            early = vmax(early, soft * AT(s->lead, j));
            AT(found, j) = vmax(AT(found, j), exact), AT(best, j) = vmax(AT(best, j), soft);
            AT(paired, j) = vmax(AT(paired, j), bigram);
            AT(covered, j) = vmax(AT(covered, j), soft * query_share);
        }
        float *f = s->query_features + i * QUERY_FEATURES, times = lane_sum(count);
        f[Q_FOUND] = times > 0, f[Q_COUNT] = logf(1 + times), f[Q_NEAREST] = lane_max(nearest);
        f[Q_BM25] = (times / (times + 0.5f + s->n / 200.f) + at_least(f[Q_FOUND], f[Q_NEAREST])) / 2;
        f[Q_LOOSE] = logf(1 + lane_sum(loose)), f[Q_CLOSE] = logf(1 + 2 * lane_sum(close));
        f[Q_BIGRAM] = lane_sum(bigrams) > 0, f[Q_EARLY] = lane_max(early);
        f[Q_IDF] = s->query_idf[i], f[Q_TEXT_LENGTH] = s->pair[P_TEXT_LENGTH];
        f[Q_WHOLE] = lane_sum(whole_count) > 0, f[Q_CODE] = code, f[Q_WEIGHT] = s->query_weights[i];
        s->pair[P_MISSED_CODE] = at_least(s->pair[P_MISSED_CODE], code * (1 - f[Q_WHOLE]) * f[Q_IDF]);
        float *swapped = same;
        same = before, before = swapped;
    }
    Vector matched_lead = {0};
    EACH(j, N) {
        Vector inner = {0}, outer = {0};
        for (int d = -4; d <= 4; d++) inner += AT(covered, j + d);
        for (int d = 5; d <= REACH; d++) outer += AT(covered, j - d) + AT(covered, j + d);
        AT(near, j) = vtanh(inner), AT(around, j) = vtanh((inner + outer) / 2);
        AT(best_idf, j) = AT(best, j) * AT(s->text_idf, j);
        AT(share, j) = 4 * AT(covered, j), AT(lead, j) = AT(s->lead, j);
        AT(weights, j) = AT(s->text_weights, j);
        matched_lead += AT(best_idf, j) * AT(lead, j);
    }
    s->pair[P_MATCHED_LEAD] *= lane_sum(matched_lead);
    for (int i = 0; i < s->m; i++) {
        Vector dense = {0};
        EACH(j, N) dense = vmax(dense, AT(s->soft, i * N + j) * AT(near, j));
        s->query_features[i * QUERY_FEATURES + Q_DENSE] = lane_max(dense);
    }
}

/* Add word `j`'s three taps to the rows of a wide convolution. Words must come in order. */
INLINE void OWN(add_taps)(float *wide, int j, const float *taps, const Network *net) {
    float *out = wide + j * WIDTH;
    EACH(k, WIDTH) {
        const Vector bias = AT(net->convolution_bias, k);
        AT(out, k) = (j ? AT(out, k) : bias) + AT(taps, 2 * WIDTH + k);
        AT(out, WIDTH + k) = (j ? AT(out, WIDTH + k) : bias) + AT(taps, WIDTH + k);
        AT(out, 2 * WIDTH + k) = bias + AT(taps, k);
    }
}

/* Leave the text's words in `b`, and their convolution in `wide`. It is linear, so each word's own
 * share comes ready from the table. `channels` (m, N) are ABCNN's further inputs, or NULL. */
static TARGET void OWN(convolve_text)(const Network *net, const Table *table, const int64_t *words,
                                      Scratch *s, const float *channels) {
    const Rows taps = ROWS(s->joined + WIDTH, ENCODED_WIDTH);
    for (int first = 0; first < s->n; first += GROUP) {
        const int rows = at_most(GROUP, s->n - first);
        product(ROWS(s->joined, ENCODED_WIDTH), ROWS(s->zeros, 0), BY_COLUMN(s->text_features + first, s->N),
                ROWS(net->text_features, ENCODED_WIDTH), rows, TEXT_FEATURES, ENCODED_WIDTH);
        if (channels)
            product(taps, taps, BY_COLUMN(channels + first, s->N), ROWS(net->channels, TAPS), rows, s->m, TAPS);
        for (int r = 0, j = first; r < rows; r++, j++) {
            const int16_t *encoded = row_at(table, words[j])->encoded;
            const float *by_features = s->joined + r * ENCODED_WIDTH, unit = row_at(table, words[j])->encoded_unit;
            Vector sums[TAPS / LANES];
            EACH(k, TAPS) sums[k / LANES] = unit * widened(encoded + WIDTH + k) + AT(by_features, WIDTH + k);
            EACH(k, WIDTH) AT(s->b, j * WIDTH + k) = unit * widened(encoded + k) + AT(by_features, k);
            OWN(add_taps)(s->wide, j, (const float *)sums, net);
        }
    }
}

/* Add rows, raised to `floor`, to their weighted sum and their maximum. Returns the weights' sum. */
INLINE float OWN(pool)(float *sum, float *most, Rows rows, const float *weights, int count, float floor) {
    float total = 0;
    for (int r = 0; r < count; r++) total += weights[r];
    EACH(k, WIDTH) {
        Vector own_sum = AT(sum, k), own_most = AT(most, k);
        for (int r = 0; r < count; r++) {
            const Vector x = vmax(AT(rows.at, r * rows.step + k), splat(floor));
            own_sum += weights[r] * x, own_most = vmax(own_most, x);
        }
        AT(sum, k) = own_sum, AT(most, k) = own_most;
    }
    return total;
}

INLINE void OWN(to_mean)(float *sum, float total) {
    EACH(k, WIDTH) AT(sum, k) *= 1 / at_least(total, 1e-4f);
}

static TARGET float OWN(prior)(const Network *net, Scratch *s) {
    float sum = 0, total = 0;
    linear(s->hidden, s->query_features, QUERY_FEATURES, s->m, net->prior_hidden, QUERY_FEATURES, PRIOR_WIDTH);
    for (int i = 0; i < s->m; total += s->importance[i++]) {
        const float learned = to_scalar(s->hidden + i * PRIOR_WIDTH, 0, net->prior_output, PRIOR_WIDTH);
        sum += s->importance[i] * (s->query_features[i * QUERY_FEATURES + Q_BM25] + learned);
    }
    float prior = sum * net->prior_weights[0] / at_least(total, 1e-4f);
    for (int k = 0; k < PAIR_FEATURES; k++) prior += net->prior_weights[1 + k] * s->pair[k];
    return 10 * prior;
}

/* Add the head's part to the logits of the texts in `pooled`. It has too many weights to read for each. */
static TARGET void OWN(add_head)(const Network *net, Scratch *s, const int *texts, int count, float *logits) {
    float hidden[GROUP * HEAD_WIDTH];
    linear(hidden, s->pooled, POOLED_STEP, count, net->head_hidden, net->pooled + PAIR_FEATURES, HEAD_WIDTH);
    for (int r = 0; r < count; r++)
        logits[texts[r]] += 3 * to_scalar(hidden + r * HEAD_WIDTH, 0, net->head_output, HEAD_WIDTH);
}
