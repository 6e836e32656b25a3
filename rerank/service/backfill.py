"""Encoding in the background what a request had no time for, so that the next one finds it."""

import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from rerank.service.logs import log
from rerank.service.scoring import yield_to_the_event_loop
from rerank.vectors.cached_encoder import CachedEncoder

_MOST_WAITING = 64  # requests. Under a lasting overload the others are dropped


class Backfill:
    def __init__(self) -> None:
        self._places = threading.Semaphore(_MOST_WAITING)
        self._thread = ThreadPoolExecutor(1, "rerank-backfill", yield_to_the_event_loop)
        self._closed = False

    def add(self, encoder: CachedEncoder, texts: Sequence[str]) -> None:
        if not self._closed and self._places.acquire(blocking=False):
            self._thread.submit(self._encode, encoder, texts)

    def close(self) -> None:
        self._closed = True

    def _encode(self, encoder: CachedEncoder, texts: Sequence[str]) -> None:
        try:
            for text in texts:  # one at a time, so on one core
                if not self._closed:
                    encoder.vectors([text], [])
        except Exception:
            log.exception("Encoding in the background failed")
        finally:
            self._places.release()
