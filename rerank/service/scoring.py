"""The threads that score. No request waits for them past its deadline."""

import contextlib
import contextvars
import os
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

from rerank.scorers.base import OutOfTimeError, check_deadline
from rerank.service.trace import current_trace

T = TypeVar("T")

# Two, so that one long request cannot hold up all the others. More would only contend for the GIL.
THREADS = 2
# Under overload, the threads would otherwise all go to requests with no time left to use them.
_SHARE_OF_TIME_TO_QUEUE = 0.5
_NICENESS = 5  # a third of an ordinary thread's share of a busy core


class ScoringPool:
    def __init__(self, threads: int = THREADS) -> None:
        self._pool = ThreadPoolExecutor(threads, "rerank-scoring", yield_to_the_event_loop)
        # Requests wait here and not in the pool, where those that gave up would pile up.
        self._free = threading.Semaphore(threads)

    def run(self, work: Callable[[], T], deadline: float | None, stage: str = "rerank") -> T:
        """Return what `work` does, or raise OutOfTimeError by the deadline even if it runs on."""
        assert deadline is not None, "every request to the service has a timeout"
        trace = current_trace.get()
        with trace.stage("queue"):
            seconds = max(0.0, deadline - time.perf_counter()) * _SHARE_OF_TIME_TO_QUEUE
            if not self._free.acquire(timeout=seconds):
                raise OutOfTimeError

        def if_still_wanted() -> T:
            check_deadline(deadline)
            return work()

        with trace.stage(stage):
            future = self._pool.submit(contextvars.copy_context().run, if_still_wanted)
            future.add_done_callback(lambda _: self._free.release())
            if not wait([future], deadline - time.perf_counter()).done:
                raise OutOfTimeError
            return future.result()


def yield_to_the_event_loop() -> None:
    """Every request waits for the loop, which scoring would starve when the cores are full."""
    if sys.platform == "linux":  # elsewhere a priority is the whole process's
        with contextlib.suppress(OSError):
            os.nice(_NICENESS)
