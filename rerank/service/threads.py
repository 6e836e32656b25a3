"""A thread for each admitted request, so that the event loop only moves bytes."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor

from fastapi import Request, Response

from rerank.service.bodies import read_body
from rerank.service.metrics import Metrics
from rerank.service.trace import Trace, current_trace

Handler = Callable[[Request, bytes], Response]


class RequestThreads:
    def __init__(self, most: int, metrics: Metrics) -> None:
        self._pool = ThreadPoolExecutor(most, "rerank-request")
        self._metrics = metrics

    def endpoint(self, handler: Handler) -> Callable[[Request], Awaitable[Response]]:
        """Make a route of a blocking handler, whose name and docstring go into OpenAPI."""

        async def answer(request: Request) -> Response:
            body = await read_body(request)
            loop = asyncio.get_running_loop()
            return await loop.run_in_executor(self._pool, self._traced, handler, request, body)

        answer.__name__, answer.__doc__ = handler.__name__, handler.__doc__
        return answer

    def _traced(self, handler: Handler, request: Request, body: bytes) -> Response:
        trace = Trace()
        current_trace.set(trace)
        response = handler(request, body)
        response.headers.update(trace.headers())
        self._metrics.outcomes.labels(trace.skipped or "reranked").inc()
        for stage, seconds in trace.seconds.items():
            self._metrics.stage_seconds.labels(stage).observe(seconds)
        return response
