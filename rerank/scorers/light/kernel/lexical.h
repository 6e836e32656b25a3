/* What both networks share, as rerank/models/lexical.py defines it: the word encoder, the match
 * features, the prior and the head. Included like vectors.h. */

/* `room` has packed_size() floats. */
static TARGET void OWN(pack_network)(Network *net, float *room) {
    const struct { Factor *factor; Layer layer; int inner, columns; } layers[] = {
        {&net->packed.word_hidden, net->word_hidden, net->dimension, 2 * WIDTH},
        {&net->packed.word_output, net->word_output, 2 * WIDTH, ENCODED_WIDTH},
        {&net->packed.text_features, net->text_features, TEXT_FEATURES, WIDTH},
        {&net->packed.feature_taps, net->feature_taps, 3 * TEXT_FEATURES, WIDTH},
        {&net->packed.query_features, net->query_features, QUERY_FEATURES, TAPS},
        {&net->packed.attend, net->attend, WIDTH, WIDTH}, /* from here on, DecAtt's */
        {&net->packed.compare_query, net->compare_query, 2 * WIDTH, WIDTH},
        {&net->packed.compare_own, net->compare_own, WIDTH, WIDTH},
        {&net->packed.compare_both, net->compare_both, WIDTH, WIDTH},
    };
    for (size_t i = 0; i < sizeof layers / sizeof *layers && layers[i].layer; i++) {
        *layers[i].factor = factor_of(room, ROWS(layers[i].layer, layers[i].columns), layers[i].inner, layers[i].columns);
        room += layers[i].inner * layers[i].columns / 2;
    }
}

/* Fill up to GROUP rows, but for their terms. Each word has units of its own, so that it is the
 * same whichever words came with it. `spare` has room for GROUP vectors and hidden layers. */
static TARGET void OWN(encode_words)(const Network *net, const Spelling *spellings, int count, void *rows, float *spare) {
    enum { HIDDEN = 2 * WIDTH };
    const int D = net->dimension;
    const float *of_idf = net->word_hidden + D * HIDDEN, *bias = of_idf + HIDDEN;
    float hidden[GROUP * HIDDEN] = {0}, out[GROUP * ENCODED_WIDTH], units[GROUP] = {0};
    int16_t active[GROUP * HIDDEN];
    const int16_t *left[GROUP];
    for (int r = 0; r < GROUP; r++) left[r] = row_at(rows, at_most(r, count - 1), D)->vector;
    for (int r = 0; r < count; r++) {
        Row *row = row_at(rows, r, D);
        sum_pieces(spellings + r, spare, &row->idf, &row->weight);
        units[r] = row->vector_unit = to_shorts(row->vector, spare, 1, D, NO_FLOOR);
        EACH(k, HIDDEN) AT(hidden, r * HIDDEN + k) = AT(bias, k) + row->idf * AT(of_idf, k);
    }
    group_product(ROWS(hidden, HIDDEN), ROWS(hidden, HIDDEN), left, units, net->packed.word_hidden, D, HIDDEN, spare);
    for (int r = 0; r < GROUP; r++)
        units[r] = to_shorts(active + r * HIDDEN, hidden + r * HIDDEN, 1, HIDDEN, 0), left[r] = active + r * HIDDEN;
    group_product(ROWS(out, ENCODED_WIDTH), ROWS(net->word_output + HIDDEN * ENCODED_WIDTH, 0), left, units,
                  net->packed.word_output, HIDDEN, ENCODED_WIDTH, spare);
    for (int r = 0; r < count; r++) {
        Row *row = row_at(rows, r, D);
        row->encoded_unit = to_shorts(row->encoded, out + r * ENCODED_WIDTH, 1, ENCODED_WIDTH, NO_FLOOR);
    }
}

/* Lexicon.in_wholes(). Returns the word's meaning, which may be written to `room`. */
INLINE const int16_t *OWN(meaning)(const Lexicon *lexicon, Word word, int16_t *room, float *restrict spare,
                                   float *unit, float *weight, float *idf) {
    const int D = lexicon->dimension;
    const int16_t *restrict vector = word.row->vector;
    const int64_t row = (word.whole & (CODE - 1)) - 1;
    *unit = word.row->vector_unit, *weight = word.row->weight, *idf = word.row->idf;
    if (row < 0 || row >= lexicon->words) return vector;
    *idf = (*idf + lexicon->idf[row]) / 2;
    const int8_t *restrict codes = lexicon->codes + row * D;
    const float own = *weight * *unit, scale = lexicon->scales[row] * lexicon->weights[row];
    for (int k = 0; k < D; k++) spare[k] = own * vector[k] + scale * codes[k];
    const float of_sum = to_shorts(room, spare, 1, D, NO_FLOOR);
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
static TARGET void OWN(read_query)(const Network *net, const Lexicon *lexicon, const Word *query, Scratch *s) {
    const int D = net->dimension;
    s->query_idf_sum = s->query_weight_sum = 0;
    for (int i = 0; i < s->m; i++) {
        float unit;
        const int16_t *vector = OWN(meaning)(lexicon, query[i], s->meanings, s->spare, &unit, s->query_weights + i,
                                             s->query_idf + i);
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
    product(ROWS(s->told_by_query, TAPS), ROWS(bias, 0), BY_ROW(s->a, WIDTH), ROWS(net->query_words, TAPS),
            s->m, WIDTH, TAPS);
}

/* Words that have been met for the first time, and wait for their cosines with the query's. */
#define Waiting OWN(Waiting)
typedef struct {
    const int16_t *vectors[GROUP];
    float units[GROUP];
    int count;
} Waiting;

static TARGET void OWN(find_cosines)(Waiting *waiting, int dimension, Scratch *s) {
    for (int r = waiting->count; r < GROUP; r++) waiting->vectors[r] = waiting->vectors[0];
    group_product(ROWS(s->met_cosines + (s->met_count - waiting->count) * s->M, s->M), ROWS(s->zeros, 0), waiting->vectors,
                  waiting->units, s->asked, dimension, s->m, s->spare);
    waiting->count = 0;
}

/* Return where a word's cosines are, or will be once none is waiting. Only rare branches are taken. */
INLINE const float *OWN(meet)(Word word, const int16_t *vector, float unit, Waiting *waiting, int dimension, Scratch *s) {
    uint16_t *place = s->met_places + (((uintptr_t)word.row + word.whole) * UINT64_C(0x9E3779B97F4A7C15) >> (64 - MET_BITS));
    const int count = s->met_count, known = at_most(*place, count);
    s->met[count] = word;
    const int is_known = (s->met[known].row == word.row) & (s->met[known].whole == word.whole);
    const int at = *place = is_known ? known : count;
    if (vector != word.row->vector && at == count)
        vector = memcpy(s->meanings + (GROUP + waiting->count) * dimension, vector, dimension * sizeof *vector);
    waiting->vectors[waiting->count] = vector, waiting->units[waiting->count] = unit;
    s->met_count += at == count;
    if ((waiting->count += at == count) == GROUP) OWN(find_cosines)(waiting, dimension, s);
    return s->met_cosines + at * s->M;
}

/* All that needs the text's frozen vectors: the cosines, and the two topic features. */
static TARGET void OWN(read_text)(const Lexicon *lexicon, const Word *words, Scratch *s) {
    const int D = lexicon->dimension, n = s->n, N = s->N;
    float *const text_topic = s->text_topic, *const lead_topic = s->lead_topic;
    Waiting waiting = {0};
    if (s->met_count > MOST_MET) s->met_count = 0;
    for (int j = 0; j < N; j++) s->mask[j] = j < n;
    for (int j = n; j < N + 3; j++) s->rows[j] = &NO_WORD;
    for (int j = n; j < N; j++) s->cosines_of[j] = s->zeros;
    EACH(j, N) AT(s->lead, j) = AT(s->mask, j) * AT(s->decay, j), AT(s->text_idf, j) = AT(s->text_weights, j) = splat(0);
    EACH(k, D) AT(text_topic, k) = AT(lead_topic, k) = splat(0);
    for (int first = 0; first < n; first += GROUP) {
        const int16_t *vectors[GROUP];
        float weights[GROUP], leads[GROUP];
        for (int r = 0, j = first; r < GROUP; r++, j++) {
            float unit = 0;
            if (s->ahead.next < words + j + GROUP) fetch_ahead(&s->ahead);
            vectors[r] = words->row->vector;
            if (j < n) {
                s->rows[j] = words[j].row, s->text_terms[j] = words[j].row->term, s->text_wholes[j] = words[j].whole;
                vectors[r] = OWN(meaning)(lexicon, words[j], s->meanings + r * D, s->spare, &unit, s->text_weights + j,
                                          s->text_idf + j);
                s->cosines_of[j] = OWN(meet)(words[j], vectors[r], unit, &waiting, D, s);
            }
            weights[r] = unit * s->text_weights[j], leads[r] = weights[r] * s->lead[j];
        }
        EACH(k, D) {
            Vector topic = AT(text_topic, k), lead = AT(lead_topic, k);
            UNROLLED for (int r = 0; r < GROUP; r++) {
                const Vector x = widened(vectors[r] + k);
                topic += weights[r] * x, lead += leads[r] * x;
            }
            AT(text_topic, k) = topic, AT(lead_topic, k) = lead;
        }
    }
    if (waiting.count) OWN(find_cosines)(&waiting, D, s);
    Vector weight_sum = {0}, lead_sum = {0}, lead_idf_sum = {0};
    EACH(j, N) {
        transpose(ROWS(s->cosines + j, N), s->cosines_of + j, s->m);
        weight_sum += AT(s->text_weights, j), lead_sum += AT(s->text_weights, j) * AT(s->lead, j);
        lead_idf_sum += AT(s->text_idf, j) * AT(s->lead, j);
    }
    s->pair[P_TOPIC] = cosine(s->topic, s->query_weight_sum, text_topic, lane_sum(weight_sum), D);
    s->pair[P_LEAD_TOPIC] = cosine(s->topic, s->query_weight_sum, lead_topic, lane_sum(lead_sum), D);
    s->pair[P_MATCHED_LEAD] = 1 / at_least(lane_sum(lead_idf_sum), 1e-4f); /* times the matched weight, in match() */
    s->pair[P_TEXT_LENGTH] = vlog(splat(1 + n))[0] / 4;
    s->pair[P_QUERY_IDF] = vlog(splat(1 + s->query_idf_sum))[0];
}

#define TALLY(s, kind, i) ((s)->tallies + ((kind) * (s)->M + (i)) * LANES)
#define WHERE(condition, x) ((Vector)((condition) & (Bits)(x)))

/* The query words' part of match_features(), from their tallies. */
INLINE void OWN(describe_query)(Scratch *s) {
    const int M = s->M;
    Vector missed_code = {0};
    EACH(i, s->m) {
        Vector own[TALLIES];
        for (int kind = 0; kind < TALLIES; kind++) own[kind] = fold(TALLY(s, kind, i), kind <= CLOSE ? SUM : MOST);
        const Vector times = own[TIMES], found = WHERE(times > 0, splat(1));
        const Vector features[] = {
            [Q_BM25] = (times / (times + (0.5f + s->n / 200.f)) + vmax(found, own[NEAREST])) / 2,
            [Q_FOUND] = found, [Q_COUNT] = vlog(1 + times), [Q_NEAREST] = own[NEAREST],
            [Q_LOOSE] = vlog(1 + own[LOOSE]), [Q_CLOSE] = vlog(1 + 2 * own[CLOSE]), [Q_BIGRAM] = own[BIGRAM],
            [Q_EARLY] = own[EARLY], [Q_DENSE] = own[DENSE], [Q_IDF] = AT(s->query_idf, i),
            [Q_TEXT_LENGTH] = splat(s->pair[P_TEXT_LENGTH]), [Q_WHOLE] = own[WHOLE],
            [Q_CODE] = AT(s->query_codes, i), [Q_WEIGHT] = AT(s->query_weights, i),
        };
        for (int kind = 0; kind < QUERY_FEATURES; kind++) AT(s->query_features, kind * M + i) = features[kind];
        missed_code = vmax(missed_code, features[Q_CODE] * (1 - own[WHOLE]) * features[Q_IDF]);
    }
    s->pair[P_MISSED_CODE] = lane_max(missed_code);
}

/* match_features(). It also makes the cosines zero past the text's end. */
static TARGET void OWN(match)(const Word *query, Scratch *s) {
    const int N = s->N, step = FEATURE_STEP(s);
    float *const t = s->text_features + BLOCK, *const covered = s->covered;
    const float *const mask = s->mask, *const lead = s->lead;
    const int32_t *const terms = s->text_terms, *const wholes = s->text_wholes;
    memset(s->text_features, 0, TEXT_FEATURES * step * sizeof(float));
    memset(covered, 0, (N + REACH) * sizeof(float));
    for (int i = 0; i < s->m; i++) {
        const int32_t term = query[i].row->term, before = query[i - !!i].row->term, whole = query[i].whole;
        const int32_t other_codes = whole >= CODE ? CODE - 1 : INT32_MAX;
        const float share = s->query_idf[i] / at_least(s->query_idf_sum, 1e-4f), follows = i > 0;
        float *const cosines = s->cosines + i * N, *const softs = s->soft + i * N;
        Vector own[DENSE] = {0};
        EACH(j, N) {
            const Vector exact = WHERE(BITS_AT(terms, j) == term, AT(mask, j));
            const Vector bigram = WHERE(BITS_AT(terms, j - 1) == before, exact * follows * AT(mask, j - 1));
            const Vector exact_whole = WHERE(BITS_AT(wholes, j) == whole, exact);
            /* One code says nothing of another. */
            AT(cosines, j) *= vmax(exact, WHERE(BITS_AT(wholes, j) <= other_codes, AT(mask, j)));
            const Vector similar = RELU(AT(cosines, j)) * (1 - exact), soft = AT(softs, j) = similar * similar + exact;
            own[TIMES] += exact, own[LOOSE] += RELU(similar - 0.3f), own[CLOSE] += RELU(similar - 0.55f);
            own[NEAREST] = vmax(own[NEAREST], similar), own[EARLY] = vmax(own[EARLY], soft * AT(lead, j));
            own[BIGRAM] = vmax(own[BIGRAM], bigram), own[WHOLE] = vmax(own[WHOLE], exact_whole);
            AT(t, T_FOUND * step + j) = vmax(AT(t, T_FOUND * step + j), exact);
            AT(t, T_BEST * step + j) = vmax(AT(t, T_BEST * step + j), soft);
            AT(t, T_BIGRAM * step + j) = vmax(AT(t, T_BIGRAM * step + j), bigram);
            AT(t, T_WHOLE * step + j) = vmax(AT(t, T_WHOLE * step + j), exact_whole);
            AT(covered, j) = vmax(AT(covered, j), soft * share);
        }
        UNROLLED for (int kind = 0; kind < DENSE; kind++) AT(TALLY(s, kind, i), 0) = own[kind];
    }
    Vector matched_lead = {0};
    EACH(j, N) {
        Vector inner = {0}, outer = {0};
        for (int d = -4; d <= 4; d++) inner += AT(covered, j + d);
        for (int d = 5; d <= REACH; d++) outer += AT(covered, j - d) + AT(covered, j + d);
        AT(t, T_NEAR * step + j) = vtanh(inner) * AT(mask, j);
        AT(t, T_AROUND * step + j) = vtanh((inner + outer) / 2) * AT(mask, j);
        AT(t, T_SHARE * step + j) = 4 * AT(covered, j), AT(t, T_LEAD * step + j) = AT(lead, j);
        AT(t, T_WEIGHT * step + j) = AT(s->text_weights, j);
        matched_lead += AT(lead, j) * (AT(t, T_BEST_IDF * step + j) = AT(t, T_BEST * step + j) * AT(s->text_idf, j));
    }
    s->pair[P_MATCHED_LEAD] *= lane_sum(matched_lead);
    for (int i = 0; i < s->m; i++) {
        Vector dense = {0};
        EACH(j, N) dense = vmax(dense, AT(s->soft, i * N + j) * AT(t, T_NEAR * step + j));
        AT(TALLY(s, DENSE, i), 0) = dense;
    }
    OWN(describe_query)(s);
    /* The convolution sums over three columns of them. */
    const Rows features = ROWS(s->text_features, step);
    s->features = pack_columns(s->features_room, features, TEXT_FEATURES, step,
                               sqrtf(3) * unit_of_columns(ROWS(t, step), TEXT_FEATURES, N));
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
            EACH(j, BLOCK) AT(stacked, (tap * TALL + r) * BLOCK + j) = AT(features.at, r * features.step + BLOCK + first - 1 + tap + j);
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
            BY_COLUMN(s->query_features, s->M), ROWS(net->prior_hidden, PRIOR_WIDTH), s->m, QUERY_FEATURES, PRIOR_WIDTH);
    for (int i = 0; i < s->m; total += s->importance[i++]) {
        EACH(k, PRIOR_WIDTH) learned += s->importance[i] * RELU(AT(s->hidden, i * PRIOR_WIDTH + k)) * AT(net->prior_output, k);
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
    for (int r = 0; r < count; r++) logits[r] += 3 * to_scalar(hidden + r * HEAD_WIDTH, 0, net->head_output, HEAD_WIDTH);
}
