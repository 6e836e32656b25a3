"""The time to load folders or files into a new embedded index, beside another checkout's.

`indexing truth --scratch FOLDER` leaves a folder of real manuals, as PDF, Word and HTML. Each load
is a new process. Its time counts imports, and its memory leaves out the parsers' processes.
"""

import tempfile
from pathlib import Path

from benchmarks.checkouts import Spent, Worker, checkouts, columns, compared
from benchmarks.command import parser_for, print_header, print_row

_COUNT = """
records = rerank.Searcher(home=home).export()
with open(file, "w") as output:
    print(sum(len(record["text"].split()) for record in records), file=output)
"""


def loaded(checkout: Path, path: Path) -> tuple[Spent, str]:
    """Also say what was stored, so that a reader cannot win by skipping."""
    with tempfile.TemporaryDirectory() as home:
        with Worker(checkout) as worker:
            spent = worker.run("rerank.Searcher(home=home).add(path)", home=home, path=path)
            memory = worker.megabytes()
            worker.run(_COUNT, file=(file := Path(home, "count")))
        return spent, f"{int(file.read_text()):,} words, {memory:.0f} MB"


def main() -> None:
    parser = parser_for(__doc__, "against")
    parser.add_argument("paths", type=Path, nargs="+", metavar="PATH")
    parser.add_argument("--rounds", type=int, default=2)
    given = parser.parse_args()
    every = checkouts(given.against)
    print_header(["path", *columns("s", given.against), *["ours", "theirs"][: len(every)]])
    for path in given.paths:
        rounds = [[loaded(own, path.resolve()) for own in every] for _ in range(given.rounds)]
        times = [[spent for spent, _ in own] for own in rounds]
        print_row(path.name, *compared(times, 1), *(stored for _, stored in rounds[0]))
