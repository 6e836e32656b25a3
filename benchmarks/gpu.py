"""A GPU beside one of its machine's cores, and our transformer beside sentence-transformers.

    python -m benchmarks.gpu --data DIR --device cuda

Every call has 100 hits that the timed model has not seen. `--device cpu` runs the GPU's engine on
the processor, which checks this command and says nothing about a GPU.
"""

import functools
import itertools
import statistics
import time
from collections.abc import Callable

import numpy as np

from benchmarks import peers
from benchmarks.speed import seconds_of
from benchmarks.suite import MINILM, parser_for, print_header, print_row
from benchmarks.texts import KINDS, Texts, Work
from rerank import Reranker
from rerank.scorers.devices import resolve_device
from rerank.scorers.light.folder import ModelFolder
from rerank.scorers.light.scorer import LightScorer
from rerank.scorers.light.torch_engine import TorchEngine

_HITS = 100


def on_torch(device: str) -> Reranker:
    folder = ModelFolder("decatt")
    return Reranker(LightScorer(folder, TorchEngine(folder, resolve_device(device))))


def call_ms(rank: peers.Rank, warm_up: Work, works: list[Work]) -> str:
    rank(warm_up[0], warm_up[1][:_HITS])
    return f"{1000 * statistics.median(seconds_of(rank, work) for work in works):,.1f}"


def pairs_a_second(make: Callable[[], Reranker], texts: Texts, passes: int) -> str:
    def rate(works: list[Work]) -> float:
        reranker = make()
        reranker.rank(*texts.warm_up)
        started = time.perf_counter()
        reranker.rank_many(works)
        return len(works) * _HITS / (time.perf_counter() - started)

    return f"{statistics.median(map(rate, itertools.islice(texts.passes(_HITS), passes))):,.0f}"


def largest_difference(one: Reranker, other: Reranker, works: list[Work]) -> float:
    pairs = [(query, [hit["text"] for hit in hits]) for query, hits in works]
    return max(np.abs(np.subtract(one.relevance(*p), other.relevance(*p))).max() for p in pairs)


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--calls", type=int, default=20, help="up to 20")
    parser.add_argument("--passes", type=int, default=5, help="of 2,000 pairs through rank_many")
    given = parser.parse_args()
    places = functools.partial(on_torch, given.device), functools.partial(Reranker, threads=1)
    transformers = (
        Reranker(MINILM, device=given.device).rank,
        peers.on_sentence_transformers(MINILM, given.device),
    )
    light = ["decatt, ms", "on one core", "rank_many, pairs a second", "on one core"]
    heavy = ["MiniLM-L6, ms", "sentence-transformers"]
    print_header([given.device, *light, *heavy, "largest difference in relevance"])
    for kind in ("sentences", "abstracts"):
        texts = Texts(given.data, KINDS[kind])
        works = next(texts.passes(_HITS))[: given.calls]
        print_row(
            kind,
            *(call_ms(make().rank, texts.warm_up, works) for make in places),
            *(pairs_a_second(make, texts, given.passes) for make in places),
            *(call_ms(rank, texts.warm_up, works) for rank in transformers),
            f"{largest_difference(*(make() for make in places), works):.0e}",
        )


if __name__ == "__main__":
    main()
