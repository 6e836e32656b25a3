"""What `adapt` gains from a corpus alone, measured on that corpus's labelled questions.

python -m benchmarks.adaptation --data DIR
"""

import tempfile
import time
from pathlib import Path

from benchmarks.suite import figure, parser_for, print_header, print_row, read_set
from rerank import Reranker, Searcher, adapt


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--sets", nargs="+", default=["stackfaq", "scifact", "cranfield"])
    parser.add_argument("--minutes", type=float, default=5)
    arguments = parser.parse_args()
    print_header(["set", "seconds", "queries", "agreement", "kept", "nDCG@10 before", "after"])
    for name in arguments.sets:
        with tempfile.TemporaryDirectory() as scratch:
            searcher, out = Searcher(name, es="", home=scratch), Path(scratch, "adapted")
            searcher.add(arguments.data / name)
            started = time.monotonic()
            result = adapt(searcher, out, minutes=arguments.minutes, cache=scratch)
            seconds = round(time.monotonic() - started)
            groups = read_set(arguments.data, name)
            before = figure(name, groups, Reranker())
            after = figure(name, groups, Reranker(out)) if result.kept else before
        agreement = f"{result.before:.3f} to {result.after:.3f}"
        print_row(name, seconds, result.training_queries, agreement, result.kept, before, after)


if __name__ == "__main__":
    main()
