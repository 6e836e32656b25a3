"""`/{index}/_search`: plan a wider search, send it, rank its hits, and apply that ranking."""

from typing import Any

from fastapi import APIRouter, Request, Response

from rerank.errors import InputError
from rerank.ranking.hits import with_vectors
from rerank.ranking.results import Ranking
from rerank.reranker import Reranker
from rerank.service.config import ServiceConfig
from rerank.service.proxy.apply import apply_ranking
from rerank.service.proxy.cluster import Cluster
from rerank.service.proxy.plan import (
    OWN_PARAMETERS,
    LeaveAloneError,
    Plan,
    json_body,
    own_parameters,
    plan_search,
)
from rerank.service.proxy.sender import Sender, upstream_path
from rerank.service.proxy.vectors import IndexVectors
from rerank.service.replies import RefusalError, dump
from rerank.service.threads import RequestThreads
from rerank.service.trace import current_trace

_INDEX = {"name": "index", "in": "path", "required": True, "schema": {"type": "string"}}
_OWN = [
    {"name": name, "in": "query", "schema": {"type": kind}, "description": description}
    for name, (kind, description) in OWN_PARAMETERS.items()
]
_DOCS = {"parameters": [_INDEX, *_OWN]}
_BODY_DOCS = {"requestBody": {"content": {"application/json": {"schema": {"type": "object"}}}}}


class SearchProxy:
    def __init__(self, config: ServiceConfig, cluster: Cluster | None, reranker: Reranker) -> None:
        self._config = config
        self._sender = Sender(cluster) if cluster else None
        self._vectors = IndexVectors(cluster, config.settings) if cluster else None
        self._reranker = reranker

    def routes(self, threads: RequestThreads) -> APIRouter:
        router, search = APIRouter(tags=["Elasticsearch"]), threads.endpoint(self.search)
        router.post("/{index:path}/_search", openapi_extra=_DOCS | _BODY_DOCS)(search)
        router.get("/{index:path}/_search", openapi_extra=_DOCS, name="search_by_get")(search)
        for path in ("/_search", "/_search/scroll"):
            router.add_route(path, search, ["GET", "POST"], include_in_schema=False)
        return router

    def search(self, request: Request, body: bytes) -> Response:
        """Search as on Elasticsearch. The header X-Rerank says if the hits were re-ranked."""
        if self._sender is None:
            raise RefusalError(404, "There is no cluster to search. Start the service with --es.")
        trace, path = current_trace.get(), upstream_path(request)
        parameters = own_parameters(request.query_params, request.headers)
        try:
            if path == "/_search/scroll":
                raise LeaveAloneError("scroll")
            search = json_body(parameters, request.headers, body)
            plan = plan_search(parameters, search, self._config.settings)
            plan, reply, result = self._sender.fetch(request, path, plan)
            if result:
                reply = reply._replace(body=self._reranked(request, path, plan, result))
            else:
                trace.skipped = "cluster-error"
        except LeaveAloneError as reason:
            trace.skipped = str(reason)
            reply = self._sender.forward(request, path, body)
        return Response(reply.body, reply.status, reply.headers)

    def _reranked(self, request: Request, path: str, plan: Plan, result: dict[str, Any]) -> bytes:
        assert self._sender and self._vectors
        trace, hits = current_trace.get(), result["hits"]["hits"][: plan.depth]
        notices: list[str] = []
        encoding, similarities = self._vectors.encoding(request, hits, notices), None
        plan = self._sender.look_up(request, path, plan, plan.lookup(hits, vectors=bool(encoding)))
        if plan.unboosted:
            hits = [hit | {"_score": plan.text_score(hit)} for hit in hits]
        try:
            with trace.stage("rerank"):
                if encoding:
                    stored = list(map(plan.looked_up, hits))
                    similarities = self._vectors.similarities(plan.text, encoding, stored, notices)
                ranking = self._reranker.rank(
                    plan.text,
                    with_vectors(hits, similarities),
                    field=plan.fields.text,
                    timeout=self._config.timeout,
                    first_stage=plan.first_stage,
                    first_stage_weight=plan.weight,
                )
        except InputError as error:  # a hit is too long, which is not the caller's fault
            ranking = Ranking(plan.text, [], [str(error)], skipped="scoring-failed")
        trace.skipped, trace.notices = ranking.skipped, notices + ranking.notices
        if ranking.skipped == "no-text":
            trace.notices = [
                f"No hit has text in {', '.join(plan.fields.names)}. "
                "Name the fields to read with rerank_field or --field."
            ]
        spent = round(1000 * (trace.seconds.get("queue", 0) + trace.seconds["rerank"]))
        try:
            return dump(apply_ranking(plan, result, ranking, spent), pretty=plan.pretty)
        except ValueError:  # a document holds a number too large for a double
            raise LeaveAloneError("not-json") from None
