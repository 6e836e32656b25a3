"""A search's query without its boosts, such as a `function_score`, to learn their size."""

from typing import Any, NamedTuple

from rerank.proxy.query_text import SCORING_PARTS, uses_vectors

_BOOSTING = {"function_score": "query", "script_score": "query", "boosting": "positive"}
_SIGNALS = ("rank_feature", "distance_feature")
_SCORES_NOTHING: dict[str, Any] = {"bool": {"filter": [{"match_all": {}}]}}


class Unboosted(NamedTuple):
    query: Any
    additive: bool  # whether the boosts were added to the text score, and not multiplied


def unboosted(query: Any) -> Unboosted | None:
    """Return the query without its boosts, or None if it has none."""
    additive: list[bool] = []

    def plain(node: Any) -> Any:
        if isinstance(node, list):
            return list(map(plain, node))
        if not isinstance(node, dict) or len(node) != 1:
            return node
        [(kind, spec)] = node.items()
        if not isinstance(spec, dict) or kind == "nested":
            return node
        if kind in _SIGNALS or (kind in _BOOSTING and not uses_vectors(spec.get("script"))):
            inner = spec.get(_BOOSTING.get(kind))
            additive.append(inner is None or spec.get("boost_mode") == "sum")
            return plain(inner) if inner else _SCORES_NOTHING
        parts = spec.keys() & SCORING_PARTS.get(kind, ())
        return {kind: spec | {part: plain(spec[part]) for part in parts}}

    result = plain(query)
    return Unboosted(result, all(additive)) if additive else None
