"""Time whole `Reranker.rank` calls beside peers, in turns, in one process, on the same hits.

    python -m benchmarks.speed --data DIR

Our word cache is warmed on 1,000 other texts, no timed text has been seen before, and the cache
is emptied and warmed again after every 2,000. Slow contenders sit out rounds, to stay within
--seconds a cell; each ratio is the median over the rounds that both ran.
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
from benchmarks.suite import (
    MINILM,
    TINYBERT,
    parser_for,
    print_header,
    print_row,
)
from benchmarks.texts import KINDS, Texts, Work
from rerank import Reranker
from rerank.scorers.folder import ModelFolder
from rerank.scorers.light import LightScorer
from rerank.scorers.onnx_engine import OnnxEngine
from rerank.scorers.transformer import TransformerScorer

_ROUNDS = {10: 200, 100: 100, 1000: 10}


def on_onnx_runtime(model: str, threads: int) -> Reranker:
    folder = ModelFolder(model)
    return Reranker(LightScorer(folder, OnnxEngine(folder, threads)))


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
) -> dict[str, dict[int, float]]:
    """Return each contender's seconds, by round."""
    times: dict[str, dict[int, float]] = defaultdict(dict)
    rounds = _ROUNDS.get(size, 10)
    numbers = itertools.count()
    for works in texts.passes(size):
        contenders: dict[str, peers.Rank] = {name: make().rank for name, make in ours.items()}
        for rank in contenders.values():
            rank(*texts.warm_up)
        for work in works:
            if (number := next(numbers)) == rounds:
                return times
            for name, rank in (contenders | others).items():
                if name == "decatt" or sum(times[name].values()) <= budget * number / rounds:
                    times[name][number] = seconds_of(rank, work)
    raise AssertionError("the passes never end")


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--hits", type=int, nargs="+", default=[10, 100, 1000])
    parser.add_argument("--kinds", nargs="+", default=list(KINDS), choices=KINDS)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, os.cpu_count()])
    parser.add_argument("--seconds", type=float, default=3, help="for each contender in a cell")
    parser.add_argument("--minilm-up-to", type=int, default=1000, metavar="HITS")
    parser.add_argument("--device", help="also time decatt on this GPU, such as cuda")
    parser.add_argument("--save", type=Path, help="a JSON file for every median, in milliseconds")
    arguments = parser.parse_args()
    os.environ["TOKENIZERS_PARALLELISM"] = "false"

    graph, refiner = peers.int8_graph(TINYBERT), TransformerScorer(MINILM)
    tinybert, minilm = map(peers.on_sentence_transformers, (TINYBERT, MINILM))
    every = {kind: Texts(arguments.data, KINDS[kind]) for kind in arguments.kinds}
    medians = {}
    print_header(["texts", "hits", "threads", "model", "rounds", "p50 ms", "p99 ms", "× decatt"])
    for threads, kind, size in itertools.product(arguments.threads, every, arguments.hits):
        torch.set_num_threads(threads)
        ours: dict[str, Callable[[], Reranker]] = {
            "decatt": lambda n=threads: Reranker("decatt", threads=n),
            "decatt, ONNX Runtime": lambda n=threads: on_onnx_runtime("decatt", n),
            "abcnn3": lambda n=threads: Reranker("abcnn3", threads=n),
        }
        if arguments.device:
            ours[f"decatt, {arguments.device}"] = lambda: Reranker(device=arguments.device)
        others = {
            "TinyBERT-L2, int8 ONNX": peers.on_onnx_runtime(TINYBERT, graph, threads),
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
        for name, own in times.items():
            p50, p99 = 1000 * np.percentile(list(own.values()), [50, 99])
            ratio = np.median([seconds / times["decatt"][n] for n, seconds in own.items()])
            tail = f"{p99:,.1f}" if len(own) >= 100 else ""
            print_row(kind, size, threads, name, len(own), f"{p50:,.1f}", tail, f"{ratio:,.1f}")
            medians[f"{kind}/{size}/{threads}/{name}"] = round(float(p50), 2)
    if arguments.save:
        arguments.save.write_text(json.dumps(medians, indent=2) + "\n")


if __name__ == "__main__":
    main()
