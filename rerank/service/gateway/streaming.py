"""Passing requests on unread. A reply of any size takes little memory, as does a write."""

import asyncio
from collections.abc import AsyncIterator

import aiohttp
from fastapi import Request, Response
from starlette.types import Receive, Scope, Send

from rerank.service.config import BODY_SECONDS, UPLOAD_SECONDS
from rerank.service.gateway.cluster import NEVER_CONNECTED, Caller, Cluster, Reply
from rerank.service.replies import RefusalError
from rerank.service.request_scope import while_the_caller_waits
from rerank.service.routing import is_client
from rerank.service.trace import current_trace

_BODY_HEADERS = ("content-length", "content-encoding")
_HELD_BYTES = 2**20  # a shorter reply that breaks off can still be answered with an error


async def forward(caller: Caller, method: str, target: str, body: bytes) -> Response:
    """Send a read in the caller's own formats."""
    cluster, start = caller.cluster, bytearray()
    # A scroll moves on with each request, so a repeat could skip a page.
    repeatable = method != "DELETE" and not target.startswith("/_search/scroll")
    with current_trace.get().stage("search"):
        async with cluster.within(cluster.timeout):
            response = await cluster.open(method, target, caller.headers, body, repeatable)
            try:
                while chunk := await response.content.readany():
                    start += chunk
                    if len(start) > _HELD_BYTES:
                        return _LongReply(cluster, response, bytes(start))
            except BaseException:
                response.close()
                raise
    response.release()
    return Reply(response.status, cluster.reply_headers(response), bytes(start)).response()


class _LongReply(Response):
    def __init__(self, cluster: Cluster, rest: aiohttp.ClientResponse, start: bytes) -> None:
        super().__init__(start, rest.status)
        self.raw_headers = cluster.reply_headers(rest)
        self._cluster, self._rest = cluster, rest

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        head, chunk = {"status": self.status_code, "headers": self.raw_headers}, self.body
        async with self._rest, while_the_caller_waits(receive):
            await send({"type": "http.response.start", **head})
            while chunk:
                try:
                    async with asyncio.timeout(BODY_SECONDS):
                        await send({"type": "http.response.body", "body": chunk, "more_body": True})
                except TimeoutError:
                    raise RefusalError(408, "The caller stopped reading.") from None
                async with self._cluster.within(self._cluster.timeout):
                    chunk = await self._rest.content.readany()
        await send({"type": "http.response.body"})


class _Upload:
    """The caller's body. A node that refuses the connection leaves it unread, for the next."""

    def __init__(self, request: Request, limit: asyncio.Timeout, idle_seconds: float) -> None:
        self._request, self._limit, self._idle_seconds = request, limit, idle_seconds
        self._last_moment = asyncio.get_running_loop().time() + UPLOAD_SECONDS

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for chunk in self._request.stream():
            self.progressed()
            yield chunk

    def progressed(self) -> None:
        now = min(asyncio.get_running_loop().time(), self._last_moment)
        self._limit.reschedule(now + self._idle_seconds)


async def stream_through(caller: Caller, target: str, request: Request, send: Send) -> None:
    """Pass on a request that may write. It is never sent twice."""
    cluster, given = caller.cluster, request.headers
    headers = caller.headers | {name: given[name] for name in _BODY_HEADERS if name in given}
    has_body = "transfer-encoding" in given or int(given.get("content-length", 0))
    try:
        async with asyncio.timeout(cluster.timeout) as limit:
            upload = _Upload(request, limit, cluster.timeout)
            body = upload if has_body else b""
            async with await cluster.open(request.method, target, headers, body, False) as response:
                start = {"status": response.status, "headers": cluster.reply_headers(response)}
                await send({"type": "http.response.start", **start})
                async for chunk in response.content.iter_any():
                    upload.progressed()
                    await send({"type": "http.response.body", "body": chunk, "more_body": True})
            await send({"type": "http.response.body"})
    except NEVER_CONNECTED as error:
        raise cluster.refusal(error) from error
    except (aiohttp.ClientError, TimeoutError) as error:
        refusal = cluster.refusal(error)
        raise RefusalError(
            500 if is_client(given) else refusal.status,  # clients repeat a 502 or a 504 unasked
            f"The request may or may not have been carried out: check before you send it again. "
            f"{refusal}",
        ) from refusal
