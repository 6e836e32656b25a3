"""Seeing one request through: its body, its trace, and its end if the caller hangs up."""

import asyncio
import threading
from collections.abc import Awaitable, Callable

from fastapi import Request, Response

from rerank.scorers.base import abandoned
from rerank.service.bodies import read_body
from rerank.service.metrics import Metrics
from rerank.service.replies import RefusalError
from rerank.service.trace import Trace, current_trace

Handler = Callable[[Request, bytes], Awaitable[Response]]


def endpoint(handler: Handler, metrics: Metrics) -> Callable[[Request], Awaitable[Response]]:
    """Make a route of a handler, whose name and docstring go into OpenAPI."""

    async def answer(request: Request) -> Response:
        return await attend(handler, request, metrics)

    answer.__name__, answer.__doc__ = handler.__name__, handler.__doc__
    return answer


async def attend(handler: Handler, request: Request, metrics: Metrics) -> Response:
    body, trace, is_over = await read_body(request), Trace(), threading.Event()
    current_trace.set(trace)
    abandoned.set(is_over)

    async def watch(limit: asyncio.Timeout) -> None:
        await request.receive()  # after the body, the only message is that the caller has left
        limit.reschedule(0)

    try:
        async with asyncio.timeout(None) as limit:
            watcher = asyncio.create_task(watch(limit))
            try:
                response = await handler(request, body)
            finally:
                watcher.cancel()
                is_over.set()
    except TimeoutError:
        if not limit.expired():
            raise
        raise RefusalError(499, "The caller hung up.") from None
    response.headers.update(trace.headers())
    metrics.record(trace)
    return response
