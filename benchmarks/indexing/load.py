"""Loading speed and memory beside the bare libraries, and `ask`'s time, by corpus size.

Each load runs in a new process, from the same JSON Lines file until its records are searchable.
The time leaves out imports. The bare loads store and stem the text, and neither check rows nor
update by id. With --es the index is on that server, and otherwise it is embedded.

The peak resident size counts the index files that a merge has mapped, which the system can take
back at any time. The anonymous peak leaves them out.
"""

import os
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.checkouts import Worker
from benchmarks.command import parser_for, print_header, print_row
from benchmarks.passages import questions, write_passages

_QUESTIONS, _WARM_UP = 200, 20
_COLUMNS = ("ours a second", "bare a second", "share of bare", "CPU s, ours / bare", "peak MB")
_SETUP = """
import rerank.indexer.loading, rerank.indexer.readers, rerank.settings
searcher = rerank.Searcher(rerank.settings.Settings(**settings))
"""


def ask_ms(worker: Worker) -> list[str]:
    """Return the median and the 99th percentile."""
    asked = questions(_WARM_UP + _QUESTIONS)
    times = [worker.run("searcher.ask(question)", question=own).seconds for own in asked]
    return [f"{1000 * own:.1f}" for own in np.percentile(times[_WARM_UP:], [50, 99])]


def measured(size: int, settings: dict[str, Any]) -> list[object]:
    write_passages(file := Path(settings["home"], "passages.jsonl"), size)
    with Worker() as worker:
        worker.run("from benchmarks.indexing._bare import loader")
        worker.run("load = loader(**settings)", settings=settings)
        bare = worker.run("clean_up = load(file)", file=file)
        worker.run("clean_up()")
    with Worker() as worker:
        worker.run(_SETUP, settings=settings)
        own = worker.run("searcher.add(file)", file=file)
        memory = round(worker.megabytes()), round(worker.most_anonymous_mb)
        latency = ask_ms(worker)
        worker.run("assert searcher.info()['records'] == size; searcher.delete()", size=size)
    rates = (f"{size / one.seconds:,.0f}" for one in (own, bare))
    cpu = f"{own.cpu_seconds:.1f} / {bare.cpu_seconds:.1f}"
    return [f"{size:,}", *rates, f"{bare.seconds / own.seconds:.0%}", cpu, *memory, *latency]


def main() -> None:
    parser = parser_for(__doc__, "opensearch")
    parser.add_argument("--es", metavar="URL", default="")
    parser.add_argument("--sizes", type=int, nargs="+", default=[100_000, 1_000_000])
    given = parser.parse_args()
    print_header(["passages", *_COLUMNS, "anonymous MB", "ask p50 ms", "ask p99 ms"])
    with tempfile.TemporaryDirectory(prefix="rerank-indexing-") as home:
        settings = {"home": home, "index": f"rerank-benchmark-{os.getpid()}", "es_timeout": 300}
        settings |= {"es": given.es, "opensearch": given.opensearch}
        if given.es:  # or the first load pays for the server's compiler
            measured(min(30_000, *given.sizes), settings)
        for size in given.sizes:
            print_row(*measured(size, settings))
