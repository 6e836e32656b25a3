"""Every request that the proxy makes of the cluster for one caller's search."""

import json
import re
from collections import deque
from typing import Any
from urllib.parse import quote, unquote_plus, urlencode

from fastapi import Request

from rerank.service.proxy.cluster import Cluster, Reply
from rerank.service.proxy.plan import OWN_PARAMETERS, LeaveAloneError, Plan, Search
from rerank.service.replies import RefusalError, dump

# `POST /_scripts/_search` would store a script named "_search". A slash is only for the
# rounding in date math, as in <logs-{now/d}>.
_NOT_AN_INDEX = re.compile(r"^(?:_(?!all$)|\.*$)|/(?![yMwdhHms][-+/{}])")


class Sender:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        # Searches whose text had to be fetched again, so that the next like them asks at once.
        self._not_in_source: deque[int] = deque(maxlen=256)

    def forward(self, request: Request, path: str, body: bytes) -> Reply:
        """Send the search as the caller wrote it, less the parameters that only we know."""
        pairs = request.scope["query_string"].decode("latin-1").split("&")
        kept = [p for p in pairs if unquote_plus(p.partition("=")[0]) not in OWN_PARAMETERS]
        return self._cluster.send(request, f"{path}?{'&'.join(kept)}" if any(kept) else path, body)

    def fetch(self, request: Request, path: str, plan: Plan) -> tuple[Plan, Reply, Any]:
        """Return a plan that can read the hits' text, the reply, and its JSON unless it failed."""
        key = hash((path, *plan.fields.names))
        if key in self._not_in_source:
            plan = plan.with_fields_option()
        reply = self._send(request, path, plan.wider_search())
        # A 400 or a 500 may be only for what we added, size or fields: the caller's is tried then.
        if reply.status not in (200, 400, 500):
            return plan, reply, None
        result, hits = _parsed(reply)
        if plan.fields.from_source and not plan.fields.are_in_source(hits):
            self._not_in_source.append(key)
            return self.fetch(request, path, plan.with_fields_option())
        return plan, reply, result

    def look_up(self, request: Request, path: str, plan: Plan, lookup: Search | None) -> Plan:
        return (
            plan.with_looked_up(_parsed(self._send(request, path, lookup))[1]) if lookup else plan
        )

    def _send(self, request: Request, path: str, search: Search) -> Reply:
        target = f"{path}?{urlencode(search.parameters, quote_via=quote)}".removesuffix("?")
        return self._cluster.send(request, target, dump(search.body), as_json=True)


def upstream_path(request: Request) -> str:
    index = request.path_params.get("index")
    if index is None:
        return request.scope["path"]
    if _NOT_AN_INDEX.search(index):
        raise RefusalError(
            400, f"{index[:80]!r} is not an index, and the service forwards only searches."
        )
    return f"/{quote(index, safe=',*:')}/_search"


def _parsed(reply: Reply) -> tuple[Any, list[dict[str, Any]]]:
    """Return a search's result and its hits. An error has none."""
    try:
        result = json.loads(reply.body)
        return result, result["hits"]["hits"]
    except (ValueError, LookupError, TypeError):
        raise LeaveAloneError("cluster-error") from None
