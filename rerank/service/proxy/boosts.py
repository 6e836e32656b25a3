"""Keeping the effect of a search's own boosts, such as a `function_score`, after re-ranking.

The model ranks by the text scores alone. Each hit then takes the text score that belongs to its
new rank, and gets its own boost back. So a boost meets scores of the size that it was tuned on.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rerank.ranking.blend import CLIFF
from rerank.service.proxy.query_text import SCORING_PARTS, uses_vectors

_BOOSTING = {"function_score": "query", "script_score": "query", "boosting": "positive"}
_SIGNALS = ("rank_feature", "distance_feature")
_SCORES_NOTHING: dict[str, Any] = {"bool": {"filter": [{"match_all": {}}]}}
_TINY = 1e-12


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


def boosted_order(
    ranked: Sequence[int], scores: Sequence[float], text_scores: Sequence[float], additive: bool
) -> list[int]:
    """Take the model's order of the cluster's hits, and return theirs with the boosts back.

    No hit crosses a place where the cluster's scores, or the boosts, differ by a cliff.
    """
    score, text = np.array(scores), np.array(text_scores)
    factor = (score + _TINY) / (text + _TINY)
    earned = np.empty_like(text)
    earned[list(ranked)] = np.sort(text)[::-1]
    new = earned + (score - text) if additive else earned * factor
    cuts = score[:-1] > CLIFF * score[1:]
    if not additive:
        cuts |= np.maximum(factor[:-1], factor[1:]) > CLIFF * np.minimum(factor[:-1], factor[1:])
    stretch = np.cumsum([0, *cuts])
    # Scores come in single precision, so hits with equal boosts differ by rounding.
    return sorted(ranked, key=lambda at: (stretch[at], -float(f"{new[at]:.5g}")))
