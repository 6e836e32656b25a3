"""Time whole `Reranker.rank` calls beside peers, in turns, in one process, on the same hits.

    python -m benchmarks.speed --data DIR

Our word cache is warmed on 1,000 other texts, no timed text has been seen before, and the cache
is emptied and warmed again after every 2,000. Slow contenders sit out rounds, to stay within
--seconds a cell. A ratio is a contender's time over decatt's: the median over the rounds that
both ran, with † where those were fewer than three.
"""

import itertools
import json
import os
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from benchmarks import peers
from benchmarks.suite import MINILM, TINYBERT, parser_for, print_header, print_row
from benchmarks.texts import KINDS, Texts, Work
from rerank import Ranking, Reranker
from rerank.indexer.vectors import cosines
from rerank.limits import usable_cores
from rerank.scorers.light.folder import ModelFolder
from rerank.scorers.light.onnx_engine import OnnxEngine
from rerank.scorers.light.scorer import LightScorer
from rerank.scorers.loading import load_scorer
from rerank.vectors.cached_encoder import quantised
from rerank.vectors.encoder_files import ENGLISH, find_encoder
from rerank.vectors.sentence_encoder import SentenceEncoder

_ROUNDS = {10: 200, 100: 100, 1000: 10}
_LEAST_ROUNDS = 3  # of every contender, on up to 100 hits
_COLUMNS = (
    "decatt, ONNX Runtime", "abcnn3", "with vectors", "TinyBERT-L2, int8 ONNX",
    "the same, sorted", "TinyBERT-L2", "MiniLM-L6", "cascade",
)  # fmt: skip

Times = dict[int, float]  # seconds, by round


def on_onnx_runtime(model: str, threads: int) -> Reranker:
    folder = ModelFolder(model)
    return Reranker(LightScorer(folder, OnnxEngine(folder, threads)))


class WithVectors(Reranker):
    """Does what an index with vectors does for given hits. Their stored vectors are random."""

    def __init__(self, encoder: SentenceEncoder, threads: int) -> None:
        super().__init__(threads=threads)
        self._encoder, self._stored = (
            encoder,
            quantised(np.random.default_rng(0).random((1000, 384))),
        )

    def rank(self, query: str, hits: list) -> Ranking:
        question = quantised(self._encoder.encode([query], questions=True))[0]
        similarities = cosines(question, self._stored[: len(hits)]).tolist()
        return super().rank(query, hits, similarities=similarities)


def seconds_of(rank: peers.Rank, work: Work) -> float:
    started = time.perf_counter()
    rank(*work)
    return time.perf_counter() - started


def time_cell(
    texts: Texts,
    size: int,
    ours: dict[str, Callable[[], Reranker]],
    others: dict[str, peers.Rank],
    budget: float,
) -> dict[str, Times]:
    times: dict[str, Times] = defaultdict(dict)
    rounds = _ROUNDS.get(size, 10)
    numbers = itertools.count()
    for works in texts.passes(size):
        contenders: dict[str, peers.Rank] = {name: make().rank for name, make in ours.items()}
        for rank in contenders.values():
            rank(*texts.warm_up)
        for work in works:
            if (number := next(numbers)) == rounds:
                return times
            everyone_runs = size <= 100 and number < _LEAST_ROUNDS
            for name, rank in (contenders | others).items():
                within_budget = sum(times[name].values()) <= budget * number / rounds
                if name == "decatt" or everyone_runs or within_budget:
                    times[name][number] = seconds_of(rank, work)
    raise AssertionError("the passes never end")


def ratio(times: dict[str, Times], name: str, base: str = "decatt") -> str:
    rounds = times.get(name, {}).keys() & times.get(base, {}).keys()
    if not rounds:
        return ""
    value = np.median([times[name][number] / times[base][number] for number in rounds])
    return f"{value:,.{int(value < 20)}f}×{'†' * (len(rounds) < _LEAST_ROUNDS)}"


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--hits", type=int, nargs="+", default=[10, 100, 1000])
    parser.add_argument("--kinds", nargs="+", default=list(KINDS), choices=KINDS)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, usable_cores()])
    parser.add_argument("--seconds", type=float, default=3, help="for each contender in a cell")
    parser.add_argument("--minilm-up-to", type=int, default=1000, metavar="HITS")
    parser.add_argument("--save", type=Path, help="a JSON file for every median, in milliseconds")
    arguments = parser.parse_args()
    os.environ["TOKENIZERS_PARALLELISM"] = "false"

    graph, refiner = peers.int8_graph(TINYBERT), load_scorer(MINILM, refines=True)
    tinybert, minilm = map(peers.on_sentence_transformers, (TINYBERT, MINILM))
    encoder = SentenceEncoder(find_encoder(ENGLISH))
    every = {kind: Texts(arguments.data, KINDS[kind]) for kind in arguments.kinds}
    medians = {}
    print_header(["texts", "hits", "threads", "p50 ms", "p99 ms", *_COLUMNS, "MiniLM-L6 / cascade"])
    for kind, size, threads in itertools.product(every, arguments.hits, arguments.threads):
        torch.set_num_threads(threads)
        ours: dict[str, Callable[[], Reranker]] = {
            "decatt": lambda n=threads: Reranker("decatt", threads=n),
            "decatt, ONNX Runtime": lambda n=threads: on_onnx_runtime("decatt", n),
            "abcnn3": lambda n=threads: Reranker("abcnn3", threads=n),
        }
        if kind != "Chinese":
            ours["with vectors"] = lambda n=threads: WithVectors(encoder, n)
        others = {
            "TinyBERT-L2, int8 ONNX": peers.on_onnx_runtime(TINYBERT, graph, threads),
            "the same, sorted": peers.on_onnx_runtime(TINYBERT, graph, threads, by_length=True),
            "TinyBERT-L2": tinybert,
        }
        if size <= arguments.minilm_up_to:
            others["MiniLM-L6"] = minilm
        if size == 100 and kind != "Chinese":
            others["cascade"] = Reranker(threads=threads, refine=refiner).rank
        query, hits = every[kind].warm_up
        for rank in others.values():
            rank(query, hits[:2])
        times = time_cell(every[kind], size, ours, others, arguments.seconds)
        own = [1000 * seconds for seconds in times["decatt"].values()]
        p50, p99 = (f"{value:,.1f}" for value in np.percentile(own, [50, 99]))
        ratios = [*(ratio(times, name) for name in _COLUMNS), ratio(times, "MiniLM-L6", "cascade")]
        print_row(kind, f"{size:,}", threads, p50, p99 if len(own) >= 100 else "", *ratios)
        for name, seconds in times.items():
            median = 1000 * float(np.median(list(seconds.values())))
            medians[f"{kind}/{size}/{threads}/{name}"] = round(median, 2)
        if arguments.save:
            arguments.save.write_text(json.dumps(medians, indent=2) + "\n")


if __name__ == "__main__":
    main()
