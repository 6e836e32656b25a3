"""The threads that score, and admission control for them.

The rule: no request waits for a thread for longer than the pool's patience. `run` enforces it, and
`admission` foresees it, so that a search that would be turned away is not widened in vain.
"""

import contextlib
import contextvars
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

from rerank.forking import Lock
from rerank.scorers.base import OutOfTimeError, check_deadline
from rerank.service.trace import current_trace

T = TypeVar("T")

# Two, so that one long request cannot hold up all the others. More would only contend for the GIL.
THREADS = 2
_MOST_BACKLOG = 0.5  # of the patience. The rest is for searches that come back in a bunch
_WEIGHT_OF_NEWEST = 0.1
_NICENESS = 5  # a third of an ordinary thread's share of a busy core


class OverloadedError(OutOfTimeError):
    """No thread came free, or would come free, within the pool's patience."""


class ScoringPool:
    def __init__(self, patience: float) -> None:
        self._patience = patience
        self._pool = ThreadPoolExecutor(THREADS, "rerank-scoring", yield_to_the_event_loop)
        # Requests wait here and not in the pool, where those that gave up would pile up.
        # In turn, since a semaphore lets a newcomer pass one that is slow to wake.
        self._free, self._waiting, self._lock = THREADS, deque[threading.Event](), Lock()
        self._busy_since: dict[int, float] = {}  # by thread
        self._pace = 0.0  # seconds between one search's end and the next's, at full load
        self._admitted, self._busy_until = 0, 0.0

    def is_full(self) -> bool:
        backlog = self._busy_until - time.perf_counter() - (THREADS - 1) * self._pace
        return max(backlog, len(self._waiting) * self._pace) > _MOST_BACKLOG * self._patience

    @contextlib.contextmanager
    def admission(self) -> Iterator[None]:
        """Add a search's usual time to the backlog, and later correct that.

        The backlog drains with the clock, so searches that wait for a slow cluster are no load.
        Only the event loop may call this.
        """
        if self.is_full():
            raise OverloadedError
        pace = self._pace
        self._busy_until = max(self._busy_until, time.perf_counter()) + pace
        self._admitted += 1
        try:
            yield
        finally:
            spent = current_trace.get().seconds.get("rerank", 0) / THREADS
            if spent:
                self._pace += (spent - self._pace) * _WEIGHT_OF_NEWEST
            self._admitted -= 1
            all_done = time.perf_counter() + self._admitted * self._pace  # at the latest
            self._busy_until = min(self._busy_until + spent - pace, all_done)

    def run(
        self,
        work: Callable[[], T],
        deadline: float | None,
        is_brief: bool = False,
        stage: str = "rerank",
        span: str = "",
    ) -> T:
        """Return what `work` does, or raise OutOfTimeError by the deadline even if it runs on.

        Brief work takes a thread's place, but saves the hand-over by staying on the caller's.
        """
        assert deadline is not None, "every request to the service has a timeout"
        trace = current_trace.get()
        with trace.stage("queue"):
            self._take_thread(min(self._patience, max(0.0, deadline - time.perf_counter())))

        def if_still_wanted() -> T:
            self._busy_since[threading.get_ident()] = time.perf_counter()
            try:
                check_deadline(deadline)
                return work()
            finally:
                del self._busy_since[threading.get_ident()]
                self._pass_thread_on()

        with trace.stage(stage, span):
            if is_brief:
                return if_still_wanted()
            future = self._pool.submit(contextvars.copy_context().run, if_still_wanted)
            if not wait([future], deadline - time.perf_counter()).done:
                raise OutOfTimeError
            return future.result()

    def seconds_stuck(self) -> float:
        """How long it is since any thread was free."""
        starts = list(self._busy_since.values())
        return time.perf_counter() - max(starts) if len(starts) == THREADS else 0

    def _take_thread(self, seconds: float) -> None:
        with self._lock:
            if self._free:
                self._free -= 1
                return
            self._waiting.append(turn := threading.Event())
        turn.wait(seconds)
        with self._lock:
            if not turn.is_set():
                self._waiting.remove(turn)
                raise OverloadedError

    def _pass_thread_on(self) -> None:
        with self._lock:
            if self._waiting:
                self._waiting.popleft().set()
            else:
                self._free += 1


def yield_to_the_event_loop() -> None:
    """Every request waits for the loop, which scoring would starve when the cores are full."""
    if sys.platform == "linux":  # elsewhere a priority is the whole process's
        with contextlib.suppress(OSError):
            # From the first thread's, as the one that started this may have given way already.
            usual = os.getpriority(os.PRIO_PROCESS, os.getpid())
            os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), usual + _NICENESS)
