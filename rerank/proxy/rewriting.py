"""From the wider search's result and its ranking to the reply that the caller asked for."""

from collections.abc import Mapping
from typing import Any

from rerank.proxy.cursors import position_after, with_score
from rerank.proxy.filter_path import filtered
from rerank.proxy.planning import Plan
from rerank.proxy.wire import dump
from rerank.ranking.results import Ranking


def apply_ranking(
    plan: Plan, result: dict[str, Any], ranking: Ranking, milliseconds: int
) -> tuple[dict[str, Any], int]:
    """Return the caller's reply, and how many hits come before its page. Changes nothing.

    `ranking` is of the result's first `plan.depth` hits, and took that long.
    """
    section, hits, first = dict(result["hits"]), result["hits"]["hits"], plan.page.start
    if not ranking.skipped:
        best, rest = _in_order(plan, hits, ranking)
        hits, first = best + rest, position_after(plan.after, best) if plan.after else first
        if section.get("max_score") is not None:  # as it may be under a sort
            left = hits[first:] if plan.after else hits
            section["max_score"] = left[0]["_score"] if left else None
    section["hits"] = [dict(hit) for hit in hits[first : first + plan.page.stop - plan.page.start]]
    for hit in section["hits"]:
        plan.fields.hide(hit)
    return result | {"hits": section, "took": result.get("took", 0) + milliseconds}, first


def _in_order(plan: Plan, hits: list[Any], ranking: Ranking) -> tuple[list[Any], list[Any]]:
    # Lifted above every hit past the depth, so that scores fall across all pages.
    floor = hits[: plan.depth][-1].get("_score") or 0
    best = [with_score(hits[own.index], floor + own.score) for own in ranking]
    rest = [] if plan.min_relevance else hits[plan.depth :]  # they have no relevance
    if plan.explain:
        for hit, own in zip(best, ranking, strict=True):
            hit["_rerank"] = {"relevance": own.relevance, "parts": own.parts}
        rest = [hit | {"_rerank": {"relevance": None, "parts": {}}} for hit in rest]
    return best, rest


def written(
    reply: dict[str, Any], parameters: Mapping[str, str], *, is_opensearch: bool = False
) -> bytes:
    """Raises ValueError if a document holds a number too large for a double."""
    pretty = parameters.get("pretty", "false") != "false"
    kept = filtered(reply, parameters.get("filter_path", ""), is_opensearch=is_opensearch)
    return dump(kept, pretty=pretty)
