"""Sending the searches that the plans call for: one by itself, or several in one `_msearch`."""

import asyncio
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, urlencode

from rerank.proxy.fetching import sound_results
from rerank.proxy.planning import Plan
from rerank.proxy.wire import Search, dump
from rerank.service.gateway.batch import Batch
from rerank.service.gateway.cluster import Caller, Reply
from rerank.service.routing import Route
from rerank.vectors.source import Hit


class Sender:
    def __init__(self, caller: Caller, route: Route) -> None:
        self.caller, self.path = caller, route.path.removesuffix("/template")
        self.first_reply: Reply | None = None

    async def read(self, target: str) -> dict[str, Any]:
        return await self.caller.recall(target)

    def place(self, key: int) -> str:
        return self.path

    def refusal(self) -> Reply | None:
        """A 400 or a 500 may be only for what we added, size or fields, so it is not final."""
        reply = self.first_reply
        return reply if reply and reply.status not in (200, 400, 500) else None

    async def send(self, searches: Mapping[int, Search]) -> dict[int, Any]:
        return {
            key: await self._post(self.path, search.parameters, dump(search.body))
            for key, search in searches.items()
        }

    async def _post(self, path: str, parameters: Mapping[str, str], body: bytes) -> Any:
        target = f"{path}?{urlencode(parameters, quote_via=quote)}".removesuffix("?")
        reply = await self.caller.ask("POST", target, body)
        self.first_reply = self.first_reply or reply
        return reply.json()


class MultiSender(Sender):
    def __init__(self, caller: Caller, batch: Batch, parameters: Mapping[str, str]) -> None:
        super().__init__(caller, batch.route)
        self._batch, self._parameters = batch, parameters

    def place(self, key: int) -> str:
        return f"{self.path} {self._batch.searches[key].header!r}"

    async def as_written(self, keys: Iterable[int]) -> dict[int, Any]:
        bodies = {key: self._batch.searches[key].raw for key in keys}
        return await self._send_lines(self._batch.route.path, bodies)

    async def send(self, searches: Mapping[int, Search]) -> dict[int, Any]:
        bodies = {key: dump(search.body) for key, search in searches.items()}
        return await self._send_lines(self.path, bodies)

    async def _send_lines(self, path: str, bodies: Mapping[int, bytes]) -> dict[int, Any]:
        """Return each search's response, errors too, or nothing if the whole request failed."""
        if not bodies:
            return {}
        asked = self._batch.searches
        lines = b"".join(b"%s\n%s\n" % (asked[key].header, bodies[key]) for key in bodies)
        responses = (await self._post(path, self._parameters, lines) or {}).get("responses")
        if isinstance(responses, list) and len(responses) == len(bodies):
            return dict(zip(bodies, responses, strict=True))
        return {}


@dataclass
class ClusterFromThread:
    """The place that one search ran on, for a source of vectors on a worker thread."""

    sender: Sender
    key: int
    plan: Plan
    loop: asyncio.AbstractEventLoop

    def search(self, body: dict[str, Any]) -> list[Hit] | None:
        sent = sound_results(self.sender, {self.key: self.plan.in_the_same_place(body)})
        result = asyncio.run_coroutine_threadsafe(sent, self.loop).result().get(self.key)
        return result["hits"]["hits"] if result else None

    def read(self, target: str) -> dict[str, Any]:
        return asyncio.run_coroutine_threadsafe(self.sender.read(target), self.loop).result()
