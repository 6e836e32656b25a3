"""Time this checkout's calls against another's, such as an earlier release's, on the same hits.

    python -m benchmarks.paired --data DIR --against CHECKOUT

Each checkout ranks in a process of its own, with its own weights, on one thread, and the two
alternate call by call. CHECKOUT needs its kernel built. The hits are those of benchmarks.speed.
"""

import contextlib
import itertools
import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from benchmarks.suite import parser_for, print_header, print_row
from benchmarks.texts import KINDS, Texts
from rerank.scorers.light.folder import SHIPPED

_PASSES = 4
_WORKER = """
import json, sys, time
from rerank import Reranker
for line in sys.stdin:
    fresh_model, query, hits = json.loads(line)
    if fresh_model:
        reranker = Reranker(fresh_model, threads=1)
    started = time.perf_counter()
    reranker.rank(query, hits)
    print(time.perf_counter() - started, flush=True)
"""


@contextlib.contextmanager
def worker(checkout: Path) -> Iterator[Callable[..., float]]:
    """Yield a function that has the checkout rank, and returns the seconds that it took."""
    environment = os.environ | {"PYTHONPATH": str(checkout.resolve())}
    command, pipe = [sys.executable, "-c", _WORKER], subprocess.PIPE
    with subprocess.Popen(command, 0, None, pipe, pipe, cwd=checkout, env=environment) as process:

        def seconds(*call: object) -> float:
            assert process.stdin and process.stdout
            process.stdin.write(f"{json.dumps(call)}\n".encode())
            return float(process.stdout.readline())

        yield seconds


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--against", type=Path, required=True, metavar="CHECKOUT")
    parser.add_argument("--checkout", type=Path, default=Path(__file__).parents[1])
    parser.add_argument("--hits", type=int, nargs="+", default=[10, 100])
    arguments = parser.parse_args()
    print_header(["texts", "hits", *SHIPPED])
    with worker(arguments.checkout) as ours, worker(arguments.against) as theirs:
        for kind, name in KINDS.items():
            texts = Texts(arguments.data, name)
            for size in arguments.hits:
                cells = []
                for model in SHIPPED:
                    ratios = []
                    for works in itertools.islice(texts.passes(size), _PASSES):
                        for side in (ours, theirs):
                            side(model, *texts.warm_up)
                        ratios += [ours(None, *work) / theirs(None, *work) for work in works[:40]]
                    cells.append(f"{np.median(ratios):.2f}×")
                print_row(kind, size, *cells)


if __name__ == "__main__":
    main()
