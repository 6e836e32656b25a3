"""From the wider search's result and its ranking to the reply that the caller asked for."""

from collections.abc import Mapping
from typing import Any

from rerank.elastic.cursors import position_after, with_score
from rerank.elastic.filter_path import filtered
from rerank.elastic.planning import Plan
from rerank.elastic.wire import dump
from rerank.ranking.results import Ranking


def apply_ranking(
    plan: Plan, result: dict[str, Any], ranking: Ranking, milliseconds: int
) -> dict[str, Any]:
    """`ranking` is of the result's first `plan.depth` hits, and took that long. Changes nothing."""
    section, hits, first = dict(result["hits"]), result["hits"]["hits"], 0
    if not ranking.skipped:
        # Lifted above every hit past the depth, so that scores fall across all pages.
        floor = hits[: plan.depth][-1].get("_score") or 0
        best = [with_score(hits[own.index], floor + own.score) for own in ranking]
        hits = best + hits[plan.depth :]
        if section.get("max_score") is not None:  # which it is not under a sort
            section["max_score"] = best[0]["_score"]
        first = position_after(plan.after, best) if plan.after else 0
    section["hits"] = [dict(hit) for hit in hits[first:][plan.page]]
    for hit in section["hits"]:
        plan.fields.hide(hit)
    return result | {"hits": section, "took": result.get("took", 0) + milliseconds}


def written(reply: dict[str, Any], parameters: Mapping[str, str]) -> bytes:
    """Raises ValueError if a document holds a number too large for a double."""
    pretty = parameters.get("pretty", "false") != "false"
    return dump(filtered(reply, parameters.get("filter_path", "")), pretty=pretty)
