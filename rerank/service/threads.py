"""Threads for blocking work, so that the event loop only moves bytes."""

import asyncio
import contextvars
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from rerank.service.scoring import yield_to_the_event_loop

T = TypeVar("T")


class RequestThreads:
    def __init__(self, count: int) -> None:
        self._pool = ThreadPoolExecutor(count, "rerank-request", yield_to_the_event_loop)

    async def run(self, work: Callable[[], T]) -> T:
        return await asyncio.wrap_future(self._pool.submit(contextvars.copy_context().run, work))
