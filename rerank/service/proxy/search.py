"""`/{index}/_search`: Elasticsearch's own search, with its best hits re-ranked."""

import json
import re
from collections import deque
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, unquote_plus, urlencode

from fastapi import APIRouter, Request, Response

from rerank.errors import InputError
from rerank.service.config import ServiceConfig
from rerank.service.proxy.cluster import Cluster, Reply
from rerank.service.proxy.filter_path import filtered
from rerank.service.proxy.plan import OWN_PARAMETERS, LeaveAloneError, Plan, plan_search
from rerank.service.replies import RefusalError, dump
from rerank.service.scoring import FAILED, ServedReranker
from rerank.service.threads import RequestThreads
from rerank.service.trace import current_trace

# `POST /_scripts/_search` would store a script named "_search". A slash is only for the
# rounding in date math, as in <logs-{now/d}>.
_NOT_AN_INDEX = re.compile(r"^(?:_(?!all$)|\.*$)|/(?![yMwdhHms][-+/{}])")
_WHERE_TO_SEARCH = ("expand_wildcards", "ignore_unavailable", "pit", "preference")
_DOCS = {
    "parameters": [
        {"name": name, "in": "query", "schema": {"type": kind}, "description": description}
        for name, kind, description in (
            ("rerank_query", "string", "The question. By default, the text of the query."),
            ("rerank_field", "string", "The fields to read, with commas between."),
            ("rerank_depth", "integer", "How many hits to re-rank. 0 turns re-ranking off."),
        )
    ]
}
_BODY_DOCS = {"requestBody": {"content": {"application/json": {"schema": {"type": "object"}}}}}


class SearchProxy:
    def __init__(
        self, config: ServiceConfig, cluster: Cluster | None, reranker: ServedReranker
    ) -> None:
        self._config = config
        self._cluster = cluster
        self._reranker = reranker
        # Searches whose text had to be fetched again, so that the next like them asks at once.
        self._not_in_source: deque[int] = deque(maxlen=256)

    def routes(self, threads: RequestThreads) -> APIRouter:
        router = APIRouter(tags=["Elasticsearch"])

        async def search(request: Request, index: str) -> Response:
            """Search as on Elasticsearch. The header X-Rerank says if the hits were re-ranked."""
            return await threads.answer(request, self._search)

        async def without_index(request: Request) -> Response:
            return await threads.answer(request, self._search)

        router.post("/{index:path}/_search", openapi_extra=_DOCS | _BODY_DOCS)(search)
        router.get("/{index:path}/_search", openapi_extra=_DOCS, name="search_by_get")(search)
        for path in ("/_search", "/_search/scroll"):
            router.add_route(path, without_index, ["GET", "POST"], include_in_schema=False)
        return router

    def _search(self, request: Request, body: bytes) -> Response:
        if self._cluster is None:
            raise RefusalError(404, "There is no cluster to search. Start the service with --es.")
        trace, path, parameters = current_trace.get(), _path(request), dict(request.query_params)
        try:
            if path == "/_search/scroll":
                raise LeaveAloneError("scroll")
            plan = plan_search(parameters, request.headers, body, self._config.settings)
            reply, result = self._fetch(request, path, plan)
            if result:
                return self._reranked(reply, result, plan, parameters).relayed()
            trace.skipped = "cluster-error"
        except LeaveAloneError as reason:
            trace.skipped = str(reason)
            reply = self._cluster.send(request, path + _callers_query_string(request), body)
        return reply.relayed()

    def _fetch(self, request: Request, path: str, plan: Plan) -> tuple[Reply, Any]:
        """Send the wider search. Return its reply, and that reply's JSON if it holds hits."""
        fields, key = plan.fields, hash((path, *plan.fields.names))
        fields.from_source &= key not in self._not_in_source
        reply = self._send(request, path, plan.parameters, plan.body | fields.to_request())
        # A 400 or a 500 may be only for what we added, size or fields: the caller's is tried then.
        if reply.status not in (200, 400, 500):
            return reply, None
        result, hits = _parsed(reply)
        if fields.from_source and not fields.are_in_source(hits):
            self._not_in_source.append(key)
            fields.from_source = False
            return self._fetch(request, path, plan)
        if lookup := fields.lookup(hits[: plan.depth]):
            where = {k: v for k, v in plan.parameters.items() if k in _WHERE_TO_SEARCH}
            lookup |= {k: v for k, v in plan.body.items() if k in _WHERE_TO_SEARCH}
            fields.take(_parsed(self._send(request, path, where, lookup))[1])
        return reply, result

    def _send(
        self, request: Request, path: str, parameters: dict[str, str], body: dict[str, Any]
    ) -> Reply:
        assert self._cluster
        target = f"{path}?{urlencode(parameters, quote_via=quote)}".removesuffix("?")
        return self._cluster.send(request, target, dump(body), as_json=True)

    def _reranked(
        self, reply: Reply, result: Any, plan: Plan, parameters: Mapping[str, str]
    ) -> Reply:
        trace, hits = current_trace.get(), result["hits"]["hits"]
        hits[: plan.depth] = self._best_first(hits[: plan.depth], plan)
        if hits and not trace.skipped:
            result["hits"]["max_score"] = hits[0]["_score"]
        result["hits"]["hits"] = page = hits[plan.page]
        for hit in page:
            plan.fields.hide(hit)
        spent = trace.seconds.get("queue", 0) + trace.seconds.get("rerank", 0)
        result["took"] = result.get("took", 0) + round(1000 * spent)
        result = filtered(result, parameters.get("filter_path", ""))
        try:
            body = dump(result, pretty=parameters.get("pretty", "false") != "false")
        except ValueError:  # a document holds a number too large for a double
            raise LeaveAloneError("not-json") from None
        return Reply(reply.status, reply.headers, body)

    def _best_first(self, hits: list[dict[str, Any]], plan: Plan) -> list[dict[str, Any]]:
        trace = current_trace.get()
        try:
            ranking = self._reranker.rank(
                plan.text, hits, field=plan.fields.text, timeout=self._config.timeout
            )
        except InputError as error:  # a hit is too long, which is not the caller's fault
            trace.skipped, trace.notices = FAILED, [str(error)]
            return hits
        trace.notices += ranking.notices
        if trace.skipped == "no-text":
            trace.notices = [
                f"No hit has text in {', '.join(plan.fields.names)}. "
                "Name the fields to read with rerank_field or --field."
            ]
        if trace.skipped:
            return hits
        # Lifted above every hit past the depth, so that scores fall across all pages.
        floor = hits[-1].get("_score") or 0
        return [ranked.hit | {"_score": floor + ranked.score} for ranked in ranking]


def _parsed(reply: Reply) -> tuple[Any, list[dict[str, Any]]]:
    """Return a search's result and its hits. An error has none."""
    try:
        result = json.loads(reply.body)
        return result, result["hits"]["hits"]
    except (ValueError, LookupError, TypeError):
        raise LeaveAloneError("cluster-error") from None


def _path(request: Request) -> str:
    index = request.path_params.get("index")
    if index is None:
        return request.scope["path"]
    if _NOT_AN_INDEX.search(index):
        raise RefusalError(
            400, f"{index[:80]!r} is not an index, and the service forwards only searches."
        )
    return f"/{quote(index, safe=',*:')}/_search"


def _callers_query_string(request: Request) -> str:
    pairs = request.scope["query_string"].decode("latin-1").split("&")
    kept = [pair for pair in pairs if unquote_plus(pair.partition("=")[0]) not in OWN_PARAMETERS]
    return f"?{'&'.join(kept)}" if any(kept) else ""
