/* Both networks, fused and without padding between texts. Tests hold them to the torch modules'
 * scores. Included once per instruction set, with LANES, TARGET and OWN() defined,
 * and VNNI where it has that instruction. */
#include "vectors.h"

#include "shorts.h"

#include "encoder.h"
#include "lexical.h"
#include "matches.h"

#include "abcnn.h"
#include "decatt.h"

/* After a pause, wide vectors run at a third of their speed for the first 0.1 ms. Start that early. */
static TARGET void OWN(wake)(void) {
    volatile float seed = 0.5f;
    Vector sums[GROUP] = {0}, x = splat(seed);
    for (int round = 0; round < 16; round++) UNROLLED
        for (int r = 0; r < GROUP; r++) sums[r] = sums[r] * x + splat(r);
    for (int r = 0; r < GROUP; r++) seed = lane_sum(sums[r]);
}

/* Return all of a window's logit but the head's part, and leave the head's inputs in `pooled`.
 * Meanwhile the rows of the words that come `next` are fetched. */
INLINE float OWN(score_window)(const Job *job, Scratch *s, Words window, Words next, float *pooled) {
    const Network *net = job->network;
    s->n = window.count, s->N = PADDED(s->n + !s->n);
    OWN(read_text)(job->lexicon, window.words, s);
    s->ahead.next = next.words, s->ahead.end = next.words + next.count;
    OWN(match)(job->query.words, s);
    const float prior = OWN(prior)(net, s);
    const Factor features = factor_of(s->room, ROWS(s->query_features, s->M), QUERY_FEATURES, s->m);
    for (int c = 0; c < TAPS; c += WIDTH)
        short_product(ROWS(s->told + c, TAPS), ROWS(s->told_by_query + c, TAPS), TRANSPOSED(features, 0),
                      FROM_COLUMN(net->packed.query_features, c), s->m, QUERY_FEATURES, &s->ahead);
    EACH(k, net->pooled) AT(pooled, k) = splat(0);
    memcpy(pooled + net->pooled, s->pair, sizeof s->pair);
    (net->architecture == DECATT ? OWN(compare_decatt) : OWN(compare_abcnn))(net, s, pooled);
    return prior;
}

/* Score the windows that no other thread has taken yet. `memory` has room for one Scratch. */
static TARGET void OWN(score)(Job *job, void *memory) {
    const Network *net = job->network;
    int taken[GROUP], count = 0, next = take(&job->next_window); /* which wait for the head */
    if (next >= job->window_count) return;
    Scratch scratch = {0}, *s = &scratch;
    lay_out(s, net->dimension, job->query.count, job->longest, memory);
    s->ahead.next = job->query.words, s->ahead.end = job->query.words + job->query.count;
    while (s->ahead.next < s->ahead.end) fetch_ahead(&s->ahead);
    s->ahead.next = job->windows[next].words, s->ahead.end = s->ahead.next + job->windows[next].count;
    for (int r = 0; r < GROUP; r++) fetch_ahead(&s->ahead);
    OWN(read_query)(net, job->lexicon, job->query.words, s);
    if (net->architecture == DECATT) OWN(prepare_decatt)(net, s);
    else OWN(weigh_query)(net, s, s->zeros);

    for (float logits[GROUP]; next < job->window_count;) {
        const Words window = job->windows[taken[count] = next];
        const int is_last = (next = take(&job->next_window)) >= job->window_count;
        logits[count] = OWN(score_window)(job, s, window, is_last ? (Words){window.words} : job->windows[next],
                                          s->pooled + count * POOLED_STEP);
        if (++count < GROUP && !is_last) continue;
        OWN(add_head)(net, s, logits, count);
        for (; count; count--) job->logits[taken[count - 1]] = logits[count - 1];
    }
}

#undef LANES
#undef TARGET
#undef OWN
#undef VNNI
