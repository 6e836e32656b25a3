/* How a text's words match the query's: match_features() of rerank/models/lexical.py. Included like
 * vectors.h. */

/* Words that have been met for the first time, and wait for their cosines with the query's. */
#define Waiting OWN(Waiting)
typedef struct {
    const int16_t *vectors[GROUP];
    float units[GROUP];
    int count;
} Waiting;

static TARGET void OWN(find_cosines)(Waiting *waiting, int dimension, Scratch *s) {
    for (int r = waiting->count; r < GROUP; r++) waiting->vectors[r] = waiting->vectors[0];
    group_product(ROWS(s->met_cosines + (s->met_count - waiting->count) * s->M, s->M), ROWS(s->zeros, 0),
                  waiting->vectors, waiting->units, s->asked, dimension, s->m, s->spare);
    waiting->count = 0;
}

/* Return where a word's cosines are, or will be once none is waiting. Only rare branches are taken. */
INLINE const float *OWN(meet)(Word word, const int16_t *vector, float unit, Waiting *waiting, int dimension,
                              Scratch *s) {
    uint16_t *place =
        s->met_places + (((uintptr_t)word.row + word.whole) * UINT64_C(0x9E3779B97F4A7C15) >> (64 - MET_BITS));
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
    EACH(j, N) AT(s->lead, j) = AT(s->mask, j) * AT(s->decay, j);
    EACH(j, N) AT(s->text_idf, j) = AT(s->text_weights, j) = splat(0);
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
            [Q_FOUND] = found,
            [Q_COUNT] = vlog(1 + times),
            [Q_NEAREST] = own[NEAREST],
            [Q_LOOSE] = vlog(1 + own[LOOSE]),
            [Q_CLOSE] = vlog(1 + 2 * own[CLOSE]),
            [Q_BIGRAM] = own[BIGRAM],
            [Q_EARLY] = own[EARLY],
            [Q_DENSE] = own[DENSE],
            [Q_IDF] = AT(s->query_idf, i),
            [Q_TEXT_LENGTH] = splat(s->pair[P_TEXT_LENGTH]),
            [Q_WHOLE] = own[WHOLE],
            [Q_CODE] = AT(s->query_codes, i),
            [Q_WEIGHT] = AT(s->query_weights, i),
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
        UNROLLED for (int kind = 0; kind < DENSE; kind++)
            AT(TALLY(s, kind, i), 0) = own[kind];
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
