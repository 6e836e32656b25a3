"""Whole `Reranker.rank` calls beside other re-rankers, in turns, on the same hits.

Every call comes after a pause. Our word cache is warmed on 1,000 other texts, and no timed text has
been seen before. A ratio is a contender's time over decatt's: the median over the rounds that both
ran. Slow contenders sit out all but three rounds, or as many as --seconds allows.

TinyBERT-L2 has 8-bit weights, on ONNX Runtime. The headline is "sorted", its fastest way: small
batches of pairs of like length. MiniLM-L6 runs on sentence-transformers, as it does by default.
"""

import argparse
import functools
import itertools
import os
import random
from collections import defaultdict
from collections.abc import Callable

import numpy as np
import torch

from benchmarks.checkouts import PAUSE
from benchmarks.command import parser_for, print_header, print_row
from benchmarks.sets import MINILM, TINYBERT
from benchmarks.speed import _peers, kernel
from benchmarks.speed._texts import KINDS, Hits, Rank, Texts, seconds_of
from rerank import Ranking, Reranker
from rerank.indexer.vectors import cosines
from rerank.limits import usable_cores
from rerank.scorers.light.folder import ModelFolder
from rerank.scorers.light.onnx_engine import OnnxEngine
from rerank.scorers.light.scorer import LightScorer
from rerank.vectors.cached_encoder import quantised
from rerank.vectors.encoder_files import ENGLISH, find_encoder
from rerank.vectors.sentence_encoder import SentenceEncoder

_ROUNDS, _LEAST_ROUNDS = 30, 3
_PEERS = ("TinyBERT-L2, sorted", "TinyBERT-L2, padded", "MiniLM-L6")
_OUR_OTHERS = ("abcnn3", "without the kernel", "with vectors", "cascade")

Times = dict[int, float]  # seconds, by round


def without_kernel(threads: int) -> Rank:
    folder = ModelFolder("decatt")
    return Reranker(LightScorer(folder, OnnxEngine(folder, threads))).rank


def with_vectors(threads: int) -> Rank:
    """Do what an index with vectors does for given hits. Their stored vectors are random."""
    reranker, encoder = Reranker(threads=threads), SentenceEncoder(find_encoder(ENGLISH))
    stored = quantised(np.random.default_rng(0).random((1000, 384)))

    def rank(query: str, hits: Hits) -> Ranking:
        question = quantised(encoder.encode([query], questions=True))[0]
        return reranker.rank(query, hits, similarities=cosines(question, stored[: len(hits)]))

    return rank


def our_own(threads: int, names: list[str]) -> dict[str, Rank]:
    makers = {
        "decatt": lambda: Reranker(threads=threads).rank,
        "abcnn3": lambda: Reranker("abcnn3", threads=threads).rank,
        "without the kernel": lambda: without_kernel(threads),
        "with vectors": lambda: with_vectors(threads),
        "cascade": lambda: Reranker(threads=threads, refine=MINILM).rank,
    }
    return {name: make() for name, make in makers.items() if name in ("decatt", *names)}


def time_cell(
    texts: Texts,
    size: int,
    make_ours: Callable[[], dict[str, Rank]],
    peers: dict[str, Rank],
    given: argparse.Namespace,
) -> dict[str, Times]:
    times: dict[str, Times] = defaultdict(dict)
    for rank in peers.values():
        rank(texts.warm_up[0], texts.warm_up[1][:10])
    for works in texts.passes(size, given.limit):
        for rank in (ours := make_ours()).values():
            rank(*texts.warm_up)
        for work in works:
            number = len(times["decatt"])
            turns = list((ours | peers).items())
            random.Random(number).shuffle(turns)  # or one would always be first to fetch the hits
            for name, rank in turns:
                has_time = sum(times[name].values()) <= given.seconds * number / given.limit
                if name == "decatt" or number < _LEAST_ROUNDS or has_time:
                    times[name][number] = seconds_of(rank, work, given.pause)
    return times


def ratio(times: Times, ours: Times) -> str:
    value = np.median([seconds / ours[number] for number, seconds in times.items()])
    return f"{value:,.{int(value < 100)}f}×"


def main() -> None:
    parser = parser_for(__doc__, "data", "limit", "cache")
    parser.set_defaults(limit=_ROUNDS)
    parser.add_argument("--hits", type=int, nargs="+", default=[100, 10])
    parser.add_argument("--kinds", nargs="+", default=["sentences", "abstracts"], choices=KINDS)
    parser.add_argument("--threads", type=int, nargs="+", default=[usable_cores()])
    parser.add_argument("--pause", type=float, default=PAUSE, help="seconds before each call")
    parser.add_argument("--seconds", type=float, default=30, help="for each contender in a cell")
    parser.add_argument("--all", action="store_true", help=f"add {', '.join(_OUR_OTHERS)}")
    parser.add_argument("--quick", action="store_true", help="leave out MiniLM-L6")
    given = parser.parse_args()
    names = [*_PEERS[: 2 if given.quick else 3], *_OUR_OTHERS * given.all]
    graph = _peers.int8_graph(TINYBERT, given.cache)
    minilm = [] if given.quick else [_peers.on_sentence_transformers(MINILM)]
    every = {kind: Texts(given.data, kind) for kind in given.kinds}
    tail = 99 if given.limit >= 100 else 90
    print_header(["texts", "hits", "threads", "p50 ms", f"p{tail} ms", *names])
    for kind, size, threads in itertools.product(every, given.hits, given.threads):
        torch.set_num_threads(threads)
        os.environ["TOKENIZERS_PARALLELISM"] = str(threads > 1).lower()
        tinybert = (_peers.on_onnx_runtime(graph, threads, by_length=way) for way in (True, False))
        peers = dict(zip(_PEERS, [*tinybert, *minilm], strict=False))
        times = time_cell(
            every[kind], size, functools.partial(our_own, threads, names), peers, given
        )
        own = (f"{1000 * s:,.1f}" for s in np.percentile([*times["decatt"].values()], [50, tail]))
        print_row(kind, size, threads, *own, *(ratio(times[n], times["decatt"]) for n in names))
    kernel.print_shares(every, given.limit, given.pause)
