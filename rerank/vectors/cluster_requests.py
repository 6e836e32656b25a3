"""Requests to a cluster from code that serves both the service's event loop and plain threads."""

import contextlib
import functools
from collections.abc import Callable, Coroutine, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeVar
from urllib.parse import quote

from elasticsearch import ApiError, Elasticsearch

from rerank.indexer.elastic import faults

T = TypeVar("T")

_JSON = {"accept": "application/json", "content-type": "application/json"}


class Search(NamedTuple):
    parameters: dict[str, str]
    body: dict[str, Any]


class Searches(Protocol):
    """A way to the cluster, with somebody's credentials."""

    async def send(self, searches: Mapping[int, Search]) -> Mapping[int, Any]: ...

    async def read(self, target: str) -> dict[str, Any]:
        """Return the reply to a GET, or {} if it is refused."""

    async def compute(self, work: Callable[[], T]) -> T:
        """Run work that would hold up an event loop."""

    def place(self, key: int) -> str:
        """Name what a search is run on."""


@dataclass
class OwnSearches:
    """With our own credentials. It blocks, so run its callers through `finished`."""

    client: Elasticsearch
    name: str

    async def send(self, searches: Mapping[int, Search]) -> dict[int, Any]:
        target = f"/{quote(self.name, safe=',*:')}/_search"
        with faults.explained(self.client, self.name):
            return {key: self._request("POST", target, own.body) for key, own in searches.items()}

    async def read(self, target: str) -> dict[str, Any]:
        with faults.explained(self.client, self.name), contextlib.suppress(ApiError):
            return self._request("GET", target, None)
        return {}

    async def compute(self, work: Callable[[], T]) -> T:
        return work()

    def place(self, key: int) -> str:
        return self.name

    def _request(self, method: str, target: str, body: Any) -> Any:
        send = functools.partial(self.client.perform_request, method, target, headers=_JSON)
        return faults.retried(lambda: faults.complete(send(body=body).body), patient=False)


def finished(work: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine that never waits. That needs no event loop, so it works in a notebook's."""
    try:
        work.send(None)
    except StopIteration as end:
        return end.value
    raise AssertionError("it waited")
