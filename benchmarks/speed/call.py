"""A call's time after a pause, on unseen hits, beside another checkout's on the same hits.

Each checkout ranks in a process of its own, and they alternate call by call.
"""

import itertools
from contextlib import ExitStack

from benchmarks.checkouts import PAUSE, Worker, checkouts, columns, compared
from benchmarks.command import parser_for, print_header, print_row
from benchmarks.speed._texts import KINDS, Texts
from rerank.limits import usable_cores

_NEW_MODEL = "reranker = rerank.Reranker(model, threads=threads); reranker.rank(*work)"
_CALL = "[hit.score for hit in reranker.rank(*work)[:10]]"  # a caller reads a page of results


def main() -> None:
    parser = parser_for(__doc__, "data", "limit", "model", "against")
    parser.set_defaults(limit=40)
    parser.add_argument("--hits", type=int, nargs="+", default=[100, 10])
    parser.add_argument("--kinds", nargs="+", default=list(KINDS), choices=KINDS)
    parser.add_argument("--threads", type=int, default=usable_cores())
    parser.add_argument("--pause", type=float, default=PAUSE, help="seconds before each call")
    given = parser.parse_args()
    every = {kind: Texts(given.data, kind) for kind in given.kinds}
    print_header(["texts", "hits", *columns("ms", given.against)])
    with ExitStack() as stack:
        workers = [stack.enter_context(Worker(own)) for own in checkouts(given.against)]
        for (kind, texts), size in itertools.product(every.items(), given.hits):
            rounds = []
            for works in texts.passes(size, given.limit):
                for one in workers:
                    one.run(
                        _NEW_MODEL, model=given.model, threads=given.threads, work=texts.warm_up
                    )
                rounds += [[one.run(_CALL, given.pause, work=w) for one in workers] for w in works]
            print_row(kind, size, *compared(rounds, 1000))
