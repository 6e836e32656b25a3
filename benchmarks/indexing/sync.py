"""The time to sync a folder of Markdown files that have not changed, beside its first load.

Each run is a new process, and its time counts imports. A file has five sections of 60 words.
"""

import tempfile
import uuid
from pathlib import Path

from benchmarks.checkouts import Worker
from benchmarks.command import parser_for, print_header, print_row
from benchmarks.passages import WORDS_PER_PASSAGE, texts
from rerank import Searcher

_SECTIONS = 5
_LOAD = "assert rerank.Searcher(**place).add(folder, prune=True).unchanged == unchanged"


def write_files(folder: Path, count: int) -> None:
    every = texts(count * _SECTIONS, WORDS_PER_PASSAGE, seed=0)
    for number in range(count):
        path = folder / str(number // 100) / f"{number}.md"
        path.parent.mkdir(parents=True, exist_ok=True)
        sections = (f"## Part {part}\n\nThis is the {next(every)}.\n" for part in range(_SECTIONS))
        path.write_text("\n".join([f"# Page {number}\n", *sections]))


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[3_000, 30_000])
    parser.add_argument("--es", metavar="URL", default="", help="in place of the embedded index")
    given = parser.parse_args()
    print_header(["files", "first load s", "sync s", "share", "in CPU time", "load MB", "sync MB"])
    for count in given.sizes:
        with tempfile.TemporaryDirectory() as home:
            write_files(folder := Path(home, "docs"), count)
            place = {"index": f"sync-{uuid.uuid4().hex}", "es": given.es, "home": home}
            spent, memory = [], []
            for unchanged in (0, count * _SECTIONS):
                with Worker() as worker:
                    spent.append(worker.run(_LOAD, place=place, folder=folder, unchanged=unchanged))
                    memory.append(round(worker.megabytes()))
            Searcher(**place).delete()
        shares = (again / first for first, again in zip(*spent, strict=True))
        print_row(f"{count:,}", *(f"{own.seconds:.1f}" for own in spent), *shares, *memory)
