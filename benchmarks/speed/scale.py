"""How a call's time and memory grow with its input. Each row is a new process, on one thread."""

import statistics

from benchmarks.checkouts import Worker
from benchmarks.command import parser_for, print_header, print_row
from benchmarks.sets import read_set
from benchmarks.speed._texts import KINDS


def main() -> None:
    given = parser_for(__doc__, "data", "limit", "model").parse_args()
    sets = {kind: read_set(given.data, name) for kind, name in KINDS.items()}
    query = sets["sentences"][0].query
    sentences = [hit for group in sets["sentences"] for hit in group.hits()]
    prose = " ".join(dict.fromkeys(text for group in sets["abstracts"] for text in group.texts))
    mixed = [(group.query, list(group.hits())) for own in sets.values() for group in own]
    cases = {
        "1,000 sentences": [(query, sentences[:1000])] * 5,
        "10,000 sentences": [(query, sentences[:10_000])] * 5,
        "a text of 100 kB": [(query, [prose[:100_000]])] * 5,
        "a text of 1 MB": [(query, [prose[:1_000_000]])] * 5,
        f"{len(mixed[: given.limit]):,} calls on all three kinds": mixed,
    }
    print_header(["work", "median ms", "peak MB"])
    for title, works in cases.items():
        with Worker() as worker:
            worker.run("reranker = rerank.Reranker(model, threads=1)", model=given.model)
            times = [worker.run("reranker.rank(*work)", work=w)[0] for w in works[: given.limit]]
            print_row(title, f"{1000 * statistics.median(times):.0f}", round(worker.megabytes()))
