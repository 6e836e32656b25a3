"""Seeing one request through: its trace, and its end if the caller hangs up."""

import asyncio
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from fastapi import Request, Response
from starlette.types import Receive

from rerank.scorers.base import abandoned
from rerank.service.bodies import BODY
from rerank.service.metrics import Metrics
from rerank.service.replies import RefusalError
from rerank.service.trace import current_trace

Handler = Callable[[Request, bytes], Awaitable[Response]]


def endpoint(handler: Handler, metrics: Metrics) -> Callable[[Request], Awaitable[Response]]:
    """Make a route of a handler, whose name and docstring go into OpenAPI."""

    async def answer(request: Request) -> Response:
        return await attend(handler, request, metrics)

    answer.__name__, answer.__doc__ = handler.__name__, handler.__doc__
    return answer


async def attend(handler: Handler, request: Request, metrics: Metrics) -> Response:
    trace, is_over = current_trace.get(), threading.Event()
    abandoned.set(is_over)
    try:
        async with while_the_caller_waits(request.receive):
            response = await handler(request, request.scope.pop(BODY))
    finally:
        metrics.record(trace)  # first, as the scoring that is stopped next did not time out
        is_over.set()
    response.headers.update(trace.headers())
    trace.describe_span()
    return response


@asynccontextmanager
async def while_the_caller_waits(receive: Receive) -> AsyncIterator[None]:
    async def watch(limit: asyncio.Timeout) -> None:
        await receive()  # after the body, the only message is that the caller has left
        limit.reschedule(0)

    try:
        async with asyncio.timeout(None) as limit:
            watcher = asyncio.create_task(watch(limit))
            try:
                yield
            finally:
                watcher.cancel()
    except TimeoutError:
        if not limit.expired():
            raise
        raise RefusalError(499, "The caller hung up.") from None
