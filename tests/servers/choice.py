"""Which search server a run of the tests, or a benchmark, starts."""

import os
from contextlib import contextmanager

from tests.servers import elasticsearch, opensearch

KINDS = ("elasticsearch-9", "opensearch", "elasticsearch-8")


def is_available(kind):
    if kind == "opensearch":
        return opensearch.installed_prefix() is not None
    return elasticsearch.is_available(kind)


def chosen_kind():
    """RERANK_TEST_SERVER, or else the first that is installed. None if there is none."""
    named = os.environ.get("RERANK_TEST_SERVER")
    return next(filter(is_available, [named] if named else KINDS), None)


@contextmanager
def started(kind, heap="512m"):
    if kind == "opensearch":
        with opensearch.cluster(opensearch.installed_prefix(), heap=heap) as (node,):
            yield node
    else:
        with elasticsearch.node_of(kind, heap=heap) as node:
            yield node


if __name__ == "__main__":
    print(*(kind for kind in KINDS if is_available(kind) and kind != chosen_kind()))
