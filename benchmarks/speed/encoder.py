"""The time of `Reranker(encoder=True)` beside MiniLM-L6, on the same 100 hits.

Every timed question is new to the encoder. A cold call has texts that it has never seen, and a
warm one has them all in the cache.
"""

import tempfile

import numpy as np

from benchmarks.command import parser_for, print_header, print_row
from benchmarks.sets import MINILM
from benchmarks.speed._peers import on_sentence_transformers
from benchmarks.speed._texts import Texts, seconds_of
from rerank.ranking.reranker import configured_reranker
from rerank.settings import Settings

_ROUNDS = {"sentences": 15, "abstracts": 4}


def main() -> None:
    parser = parser_for(__doc__, "data", "limit")
    parser.add_argument("--kinds", nargs="+", default=list(_ROUNDS), choices=_ROUNDS)
    given, minilm = parser.parse_args(), on_sentence_transformers(MINILM)
    print_header(["100 hits", "cold ms", "warm ms", "MiniLM-L6 ms", "over cold", "over warm"])
    with tempfile.TemporaryDirectory() as home:
        ours = configured_reranker(Settings(home=home, encoder=True))
        for kind in given.kinds:
            texts, times = Texts(given.data, kind), []
            ours.rank(*texts.warm_up)
            minilm(texts.warm_up[0], texts.warm_up[1][:2])
            for work in next(texts.passes(100, given.limit or _ROUNDS[kind])):
                for rank in (ours.rank, ours.rank, minilm):
                    ours.cascade.encoder.scorer.question.cache_clear()
                    times.append(seconds_of(rank, work))
            cold, warm, peer = np.reshape(times, (-1, 3)).T
            medians = (f"{1000 * np.median(own):,.1f}" for own in (cold, warm, peer))
            print_row(kind, *medians, *(f"{np.median(peer / own):.0f}×" for own in (cold, warm)))
