"""What depends on a search's `size`, and so must not grow when we ask for more hits."""

from typing import Any

_OPAQUE = ("params", "meta", "ext", "script", "document", "documents")  # the caller's own data


def with_own_k(body: dict[str, Any], size: int) -> dict[str, Any]:
    """`k` follows `size` unless it is given, so a wider search would have other totals."""
    pinned = {key: _pinned(value, size) for key, value in body.items() if key not in _OPAQUE}
    given = pinned.get("knn")
    searches: list[Any] = given if isinstance(given, list) else [given]
    if all(isinstance(one, dict) for one in searches) and any("k" not in one for one in searches):
        pinned["knn"] = [{"k": size} | one for one in searches]
    return body | pinned


def needs_its_size(body: dict[str, Any]) -> bool:
    """Whether there is no way to ask for more hits without changing the others."""
    query, collapse = body.get("query"), body.get("collapse")
    # OpenSearch takes `size` hits from each query of a `hybrid`.
    if isinstance(query, dict) and isinstance(hybrid := query.get("hybrid"), dict):
        return "pagination_depth" not in hybrid
    # Each group is searched again, with a size of its own for `k` to follow.
    if isinstance(collapse, dict) and collapse.get("inner_hits"):
        queries = [body.get(key) or {} for key in ("query", "post_filter", "retriever")]
        return _pinned(queries, 1) != queries
    return False


def _pinned(node: Any, size: int) -> Any:
    """A `knn` query can stand wherever a query can: in a filter or an aggregation too."""
    if isinstance(node, list):
        return [_pinned(item, size) for item in node] if node and type(node[0]) is dict else node
    if not isinstance(node, dict) or "rrf" in node or "linear" in node:  # they set their own size
        return node
    node = {key: value if key in _OPAQUE else _pinned(value, size) for key, value in node.items()}
    knn = node.get("knn")
    if isinstance(knn, dict) and knn.keys() & {"query_vector", "query_vector_builder"}:
        most = knn.get("num_candidates")
        node["knn"] = {"k": min(size, most) if isinstance(most, int) else size} | knn
    return node
