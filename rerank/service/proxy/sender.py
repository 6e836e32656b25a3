"""Sending the searches that the plans call for: one by itself, or several in one `_msearch`."""

import asyncio
import json
from collections.abc import Callable, Mapping
from typing import Any, TypeVar
from urllib.parse import quote, urlencode

from rerank.elastic.wire import dump, json_object
from rerank.retrieval.cluster_requests import Search
from rerank.service.proxy.cluster import Caller, Reply

T = TypeVar("T")


class Sender:
    def __init__(self, caller: Caller, path: str) -> None:
        self.caller, self.path = caller, path
        self.first_reply: Reply | None = None

    async def read(self, target: str) -> dict[str, Any]:
        reply = await self.caller.ask("GET", target, b"")
        return (reply.status == 200 and json_object(reply.body)) or {}

    async def compute(self, work: Callable[[], T]) -> T:
        return await asyncio.to_thread(work)

    def place(self, key: int) -> str:
        return self.path

    def refusal(self) -> Reply | None:
        """A 400 or a 500 may be only for what we added, size or fields, so it is not final."""
        reply = self.first_reply
        return reply if reply and reply.status not in (200, 400, 500) else None

    async def send(self, searches: Mapping[int, Search]) -> dict[int, Any]:
        return {
            key: await self._post(search.parameters, dump(search.body))
            for key, search in searches.items()
        }

    async def _post(self, parameters: Mapping[str, str], body: bytes) -> Any:
        target = f"{self.path}?{urlencode(parameters, quote_via=quote)}".removesuffix("?")
        reply = await self.caller.ask("POST", target, body)
        self.first_reply = self.first_reply or reply
        try:
            return json.loads(reply.body) if reply.status == 200 else None
        except (ValueError, RecursionError):
            return None


class MultiSender(Sender):
    def __init__(
        self, caller: Caller, path: str, parameters: Mapping[str, str], headers: list[bytes]
    ) -> None:
        """`headers` has the line that stands before each search."""
        super().__init__(caller, path)
        self._parameters, self._headers = parameters, headers

    def place(self, key: int) -> str:
        return f"{self.path} {self._headers[key]!r}"

    async def send_lines(self, bodies: Mapping[int, bytes]) -> dict[int, Any]:
        """Return each search's response, errors too, or nothing if the whole request failed."""
        if not bodies:
            return {}
        lines = b"".join(b"%s\n%s\n" % (self._headers[key], bodies[key]) for key in bodies)
        reply = await self._post(self._parameters, lines)
        responses = reply.get("responses") if isinstance(reply, dict) else None
        if isinstance(responses, list) and len(responses) == len(bodies):
            return dict(zip(bodies, responses, strict=True))
        return {}

    async def send(self, searches: Mapping[int, Search]) -> dict[int, Any]:
        return await self.send_lines({key: dump(search.body) for key, search in searches.items()})
