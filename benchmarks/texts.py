"""Hits to time, none of which the timed model has seen before."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.suite import read_set

KINDS = {"sentences": "squad", "abstracts": "scifact", "Chinese": "dbqa"}
_WARM_TEXTS, _TEXTS_PER_PASS = 1000, 2000

Hits = list[dict[str, Any]]
Work = tuple[str, Hits]


class Texts:
    """A set's distinct texts in the order that its questions retrieve them."""

    def __init__(self, data: Path, name: str) -> None:
        first: dict[object, tuple[str, dict[str, Any]]] = {}
        for group in read_set(data, name):
            for hit in group.hits():
                first.setdefault(hit["text"], (group.query, hit))
        self._found = list(first.values())
        self.warm_up = self._work(0, _WARM_TEXTS)

    def passes(self, size: int) -> Iterator[list[Work]]:
        for first in itertools.cycle(range(_WARM_TEXTS, len(self._found) - _TEXTS_PER_PASS, 500)):
            yield [self._work(start, size) for start in range(first, first + _TEXTS_PER_PASS, size)]

    def _work(self, start: int, size: int) -> Work:
        return self._found[start][0], [hit for _, hit in self._found[start : start + size]]
