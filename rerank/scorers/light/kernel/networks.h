/* Both networks, fused and without padding between texts. Tests hold them to the torch modules'
 * scores. Included once per instruction set, with LANES, TARGET and OWN() defined,
 * and VNNI where it has that instruction. */
#include "vectors.h"

#include "shorts.h"

#include "lexical.h"

#include "abcnn.h"
#include "decatt.h"

/* Score the texts that no other thread has taken yet. `memory` has room for one Scratch. */
static TARGET void OWN(score)(Job *job, void *memory) {
    const Network *net = &job->network;
    const Table *table = &job->table;
    Scratch scratch = {0}, *s = &scratch;
    lay_out(s, job, memory);
    OWN(read_query)(net, table, job->query, s);
    if (net->architecture == DECATT) OWN(prepare_decatt)(net, s);
    else OWN(weigh_query)(net, s, s->zeros);

    int waiting[GROUP], count = 0; /* for the head */
    for (int text; (text = __atomic_fetch_add(&job->next_text, 1, __ATOMIC_RELAXED)) < job->texts;) {
        const int64_t *words = job->words + job->starts[text];
        float *pooled = s->pooled + count * POOLED_STEP;
        s->n = job->lengths[text];
        s->N = PADDED(s->n + !s->n);
        OWN(read_text)(net, table, words, job->words_end, s);
        OWN(match)(table, job->query, s);
        job->logits[text] = OWN(prior)(net, s);
        product(ROWS(s->told, TAPS), ROWS(s->told_by_query, TAPS), BY_ROW(s->query_features, QUERY_FEATURES),
                ROWS(net->query_features, TAPS), s->m, QUERY_FEATURES, TAPS);
        memset(pooled, 0, net->pooled * sizeof(float));
        memcpy(pooled + net->pooled, s->pair, sizeof s->pair);
        (net->architecture == DECATT ? OWN(compare_decatt) : OWN(compare_abcnn))(net, table, words, s, pooled);
        waiting[count++] = text;
        if (count == GROUP) OWN(add_head)(net, s, waiting, count, job->logits), count = 0;
    }
    OWN(add_head)(net, s, waiting, count, job->logits);
}

#undef LANES
#undef TARGET
#undef OWN
#undef VNNI
