"""The connection to the cluster. It holds no credentials: each request brings its caller's."""

from collections.abc import Mapping
from typing import NamedTuple

import elasticsearch
from elastic_transport import HttpHeaders
from fastapi import Request

from rerank.errors import BackendError
from rerank.indexer.elastic import faults
from rerank.indexer.elastic.client import connect
from rerank.service.replies import RefusalError
from rerank.service.trace import current_trace
from rerank.settings import Settings

# Who is asking, and on whose behalf. To drop a run-as header could widen what a caller sees.
_CALLER_HEADERS = (
    "authorization", "es-client-authentication", "es-security-runas-user",
    "opendistro_security_impersonate_as", "x-opaque-id", "traceparent", "tracestate",
)  # fmt: skip
_FORMAT_HEADERS = ("accept", "content-type", "elastic-api-version")
_REPLY_HEADERS = (
    "content-type", "x-elastic-product", "elastic-api-version", "warning", "www-authenticate",
    "retry-after", "x-opaque-id",
)  # fmt: skip


class Reply(NamedTuple):
    status: int
    headers: dict[str, str]
    body: bytes


class Cluster:
    def __init__(self, settings: Settings, connections: int) -> None:
        self.client = connect(settings, credentials=False, connections_per_node=connections)
        self._timeout = settings.es_timeout

    def client_of(self, request: Request) -> elasticsearch.Elasticsearch:
        return self.client.options(headers=_chosen(request.headers, _CALLER_HEADERS))

    def send(
        self, request: Request, target: str, body: bytes, as_json: bool = False, method: str = ""
    ) -> Reply:
        """Send bytes and return bytes, whatever the status, as the client's own calls cannot."""
        headers = HttpHeaders(_chosen(request.headers, _CALLER_HEADERS + _FORMAT_HEADERS))
        headers.setdefault("accept", "*/*")
        if as_json and "json" not in request.headers.get("content-type", ""):
            # The caller sent no body. Elasticsearch wants a version in both headers or in neither.
            versioned = "compatible-with" in headers["accept"]
            headers["content-type"] = headers["accept"] if versioned else "application/json"
        try:
            with current_trace.get().stage("search"), faults.explained(self.client, ""):
                return self._from_any_node(method or request.method, target, body, headers)
        except BackendError as error:
            raise RefusalError(gateway_status(error), str(error)) from error

    def _from_any_node(self, method: str, target: str, body: bytes, headers: HttpHeaders) -> Reply:
        nodes = self.client.transport.node_pool
        # One more than there are nodes: a kept connection may have closed. A scroll moves on
        # with each request, so a repeat could skip a page.
        retries = 0 if target.startswith("/_search/scroll") else len(nodes.all())
        while True:
            node = nodes.get()
            try:
                meta, data = node.perform_request(
                    method,
                    target,
                    body=body or None,
                    headers=headers,
                    request_timeout=self._timeout,
                )
            except elasticsearch.ConnectionTimeout:
                nodes.mark_dead(node)
                raise
            except elasticsearch.ConnectionError:
                nodes.mark_dead(node)
                if (retries := retries - 1) < 0:
                    raise
            else:
                nodes.mark_live(node)
                return Reply(meta.status, _chosen(meta.headers, _REPLY_HEADERS), data)


def gateway_status(error: BackendError) -> int:
    return 504 if isinstance(error.__cause__, elasticsearch.ConnectionTimeout) else 502


def _chosen(headers: Mapping[str, str], names: tuple[str, ...]) -> dict[str, str]:
    return {name: headers[name] for name in names if name in headers}
