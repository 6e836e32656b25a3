"""Where a call's time goes on one thread, and how near the kernel is to its arithmetic limit.

The kernel finds the words, makes rows for the new ones, and runs the network. "Warm" is the same
call to it once more, when every word has its row, and the processor's caches are warm.

The limit is the network's multiply-adds at the rate of large float32 matrices in the same run.
Most of the kernel's products have 16 bits, of which a register holds twice as many, so the last
column takes twice that rate.
"""

import itertools
import time
import timeit
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from benchmarks.checkouts import PAUSE
from benchmarks.command import parser_for, print_header, print_row
from benchmarks.speed._texts import KINDS, Texts, Work, seconds_of
from rerank import Reranker
from rerank.scorers.light.onnx_engine import import_onnxruntime

_WIDTH, _DIMENSION = 48, 192


def parts_of(texts: Texts, works: list[Work], pause: float) -> list[list[float]]:
    """Return each call's seconds outside the kernel, in it and again, and its multiply-adds."""
    reranker, calls, rows = Reranker(threads=1), [], []
    reranker.rank(*texts.warm_up)
    scorer = reranker.cascade.model.scorer
    score = scorer._engine.score

    def timed(*arguments: Any) -> Any:
        started = time.perf_counter()
        result = score(*arguments)
        calls.append((time.perf_counter() - started, arguments))
        return result

    scorer._engine.score = timed
    for query, hits in works:
        whole, first = seconds_of(reranker.rank, (query, hits), pause), list(calls)
        for _, arguments in first:
            timed(*arguments)
        cold, again = (sum(own for own, _ in part) for part in (first, calls[len(first) :]))
        counts = [len(scorer.tokeniser.words(hit["text"])) for hit in hits]
        lengths = np.minimum(counts, scorer.info.window)
        needed = multiply_adds(len(scorer.query_words(query)), lengths)
        rows.append([whole - cold, cold, again, needed])
        calls.clear()
    return rows


def multiply_adds(m: int, lengths: np.ndarray) -> int:
    """Of `decatt` on a query of m words, with each word's encoding already cached."""
    a_text_word = 10 * 4 * _WIDTH + (m + 2) * _DIMENSION + 3 * _WIDTH**2 + 4 * m * _WIDTH
    a_pair = m * (2 * _WIDTH**2 + 14 * (3 * _WIDTH + 16)) + 4 * _WIDTH * 64
    return int(a_text_word * lengths.sum() + a_pair * len(lengths))


def matrix_speed() -> float:
    """Return one thread's multiply-adds a second on large float32 matrices.

    ONNX Runtime multiplies them: torch and NumPy run some processors at half their speed.
    """
    square = np.ones((1024, 1024), np.float32)
    given, product = (helper.make_tensor_value_info(n, TensorProto.FLOAT, None) for n in "xy")
    node = helper.make_node("MatMul", ["x", "w"], ["y"])
    weights = numpy_helper.from_array(square, "w")
    graph = helper.make_graph([node], "product", [given], [product], [weights])
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 18)])
    onnxruntime = import_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return 1024**3 / min(
        timeit.repeat(lambda: session.run(None, {"x": square}), number=1, repeat=8)
    )


def print_shares(every: dict[str, Texts], calls: int, pause: float) -> None:
    parts = ["Python ms", "kernel ms", "warm kernel ms", "limit ms"]
    print_header(["one thread", "hits", *parts, "limit / warm", "at 16 bits"])
    for (kind, texts), size in itertools.product(every.items(), (100, 10)):
        rows = np.vstack([parts_of(texts, works, pause) for works in texts.passes(size, calls)])
        rows[:, 3] /= matrix_speed()
        share = np.median(rows[:, 3] / rows[:, 2])
        milliseconds = (f"{1000 * own:.2f}" for own in np.median(rows, 0))
        print_row(kind, size, *milliseconds, f"{share:.0%}", f"{share / 2:.0%}")


def main() -> None:
    parser = parser_for(__doc__, "data", "limit")
    parser.add_argument("--pause", type=float, default=PAUSE, help="seconds before each call")
    given = parser.parse_args()
    print_shares({kind: Texts(given.data, kind) for kind in KINDS}, given.limit or 60, given.pause)
