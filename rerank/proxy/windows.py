"""What depends on a search's `size`, and so must not grow when we ask for more hits."""

from typing import Any

_OPAQUE = ("params", "meta", "ext", "script", "document", "documents")  # the caller's own data
_QUERY_VECTORS = {"query_vector", "query_vector_builder"}
_K_FOLLOWS_SIZE_SINCE = (8, 18)  # in a `knn` query. Until then it followed `num_candidates`

Version = tuple[int, ...]


def with_own_k(body: dict[str, Any], size: int, version: Version | None) -> dict[str, Any]:
    """`k` follows `size` unless it is given, so a wider search would have other totals."""
    is_early = version is not None and version < _K_FOLLOWS_SIZE_SINCE
    pinned = {key: _pinned(body[key], size, is_early) for key in body if key not in _OPAQUE}
    given = pinned.get("knn")
    searches: list[Any] = given if isinstance(given, list) else [given]
    if all(isinstance(one, dict) for one in searches) and any("k" not in one for one in searches):
        pinned["knn"] = [{"k": size} | one for one in searches]
    return body | pinned


def needs_its_size(body: dict[str, Any], version: Version | None) -> bool:
    """Whether there is no way to ask for more hits without changing the others."""
    query, collapse = body.get("query"), body.get("collapse")
    # OpenSearch takes `size` hits from each query of a `hybrid`.
    if isinstance(query, dict) and isinstance(hybrid := query.get("hybrid"), dict):
        return "pagination_depth" not in hybrid
    # Each group is searched again, with a size of its own for `k` to follow.
    if version is None or (isinstance(collapse, dict) and collapse.get("inner_hits")):
        queries = [value for key, value in body.items() if key not in _OPAQUE]
        return any(_pinned(one, 1, False) != one for one in queries)
    return False


def _pinned(node: Any, size: int, is_early: bool) -> Any:
    """A `knn` query can stand wherever a query can: in a filter or an aggregation too."""
    if isinstance(node, list) and node and type(node[0]) is dict:
        return [_pinned(item, size, is_early) for item in node]
    if not isinstance(node, dict) or "rrf" in node or "linear" in node:  # they set their own size
        return node
    node = {
        key: own if key in _OPAQUE else _pinned(own, size, is_early) for key, own in node.items()
    }
    knn = node.get("knn")
    if isinstance(knn, dict) and "k" not in knn and knn.keys() & _QUERY_VECTORS:
        most = knn.get("num_candidates")
        k = min(size, most) if isinstance(most, int) else size
        node["knn"] = ({"num_candidates": (3 * size + 1) // 2} if is_early else {"k": k}) | knn
    return node
