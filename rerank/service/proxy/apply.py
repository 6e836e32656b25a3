"""From the wider search's result and its ranking to the reply that the caller asked for."""

from typing import Any

from rerank.ranking.results import Ranking
from rerank.service.proxy.boosts import boosted_order
from rerank.service.proxy.filter_path import filtered
from rerank.service.proxy.plan import Plan


def apply_ranking(plan: Plan, result: dict[str, Any], ranking: Ranking, milliseconds: int) -> Any:
    """`ranking` is of the result's first `plan.depth` hits, and took that long. Changes nothing."""
    section, hits = dict(result["hits"]), result["hits"]["hits"]
    if not ranking.skipped:
        # Lifted above every hit past the depth, so that scores fall across all pages.
        floor = hits[: plan.depth][-1].get("_score") or 0
        order = _order(plan, hits[: plan.depth], ranking)
        best = [
            hits[at] | {"_score": floor + own.score} for at, own in zip(order, ranking, strict=True)
        ]
        hits = best + hits[plan.depth :]
        section["max_score"] = best[0]["_score"]
    section["hits"] = [dict(hit) for hit in hits[plan.page]]
    for hit in section["hits"]:
        plan.fields.hide(hit)
    took = result.get("took", 0) + milliseconds
    return filtered(result | {"hits": section, "took": took}, plan.filter_path)


def _order(plan: Plan, hits: list[dict[str, Any]], ranking: Ranking) -> list[int]:
    ranked, scores = [one.index for one in ranking], [hit.get("_score") for hit in hits]
    text_scores = list(map(plan.text_score, hits))
    if plan.unboosted and all(type(score) in (int, float) for score in scores + text_scores):
        return boosted_order(ranked, scores, text_scores, plan.unboosted.additive)  # type: ignore[arg-type]
    return ranked
