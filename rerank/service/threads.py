"""Threads for blocking work, so that the event loop only moves bytes."""

import asyncio
import contextvars
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from rerank.service.replies import RefusalError

T = TypeVar("T")


class RequestThreads:
    def __init__(self, count: int, patience: float | None = None) -> None:
        """Work that has found no free thread after `patience` seconds is refused."""
        self._pool = ThreadPoolExecutor(count, "rerank-request")
        self._patience = patience

    async def run(self, work: Callable[[], T]) -> T:
        queued = self._pool.submit(contextvars.copy_context().run, work)
        result = asyncio.wrap_future(queued)
        try:
            if self._patience is not None:
                await asyncio.wait([result], timeout=self._patience)
                if queued.cancel():  # which fails once the work has begun
                    message = "The service is busy. Try again shortly, or give it more --workers."
                    raise RefusalError(429, message, {"Retry-After": "1"})
            return await result
        finally:
            result.cancel()
