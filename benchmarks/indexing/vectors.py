"""What vectors cost: in encoding, on disk, in memory while loading, and in each question.

The passages are those of `indexing load`. The large indexes get random vectors, since real ones
would take hours; questions still go through the real encoder.
"""

import tempfile
from pathlib import Path

from benchmarks.checkouts import Worker
from benchmarks.command import parser_for, print_header, print_row
from benchmarks.indexing.load import ask_ms
from benchmarks.passages import write_passages
from rerank import Searcher

_ENCODED = 2_000
_RANDOM_VECTORS = """
import numpy as np
from rerank.vectors.cached_encoder import CachedEncoder, quantised
random = np.random.default_rng(0)
def random_vectors(self, texts, *_, **options):
    return list(quantised(random.normal(size=(len(texts), self.dimension))))
CachedEncoder.vectors = random_vectors
"""
_LOAD = "searcher = rerank.Searcher(name, home=home); searcher.add(file, vectors=vectors)"


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[100_000, 1_000_000])
    sizes = parser.parse_args().sizes
    with tempfile.TemporaryDirectory(prefix="rerank-vectors-") as home:
        write_passages(file := Path(home, "passages.jsonl"), count := min(_ENCODED, *sizes))
        with Worker() as worker:
            spent = worker.run(_LOAD, name="real", home=home, file=file, vectors=True)
        print(f"The default encoder indexes {count / spent.seconds:.0f} passages a second.")
        print_header(["passages", "vectors", "bytes per record", "anonymous MB", "ask p50 ms"])
        for size in sizes:
            write_passages(file, size)
            for name, vectors in ((f"without-{size}", False), (f"with-{size}", True)):
                with Worker() as worker:
                    worker.run(_RANDOM_VECTORS if vectors else "")
                    worker.run(_LOAD, name=name, home=home, file=file, vectors=vectors)
                    memory, median = round(worker.most_anonymous_mb), ask_ms(worker)[0]
                stored = Searcher(name, home=home).info()["bytes"] // size
                print_row(f"{size:,}", name.partition("-")[0], stored, memory, median)
