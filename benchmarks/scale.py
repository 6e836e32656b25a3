"""How one call grows with its input, and what a process that ranks costs.

    python -m benchmarks.scale --data DIR

Sizes and memory are measured in a new process each. Memory needs Linux.
"""

import itertools
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.suite import parser_for, print_header, print_row, read_set
from benchmarks.texts import KINDS, Texts, Work
from rerank import Reranker
from rerank.scorers.light.folder import SHIPPED, ModelFolder
from rerank.scorers.light.onnx_engine import import_onnxruntime

_PASSES = 15
_WIDTH, _DIMENSION = 48, 192
_NEW_WORD = 2 * _WIDTH * (_DIMENSION + 4 * _WIDTH)  # multiply-adds
_RANK_ONLY = """
import json, sys, time
from rerank import Reranker
reranker, seconds = Reranker(sys.argv[1], threads=1), []
for line in sys.stdin:
    work = json.loads(line)
    started = time.perf_counter()
    reranker.rank(*work)
    seconds.append(time.perf_counter() - started)
print(sorted(seconds)[len(seconds) // 2], open("/proc/self/status").read())
"""


def in_new_process(model: str, works: list[Work]) -> tuple[float, int]:
    """Return the median call's milliseconds, and the peak memory in megabytes."""
    lines = "".join(f"{json.dumps(work)}\n" for work in works)
    command = [sys.executable, "-c", _RANK_ONLY, model]
    output = subprocess.run(command, input=lines, text=True, capture_output=True, check=True).stdout
    return 1000 * float(output.split()[0]), int(
        re.findall(r"VmHWM:\s*(\d+)", output)[0]
    ) * 1024 // 10**6


def growth(data: Path) -> None:
    groups = {name: read_set(data, name) for name in KINDS.values()}
    query = groups["squad"][0].query
    sentences = [hit for group in groups["squad"] for hit in group.hits()]
    prose = " ".join(dict.fromkeys(text for group in groups["scifact"] for text in group.texts))
    cases: dict[str, list[Work]] = {
        "1,000 sentences": [(query, sentences[:1000])] * 5,
        "10,000 sentences": [(query, sentences[:10_000])] * 5,
        "a text of 100 kB": [(query, [{"text": prose[:100_000]}])] * 5,
        "a text of 1 MB": [(query, [{"text": prose[:1_000_000]}])] * 5,
    }
    print_header(["work", "model", "median ms", "peak MB"])
    for name, works in cases.items():
        milliseconds, memory = in_new_process(SHIPPED[0], works)
        print_row(name, SHIPPED[0], f"{milliseconds:.0f}", memory)
    mixed = [(group.query, group.hits()) for own in groups.values() for group in own]
    for model in SHIPPED:
        print_row(
            f"{len(mixed):,} calls on all three kinds", model, "", in_new_process(model, mixed)[1]
        )


def timed(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def cold_start() -> None:
    rerank = [sys.executable, "-m", "rerank"]
    commands = {
        "import torch": [sys.executable, "-c", "import torch"],
        "rerank ask": [*rerank, "ask", "how do I get the limescale out?"],
        "rerank --help": [*rerank, "--help"],
    }
    with tempfile.TemporaryDirectory() as home:

        def run(command: list[str]) -> Callable[[], object]:
            settings = os.environ | {"RERANK_HOME": home, "RERANK_CONFIG": os.devnull}
            return lambda: subprocess.run(command, env=settings, capture_output=True, check=True)

        run([*rerank, "index", str(Path(__file__).parents[1] / "examples/faq.jsonl")])()
        rounds = [[timed(run(command)) for command in commands.values()] for _ in range(5)]
    medians = np.median(rounds, axis=0).tolist()
    print_header(["a new process", "seconds", "× import torch"])
    for name, seconds in zip(commands, medians, strict=True):
        print_row(name, f"{seconds:.2f}", f"{seconds / medians[0]:.2f}")


def two_threads(texts: Texts) -> float:
    def seconds(works: list[Work], callers: int) -> float:
        reranker = Reranker(threads=1)
        reranker.rank(*texts.warm_up)
        with ThreadPoolExecutor(callers) as pool:
            return timed(lambda: list(pool.map(lambda work: reranker.rank(*work), works)))

    passes = itertools.islice(texts.passes(100), _PASSES)
    return statistics.median(seconds(works, 1) / seconds(works, 2) for works in passes)


def where_time_goes(texts: Texts) -> list[str]:
    """The processor's speed drifts, so each pass has its own limit, and the medians are given."""
    passes = [_parts_of(texts, works) for works in itertools.islice(texts.passes(100), _PASSES)]
    *milliseconds, over_limit = np.median(passes, 0)
    return [*(f"{own:.2f}" for own in milliseconds), f"{over_limit:.1f}"]


def _parts_of(texts: Texts, works: list[Work]) -> list[float]:
    from rerank.scorers.light.kernel_engine import KernelEngine
    from rerank.scorers.light.scorer import LightScorer

    folder, spent = ModelFolder(SHIPPED[0]), {"words": 0.0, "network": 0.0}

    def counted(part: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            started = time.perf_counter()
            result = function(*arguments)
            spent[part] += time.perf_counter() - started
            if part == "network":
                jobs.extend(arguments[1])
            return result

        return call

    jobs: list[Any] = []
    engine = KernelEngine(folder, 1)
    scorer = LightScorer(folder, engine)
    reranker = Reranker(scorer)
    reranker.rank(*texts.warm_up)
    scorer._job, engine.run = counted("words", scorer._job), counted("network", engine.run)
    known = len(scorer._table)
    whole = timed(lambda: [reranker.rank(*work) for work in works])
    needed = sum(multiply_adds(len(job.query), job.lengths) for job in jobs)
    limit = (needed + _NEW_WORD * (len(scorer._table) - known)) / matrix_speed()
    parts = (*spent.values(), whole - sum(spent.values()), limit)
    return [*(1000 * seconds / len(works) for seconds in parts), whole / limit]


def multiply_adds(m: int, lengths: np.ndarray) -> int:
    """Of `decatt` on a query of m words, with each word's encoding already cached."""
    a_text_word = 10 * 4 * _WIDTH + (m + 2) * _DIMENSION + 3 * _WIDTH**2 + 4 * m * _WIDTH
    a_pair = m * (2 * _WIDTH**2 + 14 * (3 * _WIDTH + 16)) + 4 * _WIDTH * 64
    return int(a_text_word * lengths.sum() + a_pair * len(lengths))


def matrix_speed() -> float:
    """Return one thread's multiply-adds a second on large float32 matrices.

    ONNX Runtime multiplies them: torch and NumPy run some processors at half their speed.
    """
    from onnx import TensorProto, helper, numpy_helper

    square = np.ones((1024, 1024), np.float32)
    given, product = (helper.make_tensor_value_info(n, TensorProto.FLOAT, None) for n in "xy")
    node, weights = (
        helper.make_node("MatMul", ["x", "w"], ["y"]),
        numpy_helper.from_array(square, "w"),
    )
    graph = helper.make_graph([node], "product", [given], [product], [weights])
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 18)])
    onnxruntime = import_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return 1024**3 / min(timed(lambda: session.run(None, {"x": square})) for _ in range(8))


def main() -> None:
    data = parser_for(__doc__).parse_args().data
    cold_start()
    growth(data)
    parts = ["words ms", "network ms", "the rest ms", "limit ms"]
    print_header(["100 hits", *parts, "call / limit", "two threads ×"])
    for kind, name in KINDS.items():
        texts = Texts(data, name)
        print_row(kind, *where_time_goes(texts), f"{two_threads(texts):.2f}")
    print(f"\nMatrix speed: {matrix_speed() / 1e9:.0f} billion multiply-adds a second.")


if __name__ == "__main__":
    main()
