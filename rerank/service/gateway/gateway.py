"""Every request that is meant for the cluster: re-ranked, forwarded or refused."""

import functools
import string
from urllib.parse import quote

from fastapi import Request, Response
from starlette.types import Send

from rerank.proxy.planning import OWN_PARAMETERS
from rerank.service.config import ServiceConfig
from rerank.service.deployment import Deployment
from rerank.service.gateway.cluster import Caller, Cluster
from rerank.service.gateway.search import SearchProxy
from rerank.service.gateway.streaming import forward, stream_through
from rerank.service.metrics import Metrics
from rerank.service.replies import RefusalError
from rerank.service.request_scope import Handler, attend
from rerank.service.routing import Route

_OPERATION = {
    "tags": ["Elasticsearch"],
    "summary": "Search",
    "description": "Search as on Elasticsearch. The header X-Rerank says if the hits were "
    "re-ranked. So are `_msearch` and templates, and other reads are forwarded.",
    "parameters": [{"name": "index", "in": "path", "required": True, "schema": {"type": "string"}}]
    + [
        {"name": name, "in": "query", "schema": {"type": kind}, "description": description}
        for name, (kind, description) in OWN_PARAMETERS.items()
    ],
    "responses": {"200": {"description": "The cluster's reply."}},
}
_BODY = {"requestBody": {"content": {"application/json": {"schema": {"type": "object"}}}}}
SEARCH_DOCS = {"/{index}/_search": {"get": _OPERATION, "post": _OPERATION | _BODY}}


class Gateway:
    def __init__(
        self,
        config: ServiceConfig,
        cluster: Cluster | None,
        deployment: Deployment,
        metrics: Metrics,
    ) -> None:
        self._config, self._cluster, self._metrics = config, cluster, metrics
        self._proxy = SearchProxy(config, deployment, metrics)

    async def answer(self, route: Route, request: Request, send: Send) -> None:
        headers = dict(request.headers.items()[::-1])  # Starlette searches them all for each name
        caller = Caller(self._allowed(route, request.method), headers)
        query = quote(request.scope["query_string"], safe=string.punctuation)
        target = f"{route.path}?{query}" if query else route.path
        if route.kind == "other":
            return await stream_through(caller, target, request, send)

        async def read(request: Request, body: bytes) -> Response:
            return await forward(caller, request.method, target, body)

        search: Handler = functools.partial(self._proxy.search, caller, route, query, headers)
        response = await attend(read if route.kind == "read" else search, request, self._metrics)
        await response(request.scope, request.receive, send)

    def _allowed(self, route: Route, method: str) -> Cluster:
        if self._cluster is None:
            status = 404 if route.kind == "search" else 400
            raise RefusalError(status, "There is no cluster to ask. Start the service with --es.")
        if route.kind == "unsafe":
            raise RefusalError(400, "A path with . or .. between slashes is not forwarded.")
        if route.kind == "other" and self._config.forward != "all":
            raise RefusalError(
                403,
                f"{method} {route.path[:200]} is not one of the reads that rerank forwards. Start "
                "the service with --forward all, or send this request to the cluster itself.",
            )
        return self._cluster
