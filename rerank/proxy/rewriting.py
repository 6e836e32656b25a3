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
) -> dict[str, Any]:
    """`ranking` is of the result's first `plan.depth` hits, and took that long. Changes nothing."""
    section, hits = dict(result["hits"]), result["hits"]["hits"]
    if not ranking.skipped:
        hits = _in_order(plan, hits, ranking)
    first = page_offset(plan, result, ranking)
    if not ranking.skipped and section.get("max_score") is not None:  # as it may be under a sort
        left = hits[first:] if plan.after else hits
        section["max_score"] = left[0]["_score"] if left else None
    section["hits"] = [dict(hit) for hit in hits[first : first + plan.page.stop - plan.page.start]]
    for hit in section["hits"]:
        plan.fields.hide(hit)
    return result | {"hits": section, "took": result.get("took", 0) + milliseconds}


def page_offset(plan: Plan, result: dict[str, Any], ranking: Ranking) -> int:
    """Return how many hits come before the caller's page."""
    if ranking.skipped or not plan.after:
        return plan.page.start
    return position_after(
        plan.after, _in_order(plan, result["hits"]["hits"][: plan.depth], ranking)
    )


def _in_order(plan: Plan, hits: list[dict[str, Any]], ranking: Ranking) -> list[dict[str, Any]]:
    # Lifted above every hit past the depth, so that scores fall across all pages.
    floor, least = hits[: plan.depth][-1].get("_score") or 0, plan.min_relevance or 0
    kept = [own for own in ranking if (own.relevance or 0) >= least]
    best = [with_score(hits[own.index], floor + own.score) for own in kept]
    rest = [] if least else hits[plan.depth :]  # they have no relevance
    if plan.explain:
        for hit, own in zip(best, kept, strict=True):
            hit["_rerank"] = {"relevance": own.relevance, "parts": own.parts}
        rest = [hit | {"_rerank": {"relevance": None, "parts": {}}} for hit in rest]
    return best + rest


def written(
    reply: dict[str, Any], parameters: Mapping[str, str], *, is_opensearch: bool = False
) -> bytes:
    """Raises ValueError if a document holds a number too large for a double."""
    pretty = parameters.get("pretty", "false") != "false"
    kept = filtered(reply, parameters.get("filter_path", ""), is_opensearch=is_opensearch)
    return dump(kept, pretty=pretty)
