"""Sorts that lead with `_score`, and `search_after` within the re-ranked hits.

A re-ranked hit's `sort` holds its new score, which means nothing to the cluster. The cluster's
scores have nine digits at most and ours always more, so a cursor shows whose it is.
"""

import math
from collections.abc import Mapping
from typing import Any

_BY_SCORE = ["_score", "_score:desc", {"_score": {}}] + [
    {"_score": way} for order in ("desc", "DESC") for way in (order, {"order": order})
]


def is_by_score(parameters: Mapping[str, str], body: dict[str, Any]) -> bool:
    """Whether the best score comes first. The URL's keys follow the body's."""
    return _first_key(parameters, body) in (None, *_BY_SCORE)


def our_cursor(parameters: Mapping[str, str], body: dict[str, Any]) -> list[Any] | None:
    cursor = body.get("search_after")
    if isinstance(cursor, list) and cursor and _first_key(parameters, body) in _BY_SCORE:
        return cursor if isinstance(cursor[0], float) and _is_ours(cursor[0]) else None
    return None


def from_the_top(body: dict[str, Any]) -> dict[str, Any]:
    """Drop our cursor, which the cluster cannot read. If re-ranking then fails, the caller gets the
    first page again: hits repeat, but none is skipped.
    """
    return {key: value for key, value in body.items() if key != "search_after"}


def with_score(hit: dict[str, Any], score: float) -> dict[str, Any]:
    if not hit.get("sort"):
        return hit | {"_score": score}
    if not _is_ours(score):
        score += max(abs(score), 1) * 1e-12
    return hit | {"_score": score, "sort": [score, *hit["sort"][1:]]}


def position_after(cursor: list[Any], hits: list[dict[str, Any]]) -> int:
    """Find where the next page starts, even if the cursor's own hit has gone."""
    own = [
        at
        for at, hit in enumerate(hits)
        if hit.get("sort", [])[1:] == cursor[1:]
        and math.isclose(hit["_score"], cursor[0], rel_tol=1e-7)
    ]
    return own[-1] + 1 if own else sum(hit["_score"] >= cursor[0] for hit in hits)


def _first_key(parameters: Mapping[str, str], body: dict[str, Any]) -> Any:
    sort = body.get("sort") or parameters.get("sort", "").split(",")
    return (sort[0] if isinstance(sort, list) else sort) or None


def _is_ours(score: float) -> bool:
    return float(f"{score:.9g}") != score
