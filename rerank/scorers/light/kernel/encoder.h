/* The network's work on a word alone, from rerank/models/lexical.py. Included like vectors.h. */

/* `room` has packed_size() floats. */
static TARGET void OWN(pack_network)(Network *net, float *room) {
    const struct {
        Factor *factor;
        Layer layer;
        int inner, columns;
    } layers[] = {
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
        *layers[i].factor =
            factor_of(room, ROWS(layers[i].layer, layers[i].columns), layers[i].inner, layers[i].columns);
        room += layers[i].inner * layers[i].columns / 2;
    }
}

/* Fill up to GROUP rows, but for their terms. Each word has units of its own, so that it is the
 * same whichever words came with it. `spare` has room for GROUP vectors and hidden layers. */
static TARGET void OWN(encode_words)(const Network *net, const Spelling *spellings, int count, void *rows,
                                     float *spare) {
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
INLINE const int16_t *OWN(meaning)(const Lexicon *lexicon, Word word, int16_t *room, float *restrict spare, float *unit,
                                   float *weight, float *idf) {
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
