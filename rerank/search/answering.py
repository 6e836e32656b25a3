"""A ranking with its answers, and whether the best of them is sure enough."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

from rerank.answers.per_hit import FoundBy, answering, default_scorer, reader_for
from rerank.answers.picker import HITS_READ, best_answer, fitted
from rerank.ranking.cascade import Cascade
from rerank.ranking.identifiers import CodeMatches
from rerank.ranking.results import RankedHit, Ranking
from rerank.scorers.base import BaseScorer
from rerank.scorers.light.folder import SHIPPED, ModelFolder
from rerank.scorers.light.scorer import LightScorer
from rerank.search.relaxation import Found
from rerank.text.markup import without_markup

_SURE = 0.6


def with_answers(
    ranking: Ranking,
    reranker: Any,
    *,
    title_end: Callable[[RankedHit], int],
    found: Found | None = None,
    page: slice = slice(None),
    min_confidence: float | None = None,
    deadline: float | None = None,
) -> Ranking:
    """Return one page of a whole ranking. `found` is its search, if that was ours."""
    asked = found.question if found else ranking.query
    scorer = None if ranking.skipped else model_of(reranker)
    places = range(len(ranking))
    ends = {at: title_end(ranking[at]) for at in {*places[:HITS_READ], *places[page]}}
    hits = {
        at: answering(ranking[at], asked, end, scorer, _found_by(ranking[at], found))
        for at, end in ends.items()
    }
    best = [(hits[at], ends[at]) for at in places[:HITS_READ]]
    refiner = getattr(getattr(reranker, "cascade", None), "cross_encoder", None)
    answer, notices = best_answer(asked, best, scorer, refiner, deadline)
    answered = None if ranking.answered is None else False
    if answer and answer.confidence is not None:
        usual = threshold_of(reranker) if reader_for(asked, scorer) else 0.0
        answered = answer.confidence >= (usual if min_confidence is None else min_confidence)
        if not ranking.answered and _has_only_other_codes(asked, ranking):
            answer, answered = dataclasses.replace(answer, confidence=0.0), False
        # The model's threshold on relevance stops what is off topic. A sure answer overrules a
        # shipped one, as a row can be right in a passage that is mostly about other things.
        is_shipped = usual and scorer and scorer.answer_threshold in _shipped_thresholds()
        if not (is_shipped and (answer.confidence or 0) >= _SURE):
            answered &= bool(ranking.answered)
    shown = [hits[at] for at in places[page]]
    return Ranking(
        ranking.query, shown, [*ranking.notices, *notices], answered, ranking.skipped, answer
    )


def threshold_of(reranker: Any) -> float:
    """Any but a light model gives its relevance as the confidence, and has a threshold for that."""
    return fitted()["threshold"] if isinstance(model_of(reranker), LightScorer) else 0.0


def model_of(reranker: Any) -> BaseScorer | None:
    """None means plain BM25. An object that passes `rank` on is taken to have the default model."""
    if not isinstance(cascade := getattr(reranker, "cascade", None), Cascade):
        return default_scorer()
    return cascade.model.scorer if cascade.model else None


@functools.cache
def _shipped_thresholds() -> set[float]:
    return {ModelFolder(name).info.answer_threshold for name in SHIPPED}


def _found_by(hit: RankedHit, found: Found | None) -> FoundBy:
    if found is None or hit.index < found.found.matched:
        return "bm25"
    return "vectors" if hit.index < found.sure else "widening"


def _has_only_other_codes(question: str, ranking: Ranking) -> bool:
    texts = (without_markup(hit.text) for hit in ranking)
    return CodeMatches(question, texts).only_near_miss() is not None
