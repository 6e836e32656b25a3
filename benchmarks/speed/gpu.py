"""A GPU beside one of its machine's cores, and our transformer beside sentence-transformers.

Every call has 100 hits that the timed model has not seen. `--device cpu` runs the GPU's engine on
the processor, which checks this command and says nothing about a GPU.
"""

import functools
import statistics
import time
from collections.abc import Callable

from benchmarks.command import parser_for, print_header, print_row
from benchmarks.sets import (
    MINILM,
)
from benchmarks.speed._peers import on_sentence_transformers
from benchmarks.speed._texts import Rank, Texts, Work, seconds_of
from rerank import Reranker
from rerank.scorers.devices import resolve_device
from rerank.scorers.light.folder import ModelFolder
from rerank.scorers.light.scorer import LightScorer
from rerank.scorers.light.torch_engine import TorchEngine

_HITS = 100


def on_torch(device: str) -> Reranker:
    folder = ModelFolder("decatt")
    return Reranker(LightScorer(folder, TorchEngine(folder, resolve_device(device))))


def call_ms(rank: Rank, warm_up: Work, works: list[Work]) -> str:
    rank(warm_up[0], warm_up[1][:_HITS])
    return f"{1000 * statistics.median(seconds_of(rank, work) for work in works):,.1f}"


def pairs_a_second(make: Callable[[], Reranker], texts: Texts, calls: int) -> str:
    def rate(works: list[Work]) -> float:
        reranker = make()
        reranker.rank(*texts.warm_up)
        started = time.perf_counter()
        reranker.rank_many(works)
        return len(works) * _HITS / (time.perf_counter() - started)

    return f"{statistics.median(map(rate, texts.passes(_HITS, calls))):,.0f}"


def main() -> None:
    parser = parser_for(__doc__, "data", "limit")
    parser.set_defaults(limit=100)
    parser.add_argument("--device", default="cuda")
    given = parser.parse_args()
    places = functools.partial(on_torch, given.device), functools.partial(Reranker, threads=1)
    transformers = (
        Reranker(MINILM, device=given.device).rank,
        on_sentence_transformers(MINILM, given.device),
    )
    light = ["decatt, ms", "on one core", "rank_many, pairs a second", "on one core"]
    heavy = ["MiniLM-L6, ms", "sentence-transformers"]
    print_header([given.device, *light, *heavy])
    for kind in ("sentences", "abstracts"):
        texts = Texts(given.data, kind)
        works = next(texts.passes(_HITS, given.limit))
        print_row(
            kind,
            *(call_ms(make().rank, texts.warm_up, works) for make in places),
            *(pairs_a_second(make, texts, given.limit) for make in places),
            *(call_ms(rank, texts.warm_up, works) for rank in transformers),
        )
