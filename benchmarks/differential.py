"""Generated searches, sent directly and through the proxy, on each server that is installed.

    python -m benchmarks.differential [--searches 2000] [--seed 1] [--es URL [--opensearch]]

Exits with 1 if anything but the order and the scores differs, or if the model read a text that the
query could not match. The tests run a small sample of the same.
"""

import argparse
import logging
import sys

from tests.servers import choice
from tests.service.differential import differences


def _differs(url: str, kind: str, count: int, seed: int) -> bool:
    found, outcomes = differences(url, kind, count, seed)
    for case, fault in found[:10]:
        print(case, fault[:3_000], sep="\n", end="\n\n")
    print(f"{kind}: {len(found)} of {count:,} searches differ. Pages: {dict(outcomes)}", flush=True)
    return bool(found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--searches", type=int, default=2_000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--es", help="a server to use; by default the tests' ones are started")
    parser.add_argument("--opensearch", action="store_true")
    given = parser.parse_args()
    logging.disable(logging.WARNING)  # the outcomes count the fallbacks
    if given.es:
        kind = "opensearch" if given.opensearch else "elasticsearch"
        sys.exit(_differs(given.es, kind, given.searches, given.seed))
    failed = []
    for kind in filter(choice.is_available, choice.KINDS):
        with choice.started(kind) as node:
            failed.append(_differs(node.url, kind, given.searches, given.seed))
    sys.exit(any(failed) if failed else "No server is installed. Run tests/run, or give --es.")


if __name__ == "__main__":
    main()
