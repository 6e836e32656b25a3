"""A ranking with its answers: its hits go to the picker, and the best answer gets a verdict."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any, Literal

from rerank.answers.picker import HITS_READ, Hit, fitted, pick
from rerank.answers.verdict import verdict
from rerank.forking import delaying_forks
from rerank.ranking.candidates import read_candidates
from rerank.ranking.identifiers import IdentifierMatches
from rerank.ranking.ordering import Ordering
from rerank.ranking.reranker import Reranker
from rerank.ranking.results import Answer, BestAnswer, RankedHit, Ranking
from rerank.scorers.base import BaseScorer
from rerank.scorers.light.folder import SHIPPED, ModelFolder
from rerank.scorers.light.scorer import LightScorer
from rerank.search.relaxation import Found
from rerank.text.markup import without_markup

_SURE = 0.6
_SUREST = 12  # in log-odds. A user's own model may have any scale

FoundBy = Literal["bm25", "vectors", "widening"]


class AnsweringHit(RankedHit):
    """Finds its answer when first asked, as most callers read few of them."""

    __slots__ = ("_answer", "found_by")
    found_by: FoundBy
    _answer: Callable[[], Answer | None] | Answer | None

    @property
    def answer(self) -> Answer | None:
        own = self._answer
        self._answer = found = own() if callable(own) else own
        return found

    def __getstate__(self) -> Any:
        """Find the answer now, so that no model has to travel with the hit."""
        self.answer  # noqa: B018
        return super().__getstate__()


@delaying_forks()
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
    asked, notices = ranking.query_used or ranking.query, list(ranking.notices)
    scorer = None if ranking.skipped else model_of(reranker)
    reader, stage = _reader(asked, scorer), _unwrapped(reranker).cascade.cross_encoder

    @functools.cache
    def hit_at(place: int) -> RankedHit:
        own = ranking[place]
        hit = AnsweringHit(*(getattr(own, field.name) for field in dataclasses.fields(own)))
        hit._answer = functools.partial(answer_in, asked, own.text, title_end(own), scorer)
        hit.found_by = _found_by(own, found)
        return hit

    def cross_encode(texts: list[str]) -> list[float] | None:
        if stage and not stage.scorer.cannot_read(asked):  # else the ranking's notices say why
            ordering = Ordering(asked, read_candidates(texts))
            for _, scores in stage.run([ordering], Ordering.texts, deadline):
                return scores.logits.clip(-_SUREST, _SUREST).tolist()
            notices.append(
                "The answer was chosen without the cross-encoder: it was late or failed."
            )
        return None

    best = [
        Hit(own.text, title_end(own), _log_odds(own), own.parts.get("vector"))
        for own in ranking[:HITS_READ]
    ]
    picked = pick(asked, best, reader, stage and cross_encode, is_fitted=bool(reader is scorer))
    usual = threshold_of(reranker) if reader else 0.0
    threshold = usual if min_confidence is None else min_confidence
    if not ranking.answered:
        # The model's threshold on relevance stops what is off topic. A sure answer overrules a
        # shipped one, as a row can be right in a passage that is mostly about other things.
        is_shipped = usual and scorer and scorer.answer_threshold in _shipped_thresholds()
        threshold = max(threshold, _SURE) if is_shipped else math.inf
    if picked:
        hit = hit_at(picked.place)
        confidence = hit.relevance if picked.confidence is None else float(picked.confidence)
    else:
        is_empty = found and not (found.sure or ranking)
        confidence = -math.inf if is_empty or ranking.answered is not None else None
    texts = (without_markup(own.text) for own in ranking)
    answered, confidence, why = verdict(
        confidence, threshold, lambda: IdentifierMatches(asked, texts).only_similar()
    )
    answer = picked and BestAnswer(*picked.span[:3], hit, confidence)
    shown = map(hit_at, range(len(ranking))[page])
    notices = list(dict.fromkeys(notices + why))
    return ranking.with_hits(shown, notices=notices, answered=answered, answer=answer)


@delaying_forks()
def answer_in(question: str, text: str, start: int, scorer: BaseScorer | None) -> Answer | None:
    """Return one hit's own answer. `start` is where its text goes on after its title."""
    picked = pick(question, [Hit(text, start)], _reader(question, scorer))
    return picked and Answer(*picked.span[:3])


def threshold_of(reranker: Any) -> float:
    """Any but a light model gives its relevance as the confidence, and has a threshold for that."""
    return fitted()["threshold"] if isinstance(model_of(reranker), LightScorer) else 0.0


def model_of(reranker: Any) -> BaseScorer | None:
    """None means plain BM25."""
    model = _unwrapped(reranker).cascade.model
    return model and model.scorer


def _unwrapped(reranker: Any) -> Any:
    """An object that only passes `rank` on is taken to have the default model."""
    return reranker if hasattr(reranker, "cascade") else _default_reranker()


_default_reranker = functools.cache(Reranker)


def _reader(question: str, scorer: BaseScorer | None) -> LightScorer | None:
    """Return the model that reads the spans. Any but a light one may be slow, or cost money."""
    own = scorer if scorer is None or isinstance(scorer, LightScorer) else model_of(None)
    return own if isinstance(own, LightScorer) and not own.cannot_read(question) else None


@functools.cache
def _shipped_thresholds() -> set[float]:
    return {ModelFolder(name).info.answer_threshold for name in SHIPPED}


def _found_by(hit: RankedHit, found: Found | None) -> FoundBy:
    if found is None or hit.index < found.found.matched:
        return "bm25"
    return "vectors" if hit.index < found.sure else "widening"


def _log_odds(hit: RankedHit) -> float:
    least = 1 / (1 + math.exp(_SUREST))
    relevance = min(1 - least, max(least, hit.relevance or 0))
    return sum(hit.parts.values()) if hit.parts else math.log(relevance / (1 - relevance))
