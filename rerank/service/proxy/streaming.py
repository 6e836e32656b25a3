"""Passing on a request that may write: streamed in both directions, and never sent twice."""

import asyncio
from collections.abc import AsyncIterator

import aiohttp
from fastapi import Request
from starlette.types import Send

from rerank.service.config import UPLOAD_SECONDS
from rerank.service.proxy.cluster import NEVER_CONNECTED, Caller
from rerank.service.replies import RefusalError
from rerank.service.routing import is_client

_BODY_HEADERS = ("content-length", "content-encoding")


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
        ) from error
