"""The threads that score. All requests share them, and none waits for them past its deadline."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

from rerank.scorers.base import OutOfTimeError
from rerank.service.trace import current_trace

T = TypeVar("T")

# Two, so that one long request cannot hold up all the others. More would only contend for the GIL.
_THREADS = 2
# Under overload, the threads would otherwise all go to requests with no time left to use them.
_SHARE_OF_TIME_TO_QUEUE = 0.5


class ScoringPool:
    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(_THREADS, "rerank-scoring")
        # Requests wait here and not in the pool, where those that gave up would pile up.
        self._free = threading.Semaphore(_THREADS)

    def run(self, work: Callable[[], T], deadline: float | None, stage: str = "rerank") -> T:
        """Return what `work` does, or raise OutOfTimeError by the deadline even if it runs on."""
        assert deadline is not None, "every request to the service has a timeout"
        trace = current_trace.get()
        with trace.stage("queue"):
            seconds = max(0.0, deadline - time.perf_counter()) * _SHARE_OF_TIME_TO_QUEUE
            if not self._free.acquire(timeout=seconds):
                raise OutOfTimeError
        with trace.stage(stage):
            future = self._pool.submit(work)
            future.add_done_callback(lambda _: self._free.release())
            if not wait([future], deadline - time.perf_counter()).done:
                raise OutOfTimeError
            return future.result()
