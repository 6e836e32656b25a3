"""The connection to the cluster. It holds no credentials: each request brings its caller's."""

import asyncio
import re
import time
from collections.abc import AsyncIterable, AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from http import HTTPStatus
from typing import Any, NamedTuple

import aiohttp
import elasticsearch
from fastapi import Response
from yarl import URL

from rerank.forking import cached_property
from rerank.indexer.elastic import faults
from rerank.indexer.elastic.client import address, connect, plain_type
from rerank.proxy.wire import parse_reply
from rerank.service.gateway.trust import trust_of
from rerank.service.replies import RefusalError
from rerank.service.trace import current_trace, span_headers
from rerank.settings import Settings

LATE = "The cluster did not answer in time. Check its load, or raise RERANK_ES_TIMEOUT."

# Who is asking, and on whose behalf. To drop a run-as header could widen what a caller sees.
_IDENTITY_HEADERS = (
    "authorization", "es-client-authentication", "es-security-runas-user",
    "es-secondary-authorization", "opendistro_security_impersonate_as",
)  # fmt: skip
_CALLER_HEADERS = (*_IDENTITY_HEADERS, "x-opaque-id", "traceparent", "tracestate")
_FORMAT_HEADERS = ("accept", "accept-encoding", "content-type", "elastic-api-version", "user-agent")
# These are about one connection, or would speak for the service's own origin.
_NOT_PASSED_BACK = re.compile(
    rb"connection|keep-alive|transfer-encoding|trailer|upgrade|proxy-.*|date|server|set-cookie"
    rb"|access-control-.*|.*[^\w-].*"
)
_CONTROL_BYTES = re.compile(rb"[\x00-\x1f\x7f]")
_LONGEST_REPLY_HEADER = 64 * 2**10
_PROBE_SECONDS = 2
_REPLIES_KEPT, _SECONDS_KEPT = 10_000, 30
NEVER_CONNECTED = (
    aiohttp.ClientConnectorError,
    aiohttp.ConnectionTimeoutError,
    aiohttp.ServerFingerprintMismatch,
)

RawHeaders = list[tuple[bytes, bytes]]


class Reply(NamedTuple):
    status: int
    headers: RawHeaders
    body: bytes

    def response(self, body: bytes | None = None) -> Response:
        """Pass it on, as it is or with another body."""
        response = Response(self.body if body is None else body, self.status)
        if body is None and not self.body:  # the length may be that of a HEAD
            response.raw_headers = list(self.headers)
        else:
            response.raw_headers += [pair for pair in self.headers if pair[0] != b"content-length"]
        return response

    def json(self) -> dict[str, Any] | None:
        """Return the content of a successful reply."""
        with suppress(ValueError, RecursionError):
            if self.status == 200 and isinstance(content := parse_reply(self.body), dict):
                return content
        return None


class Cluster:
    def __init__(self, settings: Settings, connections: int) -> None:
        self.client = connect(settings, credentials=False, connections_per_node=connections)
        self.timeout, self.is_opensearch = settings.es_timeout, settings.opensearch
        self.recalled: dict[int, tuple[float, dict[str, Any]]] = {}  # with when each expires
        self._nodes = self.client.transport.node_pool
        self._trust = {node.base_url: trust_of(node.config) for node in self._nodes.all()}

    def client_of(self, headers: Mapping[str, str]) -> elasticsearch.Elasticsearch:
        return self.client.options(headers=_chosen(headers, _CALLER_HEADERS) | span_headers())

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        """Made on first use, as it needs the running loop."""
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),  # the guard limits the requests
            cookie_jar=aiohttp.DummyCookieJar(),  # one caller's session must not serve the next
            timeout=aiohttp.ClientTimeout(sock_connect=self.timeout / len(self._trust)),
            auto_decompress=False,
            skip_auto_headers=("accept-encoding", "content-type"),
            middlewares=(_without_retry,),
            max_field_size=_LONGEST_REPLY_HEADER,
        )

    async def close(self) -> None:
        if "_session" in vars(self):
            await self._session.close()

    async def open(
        self,
        method: str,
        target: str,
        headers: dict[str, str],
        body: bytes | AsyncIterable[bytes],
        repeatable: bool,
    ) -> aiohttp.ClientResponse:
        """Return a reply whose body is yet to be read, from the first node that can be reached."""
        retries = len(self._trust)  # so one more try than nodes: a kept connection may have closed
        while True:
            node = self._nodes.get()
            try:
                response = await self._session.request(
                    method,
                    URL(node.base_url + target, encoded=True),
                    headers=headers | span_headers(),
                    data=body or None,
                    ssl=self._trust[node.base_url],
                    allow_redirects=False,
                )
            except aiohttp.ClientError as error:
                unsent = isinstance(error, NEVER_CONNECTED)
                if unsent or repeatable:  # an upload may have failed at the caller's end
                    self._nodes.mark_dead(node)
                if (retries := retries - 1) < 0 or not (unsent or repeatable):
                    raise
            else:
                self._nodes.mark_live(node)
                return response

    @asynccontextmanager
    async def within(self, seconds: float) -> AsyncIterator[None]:
        """Turn a late or broken exchange into a refusal."""
        try:
            async with asyncio.timeout(seconds):
                yield
        except (aiohttp.ClientError, TimeoutError) as error:
            raise self.refusal(error) from error

    async def probe(self) -> None:
        """Raise unless a node answers. We have no credentials, so a 401 is an answer too."""
        async with self.within(self.timeout if len(self._trust) > 1 else _PROBE_SECONDS):
            (response := await self.open("HEAD", "/", {}, b"", True)).release()
        if response.status >= 500:
            raise RefusalError(502, f"{address(self.client)} answers with {response.status}.")

    def reply_headers(self, response: aiohttp.ClientResponse) -> RawHeaders:
        headers = [
            (name.lower(), _CONTROL_BYTES.sub(b" ", value).strip())
            for name, value in response.raw_headers
            if not _NOT_PASSED_BACK.fullmatch(name.lower())
        ]
        if self.is_opensearch and "x-elastic-product" not in response.headers:
            headers.append((b"x-elastic-product", b"Elasticsearch"))
        return headers

    def refusal(self, error: Exception) -> RefusalError:
        server = address(self.client)
        if isinstance(error, TimeoutError):
            return RefusalError(504, LATE)
        if isinstance(error, aiohttp.ServerFingerprintMismatch):
            return RefusalError(502, faults.insecure(server, "it has another fingerprint"))
        if isinstance(error, aiohttp.ClientSSLError):
            return RefusalError(502, faults.insecure(server, str(error.os_error)))
        if isinstance(error, NEVER_CONNECTED):
            return RefusalError(502, faults.unreachable(server))
        return RefusalError(
            502, f"{server} broke off its reply, or did not answer in HTTP. Check its log and URL."
        )


class Caller:
    """The cluster, as one caller may use it."""

    def __init__(self, cluster: Cluster, headers: Mapping[str, str]) -> None:
        self.cluster = cluster
        self.headers = _chosen(headers, _CALLER_HEADERS + _FORMAT_HEADERS)
        if cluster.is_opensearch:
            for name in self.headers.keys() & {"accept", "content-type"}:
                self.headers[name] = plain_type(self.headers[name])

    async def recall(self, target: str, body: bytes = b"") -> dict[str, Any]:
        """Ask what seldom changes, such as a mapping. It is {} if this caller is refused."""
        key = hash((target, body, *map(self.headers.get, _IDENTITY_HEADERS)))
        kept, now = self.cluster.recalled, time.monotonic()
        if key in kept and now < kept[key][0]:
            return kept[key][1]
        reply = await self.ask("POST" if body else "GET", target, body, is_lines=bool(body))
        if len(kept) >= _REPLIES_KEPT:
            kept.clear()
        content = reply.json() or {}
        if reply.status < HTTPStatus.TOO_MANY_REQUESTS:  # the others are passing faults
            kept[key] = now + _SECONDS_KEPT, content
        return content

    async def ask(self, method: str, target: str, body: bytes, *, is_lines: bool = True) -> Reply:
        """Send JSON of ours, for a reply that we can read.

        :param is_lines: whether it has several lines if the caller's own body had.
        """
        headers = {name: value for name, value in self.headers.items() if name != "accept-encoding"}
        if "json" not in headers.get("content-type", ""):
            # The caller sent no body. Elasticsearch wants a version in both headers or in neither,
            # and ignores an Accept that lists several types, as the JavaScript client's does.
            accepted = headers.get("accept", "")
            versioned = "compatible-with" in accepted and "," not in accepted
            headers["content-type"] = accepted if versioned else "application/json"
        if not is_lines:
            headers["content-type"] = headers["content-type"].replace("x-ndjson", "json")
        cluster = self.cluster
        with current_trace.get().stage("search"):
            async with (
                cluster.within(cluster.timeout),
                await cluster.open(method, target, headers, body, True) as response,
            ):
                content = await response.read()
        return Reply(response.status, cluster.reply_headers(response), content)


async def _without_retry(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """After one of these errors aiohttp would send a PUT or a DELETE again by itself."""
    try:
        return await send(request)
    except NEVER_CONNECTED:
        raise
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        raise aiohttp.ClientConnectionError from error


def _chosen(headers: Mapping[str, str], names: tuple[str, ...]) -> dict[str, str]:
    return {name: value for name in names if (value := headers.get(name)) is not None}
