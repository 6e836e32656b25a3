"""Knowing when the model is too far behind to take another search."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from rerank.service.scoring import THREADS

_SHARE_OF_TIMEOUT = 0.4  # a little under the half after which a search leaves the queue
_WEIGHT_OF_NEWEST = 0.1


class Backlog:
    """A search that is turned away here costs neither the cluster nor us its wider form."""

    def __init__(self, timeout: float, places: int) -> None:
        self._seconds, self._most = timeout * _SHARE_OF_TIMEOUT, places // 2
        self._pace = 0.0  # seconds between one search's end and the next's, at full load
        self._taken = self._at_model = 0
        self._busy_until = 0.0  # if the model had taken each search as it came

    def is_full(self) -> bool:
        # Searches that wait for a slow cluster are no load, unless they come faster than our pace.
        too_fast = self._busy_until - time.perf_counter() > self._seconds / 2
        if self._taken < 2 * THREADS or not (too_fast or self._at_model > THREADS):
            return False
        return self._taken >= self._most or self._taken * self._pace > self._seconds

    @contextmanager
    def taken(self) -> Iterator[None]:
        self._taken += 1
        now = time.perf_counter()
        self._busy_until = min(max(self._busy_until, now) + self._pace, now + self._seconds)
        try:
            yield
        finally:
            self._taken -= 1

    @contextmanager
    def at_model(self) -> Iterator[None]:
        self._at_model += 1
        try:
            yield
        finally:
            self._at_model -= 1

    def scored_in(self, seconds: float) -> None:
        self._pace += (seconds / THREADS - self._pace) * (_WEIGHT_OF_NEWEST if self._pace else 1)
