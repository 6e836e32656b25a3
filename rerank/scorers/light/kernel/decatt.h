/* LexicalDecAtt, fused and without padding between texts. rerank/models/lexical.py and
 * lexical_decatt.py define it; tests hold this to their scores. Included like vectors.h. */
#include "vectors.h"

/* LexicalNetwork's word encoder. Returns 0 if memory ran out. */
static TARGET int OWN(encode_words)(const Network *net, const float *vectors, const float *idf,
                                    size_t count, float *encoded) {
    const int D = net->dimension;
    float hidden[BLOCK * 2 * WIDTH] = {0}, out[BLOCK * WIDTH];
    float *inputs = calloc((size_t)BLOCK * (D + 1), sizeof(float));
    if (!inputs) return 0;
    for (size_t first = 0; first < count; first += BLOCK) {
        const int rows = count - first < BLOCK ? count - first : BLOCK;
        for (int r = 0; r < rows; r++) {
            memcpy(inputs + r * (D + 1), vectors + (first + r) * D, D * sizeof(float));
            inputs[r * (D + 1) + D] = idf[first + r];
        }
        linear(hidden, inputs, D + 1, rows, net->word_hidden, D + 1, 2 * WIDTH);
        EACH(k, rows * 2 * WIDTH) AT(hidden, k) = RELU(AT(hidden, k));
        linear(out, hidden, 2 * WIDTH, rows, net->word_output, 2 * WIDTH, WIDTH);
        memcpy(encoded + first * WIDTH, out, rows * WIDTH * sizeof(float));
    }
    free(inputs);
    return 1;
}

/* Lexicon.in_wholes(). Returns the word's meaning, which may be in `spare`. */
INLINE const float *OWN(meaning)(const Table *table, int64_t word, float *restrict spare, float *weight,
                                 float *idf) {
    const Lexicon *lexicon = &table->lexicon;
    const int D = lexicon->dimension;
    const float *restrict vector = table->vectors + ROW_OF(word) * D;
    const int64_t row = (WHOLE_OF(word) & (CODE - 1)) - 1;
    const float own = *weight = table->weights[ROW_OF(word)];
    *idf = table->idf[ROW_OF(word)];
    if (row < 0 || row >= lexicon->words) return vector;
    *idf = (*idf + lexicon->idf[row]) / 2;
    const int8_t *restrict codes = lexicon->codes + row * D;
    const float scale = lexicon->scales[row] * lexicon->weights[row];
    for (int k = 0; k < D; k++) spare[k] = own * vector[k] + scale * codes[k];
    Vector squares = {0};
    EACH(k, D) squares += AT(spare, k) * AT(spare, k);
    const float shrink = 1 / (*weight = at_least(sqrtf(lane_sum(squares)), 1e-9f));
    EACH(k, D) AT(spare, k) *= shrink;
    return spare;
}

/* out = x + relu(convolution(x)), where x is in `inputs` from its second row on. Also leaves
 * F(out), the attend layer's output, in `hidden`. */
INLINE void OWN(add_context)(float *out, const Network *net, Layer layer, Scratch *s, int length) {
    memset(s->inputs + (length + 1) * WIDTH, 0, WIDTH * sizeof(float));
    linear(out, s->inputs, WIDTH, length, layer, 3 * WIDTH, WIDTH);
    EACH(k, length * WIDTH) AT(out, k) = AT(s->inputs, WIDTH + k) + RELU(AT(out, k));
    linear(s->hidden, out, WIDTH, length, net->attend, WIDTH, WIDTH);
    EACH(k, length * WIDTH) AT(s->hidden, k) = RELU(AT(s->hidden, k));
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

static TARGET void OWN(read_query)(const Network *net, const Table *table, const int64_t *query,
                                   Scratch *s) {
    const int D = net->dimension;
    s->query_idf_sum = s->query_weight_sum = 0;
    for (int i = 0; i < s->m; i++) {
        const float *vector = OWN(meaning)(table, query[i], s->gathered, s->query_weights + i, s->query_idf + i);
        s->query_idf_sum += s->query_idf[i];
        s->query_weight_sum += s->query_weights[i];
        for (int k = 0; k < D; k++) s->query_vectors[k * s->M + i] = vector[k];
        EACH(k, D) AT(s->topic, k) += s->query_weights[i] * AT(vector, k);
        memcpy(s->inputs + (i + 1) * WIDTH, table->encoded + ROW_OF(query[i]) * WIDTH,
               WIDTH * sizeof(float));
    }
    OWN(place_query)(s->inputs + WIDTH, net, s);
    OWN(add_context)(s->a, net, net->query_context, s, s->m);
    for (int i = 0; i < s->m; i++) {
        const float *a = s->a + i * WIDTH;
        for (int k = 0; k < WIDTH; k++) s->attended_query[k * s->M + i] = s->hidden[i * WIDTH + k] / 8;
        EACH(k, WIDTH) AT(s->aligned, k) = i ? vmax(AT(s->aligned, k), AT(a, k)) : AT(a, k);
        const float logit = to_scalar(a, -INFINITY, net->importance, WIDTH);
        s->importance[i] = (s->query_idf[i] + s->query_weights[i]) / (1 + expf(-logit));
    }
    linear(s->hidden, s->aligned, WIDTH, 1, net->intent, WIDTH, WIDTH);
    for (int i = 0; i < s->m; i++)
        EACH(k, WIDTH) AT(s->a_intent, i * WIDTH + k) = AT(s->a, i * WIDTH + k) + AT(s->hidden, k);
}

/* From `by_text_word` to a row per query word, with zeros past the text's end. */
INLINE void OWN(transpose)(float *out, const Scratch *s) {
    for (int i = 0; i < s->m; i++, out += s->N) {
        EACH(j, BLOCK) AT(out, s->N - BLOCK + j) = splat(0);
        for (int j = 0; j < s->n; j++) out[j] = s->by_text_word[j * s->M + i];
    }
}

/* All that needs the text's frozen vectors: the cosines, and the two topic features. */
static TARGET void OWN(read_text)(const Network *net, const Table *table, const int64_t *words,
                                  Scratch *s) {
    const int D = net->dimension;
    float weight_sum = 0, lead_sum = 0, lead_idf_sum = 0;
    for (int j = 0; j < s->N; j++) {
        const int inside = j < s->n;
        s->mask[j] = inside;
        s->lead[j] = inside * s->decay[j];
        for (int k = 0; inside && k < WIDTH; k += BLOCK)
            __builtin_prefetch(table->encoded + ROW_OF(words[j]) * WIDTH + k);
        s->text_terms[j] = inside ? table->terms[ROW_OF(words[j])] : 0;
        s->text_codes[j] = (s->text_wholes[j] = inside ? WHOLE_OF(words[j]) : 0) >= CODE;
        s->text_idf[j] = 0;
    }
    EACH(k, D) AT(s->text_topic, k) = AT(s->lead_topic, k) = splat(0);
    for (int first = 0; first < s->n; first += BLOCK) {
        const int rows = s->n - first < BLOCK ? s->n - first : BLOCK;
        for (int r = 0, j = first; r < rows; r++, j++) {
            const float *ahead = table->vectors + ROW_OF(words[j + 4 < s->n ? j + 4 : j]) * D;
            for (int k = 0; k < D; k += BLOCK) __builtin_prefetch(ahead + k);
            float *row = s->gathered + r * D, *topic = s->text_topic, *lead_topic = s->lead_topic;
            const float *vector = OWN(meaning)(table, words[j], row, s->text_weights + j, s->text_idf + j);
            const float weight = s->text_weights[j], lead = weight * s->lead[j];
            weight_sum += weight, lead_sum += lead, lead_idf_sum += s->text_idf[j] * s->lead[j];
            EACH(k, D) {
                const Vector x = AT(row, k) = AT(vector, k);
                AT(topic, k) += weight * x, AT(lead_topic, k) += lead * x;
            }
        }
        product(s->by_text_word + first * s->M, s->gathered, D, 1, rows, D, s->query_vectors, s->M, NULL);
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
        const int64_t term = table->terms[ROW_OF(query[i])], *terms = s->text_terms;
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

/* Both softmaxes, each with the NULL word. `hidden` holds F(b). */
static TARGET void OWN(attend)(const Network *net, Scratch *s) {
    const int N = s->N, m = s->m;
    float *scores = s->over_query, *over_text = s->over_text;
    const Vector null = splat(10 * *net->null_score);
    product(s->by_text_word, s->hidden, WIDTH, 1, s->n, WIDTH, s->attended_query, s->M, NULL);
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

/* Leave layer([x, aligned, x * aligned]) in `hidden`. */
INLINE void OWN(compare)(const float *x, Layer layer, Scratch *s, int length) {
    float *joined = s->joined;
    const float *aligned = s->aligned;
    for (int r = 0; r < length; r++, joined += 3 * WIDTH)
        EACH(k, WIDTH) {
            const Vector own = AT(joined, k) = AT(x, r * WIDTH + k);
            AT(joined, 2 * WIDTH + k) = own * (AT(joined, WIDTH + k) = AT(aligned, r * WIDTH + k));
        }
    linear(s->hidden, s->joined, 3 * WIDTH, length, layer, 3 * WIDTH, WIDTH);
}

/* Write the weighted mean of relu(view), and after it the maximum. Returns the mean's divisor. */
INLINE float OWN(aggregate)(float *out, const float *view, const float *weights, int length) {
    float total = 0;
    for (int r = 0; r < length; r++) total += weights[r];
    total = at_least(total, 1e-4f);
    EACH(k, WIDTH) {
        Vector sum = {0}, most = {0};
        for (int r = 0; r < length; r++) {
            const Vector x = RELU(AT(view, r * WIDTH + k));
            sum += weights[r] * x, most = vmax(most, x);
        }
        AT(out, k) = sum / total, AT(out, WIDTH + k) = most;
    }
    return total;
}

/* Turn `lead` into the text words' weights in the mean. `hidden` holds their comparison. */
INLINE void OWN(add_salience)(const Network *net, Scratch *s) {
    for (int j = 0; j < s->n; j++) {
        Vector sum = {0};
        EACH(k, WIDTH) sum += RELU(AT(s->hidden, j * WIDTH + k)) * AT(net->salience, k);
        s->text_weights[j] = lane_sum(sum) + net->salience[WIDTH];
    }
    EACH(j, s->N) {
        const Vector above_least = RELU(AT(s->text_weights, j) + MOST_SALIENCE);
        const Vector factor = vexp(-RELU(2 * MOST_SALIENCE - above_least)) * expf(MOST_SALIENCE);
        AT(s->lead, j) = (AT(s->lead, j) + LEAST_LEAD) * factor;
    }
}

static TARGET float OWN(score_text)(const Network *net, const Table *table, const int64_t *query,
                                    const int64_t *words, Scratch *s) {
    const int m = s->m, n = s->n, N = s->N;
    OWN(read_text)(net, table, words, s);
    OWN(match)(table, query, s);
    float *b = s->inputs + WIDTH;
    product(b, s->text_features, 1, N, n, TEXT_FEATURES, net->text_features, WIDTH, NULL);
    for (int j = 0; j < n; j++)
        EACH(k, WIDTH) AT(b, j * WIDTH + k) += AT(table->encoded, ROW_OF(words[j]) * WIDTH + k);
    OWN(add_context)(s->b, net, net->text_context, s, n);
    OWN(attend)(net, s);

    float pooled[4 * WIDTH + PAIR_FEATURES];
    const float since_format_2 = *net->version > 1;
    linear(s->feature_view, s->query_features, QUERY_FEATURES, m, net->query_features, QUERY_FEATURES, WIDTH);
    EACH(k, m * WIDTH) AT(s->told, k) = AT(s->a_intent, k) + since_format_2 * AT(s->feature_view, k);
    product(s->aligned, s->over_query, 1, N, n, m, s->told, WIDTH, NULL);
    OWN(compare)(s->b, net->compare_text, s, n);
    if (since_format_2) OWN(add_salience)(net, s);
    OWN(aggregate)(pooled + 2 * WIDTH, s->hidden, s->lead, n);
    product(s->aligned, s->over_text, N, 1, m, n, s->b, WIDTH, NULL);
    OWN(compare)(s->a, net->compare_query, s, m);
    EACH(k, m * WIDTH) AT(s->hidden, k) += AT(s->feature_view, k);
    const float total_importance = OWN(aggregate)(pooled, s->hidden, s->importance, m);
    memcpy(pooled + 4 * WIDTH, s->pair, sizeof s->pair);

    float prior = 0;
    linear(s->hidden, s->query_features, QUERY_FEATURES, m, net->prior_hidden, QUERY_FEATURES, PRIOR_WIDTH);
    for (int i = 0; i < m; i++) {
        const float learned = to_scalar(s->hidden + i * PRIOR_WIDTH, 0, net->prior_output, PRIOR_WIDTH);
        prior += s->importance[i] * (s->query_features[i * QUERY_FEATURES + Q_BM25] + learned);
    }
    prior *= net->prior_weights[0] / total_importance;
    for (int k = 0; k < PAIR_FEATURES; k++) prior += net->prior_weights[1 + k] * s->pair[k];

    float head[HEAD_WIDTH];
    memcpy(head, net->head_hidden + (4 * WIDTH + PAIR_FEATURES) * HEAD_WIDTH, sizeof head);
    for (int i = 0; i < 4 * WIDTH + PAIR_FEATURES; i++)
        EACH(k, HEAD_WIDTH) AT(head, k) += pooled[i] * AT(net->head_hidden, i * HEAD_WIDTH + k);
    return 10 * prior + 3 * to_scalar(head, 0, net->head_output, HEAD_WIDTH);
}

/* Returns 0 if memory ran out. */
static TARGET int OWN(score)(const Network *net, const Table *table, const Job *job, float *logits) {
    Scratch s;
    void *memory = allocate(&s, job, net->dimension);
    if (!memory) return 0;
    OWN(read_query)(net, table, job->query, &s);
    for (int text = 0; text < job->texts; text++) {
        s.n = job->lengths[text];
        s.N = PADDED(s.n + !s.n);
        logits[text] = OWN(score_text)(net, table, job->query, job->words + job->starts[text], &s);
    }
    free(memory);
    return 1;
}

#undef LANES
#undef TARGET
#undef OWN
