"""Knowing when the model is too far behind to take another search."""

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

    def is_full(self) -> bool:
        # Searches that wait for a slow cluster are no load on the model.
        if self._at_model <= THREADS or self._taken < 2 * THREADS:
            return False
        return self._taken >= self._most or self._taken * self._pace > self._seconds

    @contextmanager
    def taken(self) -> Iterator[None]:
        self._taken += 1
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
