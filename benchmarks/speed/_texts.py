"""Hits to time, none of which the timed model has seen before."""

import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from benchmarks.checkouts import PAUSE
from benchmarks.sets import read_set

KINDS = {"sentences": "squad", "abstracts": "scifact", "Chinese": "dbqa"}
_WARM_TEXTS, _TEXTS_PER_PASS = 1000, 2000

Hits = list[dict[str, Any]]
Work = tuple[str, Hits]
Rank = Callable[[str, Hits], Sequence[Any]]


class Texts:
    """A set's distinct texts in the order that its questions retrieve them."""

    def __init__(self, data: Path, kind: str) -> None:
        first: dict[str, tuple[str, dict[str, Any]]] = {}
        for group in read_set(data, KINDS[kind]):
            for hit in group.hits():
                first.setdefault(hit["text"], (group.query, hit))
        self._found = list(first.values())
        self.warm_up = self._work(0, _WARM_TEXTS)

    def passes(self, size: int, calls: int) -> Iterator[list[Work]]:
        """Texts recur between passes, so each needs a new model, which first ranks `warm_up`."""
        for first in itertools.cycle(range(_WARM_TEXTS, len(self._found) - _TEXTS_PER_PASS, 500)):
            starts = range(first, first + _TEXTS_PER_PASS, size)[:calls]
            yield [self._work(start, size) for start in starts]
            if not (calls := calls - len(starts)):
                return

    def _work(self, start: int, size: int) -> Work:
        return self._found[start][0], [hit for _, hit in self._found[start : start + size]]


def seconds_of(rank: Rank, work: Work, pause: float = PAUSE) -> float:
    time.sleep(pause)
    started = time.perf_counter()
    list(rank(*work)[:10])  # a caller reads a page of results
    return time.perf_counter() - started
