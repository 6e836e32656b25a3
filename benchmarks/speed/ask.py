"""The time of `ask`: cold, as a new `rerank ask` process, and warm, in Python after a pause.

Each checkout builds its own embedded index, and they alternate question by question.
"""

import tempfile
from contextlib import ExitStack

from benchmarks.checkouts import PAUSE, Worker, checkouts, columns, compared
from benchmarks.command import parser_for, print_header, print_row
from benchmarks.sets import read_set

_COLD_RUNS, _WARM_UP = 7, 20
_LOAD = """
import os, subprocess, sys
os.environ |= {"RERANK_HOME": home, "RERANK_ES": ""}
searcher = rerank.Searcher()
searcher.add(corpus)
command = [sys.executable, "-m", "rerank", "ask"]
"""
_COLD = "subprocess.run([*command, question], stdout=subprocess.DEVNULL, check=True)"
_WARM = "searcher.ask(question).answer"


def main() -> None:
    parser = parser_for(__doc__, "data", "limit", "against")
    parser.set_defaults(limit=60)
    parser.add_argument("--sets", nargs="+", default=["stackfaq", "scifact"])
    given = parser.parse_args()
    print_header(["corpus", "ask", *columns("ms", given.against)])
    for name in given.sets:
        questions = [group.query for group in read_set(given.data, name, _WARM_UP + given.limit)]
        with ExitStack() as stack:
            workers = [stack.enter_context(Worker(own)) for own in checkouts(given.against)]
            for one in workers:
                home = stack.enter_context(tempfile.TemporaryDirectory())
                one.run(_LOAD, home=home, corpus=given.data.resolve() / name)
                for question in questions[:_WARM_UP]:
                    one.run(_WARM, question=question)
            for title, code, count in (("cold", _COLD, _COLD_RUNS), ("warm", _WARM, None)):
                asked = questions[_WARM_UP:][:count]
                rounds = [[one.run(code, PAUSE, question=q) for one in workers] for q in asked]
                print_row(name, title, *compared(rounds, 1000))
