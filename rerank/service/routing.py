"""Whose request it is: one of our routes', or the cluster's, and then whether it only reads."""

import functools
import re
from typing import Literal, NamedTuple
from urllib.parse import quote, unquote

from starlette.datastructures import Headers
from starlette.types import Scope

from rerank.service.page import PAGE_FILES

PAIR_PATHS = ("/rerank", "/v1/rerank", "/v2/rerank")
_POSTED_PATHS = (*PAIR_PATHS, "/ask", "/read")
# These hold no data and do no work. Any path that is not exactly one of them is guarded.
OPEN_PATHS = (*PAGE_FILES, "/health", "/metrics", "/openapi.json", "/_rerank/ready")
_OWN_PATHS = (*OPEN_PATHS, *_POSTED_PATHS, "/info", "/describe")

# Paths as they were sent, with I for the index and * for any one segment.
_READS = {
    "GET HEAD": (
        "", "I", "I/_(doc|source)/*", "(I/)?_mappings?(/field/*)?", "(I/)?_(settings|alias)(/*)?",
        "(I/)?_stats(/*)?", "_aliases", "_resolve/index/*", "_cluster/health(/*)?",
        "_(data_stream|index_template|component_template|template|ingest/pipeline)(/*)?",
        "_scripts/*", "_license", "_xpack", "_security/_authenticate",
        "_cat/(indices|aliases|count|health)(/*)?",
    ),
    "GET POST": (
        "(I/)?_(count|mget|field_caps|validate/query|analyze|mtermvectors|rank_eval)",
        "I/_(explain/*|termvectors(/*)?|terms_enum)", "_render/template(/*)?",
        "_search/scroll/*",
    ),
    # A scroll or a point in time is a reader's own, to open and to release.
    "POST": ("I/_(pit|search/point_in_time)", "_query"),
    "DELETE": ("_search/scroll(/*)?", "_pit", "_search/point_in_time"),
}  # fmt: skip
_IS_READ = re.compile(
    "|".join(
        f"({methods.replace(' ', '|')}) ({'|'.join(paths).replace('*', '[^/]+')})"
        for methods, paths in _READS.items()
    )
)
_IS_SEARCH = re.compile("(GET|POST) ((I/)?_(?P<many>m?)search(/template)?|_search/scroll)")
_DATE_MATH = re.compile("<[^<>]*>")  # the one place for a slash, as in <logs-{now/d}>
_UNESCAPED_DATE_MATH = re.compile(r"(?i)^(<|%3C).*(>|%3E)(?=/_m?search(/template)?$)")
_CLIENT_NAMES = re.compile("elasticsearch|elastic-transport|opensearch", re.IGNORECASE)

Kind = Literal["own", "search", "msearch", "read", "other", "unsafe"]


class Route(NamedTuple):
    kind: Kind
    path: str  # ours, decoded; or what to ask the cluster for

    @property
    def label(self) -> str:
        """Its name in the metrics."""
        if self.kind == "own":
            return self.path if self.path in (*_POSTED_PATHS, "/describe") else "other"
        return "search" if self.kind in ("search", "msearch") else "forward"

    @property
    def is_template(self) -> bool:
        return self.path.endswith("/template")

    @property
    def indexes(self) -> str:
        """What a search's path names."""
        first = unquote(self.path.split("/")[1])
        return first if _is_index(first) else "_all"


def route_of(scope: Scope, headers: Headers, has_cluster: bool) -> Route:
    if _is_ours(scope["method"], scope["path"], headers):
        return Route("own", scope["path"])
    route = _cluster_route(scope["method"], scope["raw_path"].decode("latin-1"))
    if has_cluster or route.label == "search" or is_client(headers):
        return route
    return Route("own", scope["path"])


def is_client(headers: Headers) -> bool:
    """Whether a client library for Elasticsearch or OpenSearch is calling."""
    names = headers.get("accept", "") + headers.get("user-agent", "")
    return "x-elastic-client-meta" in headers or _CLIENT_NAMES.search(names) is not None


def _is_ours(method: str, path: str, headers: Headers) -> bool:
    if method == "POST":
        return path in _POSTED_PATHS
    if method not in ("GET", "HEAD") or path not in _OWN_PATHS:
        return False
    if path == "/" and headers.get("accept", "").startswith("application/json"):
        return False
    # To a client, /docs and /metrics are indexes.
    return path == "/health" or path.count("/") > 1 or not is_client(headers)


@functools.lru_cache
def _cluster_route(method: str, raw_path: str) -> Route:
    """Judge the path as the cluster will: split first, and decoded afterwards."""
    path = raw_path[1:].removesuffix("/")
    path = _UNESCAPED_DATE_MATH.sub(lambda found: found[0].replace("/", "%2F"), path)
    first, *rest = path.split("/")
    # A gateway on the way could resolve these, and so leave the path that was judged.
    if not raw_path.startswith("/") or {".", ".."} & set(re.split(r"[/\\]", unquote(path))):
        return Route("unsafe", raw_path)
    shape = first
    if _is_index(unquote(first)):
        shape, first = "I", quote(unquote(first), safe=",*:")
    request, path = f"{method} {'/'.join([shape, *rest])}", "/".join(["", first, *rest])
    if search := _IS_SEARCH.fullmatch(request):
        return Route("msearch" if search["many"] else "search", path)
    return Route("read" if _IS_READ.fullmatch(request) else "other", path)


def _is_index(name: str) -> bool:
    """`POST /_scripts/_search` would store a script named "_search"."""
    if name.startswith("_") and name.partition(",")[0] != "_all":
        return False
    return bool(name) and "/_" not in name and "/" not in _DATE_MATH.sub("", name)
