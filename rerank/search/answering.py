"""A ranking with its answers: its hits go to the picker, and the best answer gets a verdict."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable
from typing import Any, Literal

from rerank.answers.confidence import Frequencies, confidence_in
from rerank.answers.evidence import Question
from rerank.answers.picker import HITS_READ, Hit, fitted, pick
from rerank.answers.verdict import verdict
from rerank.fields import listed
from rerank.forking import delaying_forks
from rerank.ranking.candidates import read_candidates
from rerank.ranking.identifiers import IdentifierMatches
from rerank.ranking.ordering import Ordering
from rerank.ranking.reranker import Reranker
from rerank.ranking.results import Answer, BestAnswer, RankedHit, Ranking
from rerank.ranking.stage import Stage
from rerank.scorers.base import BaseScorer
from rerank.scorers.light.folder import SHIPPED, ModelFolder
from rerank.scorers.light.scorer import LightScorer
from rerank.search.relaxation import Found
from rerank.text.markup import without_markup

_LATER_HITS_READ = 3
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
    frequencies: Frequencies | None = None,
    page: slice = slice(None),
    min_confidence: float | None = None,
    deadline: float | None = None,
) -> Ranking:
    """Return one page of a whole ranking. `found` is its search, if that was ours."""
    question, notices = question_of(ranking, reranker), list(ranking.notices)
    cascade = _unwrapped(reranker).cascade
    is_fitted = bool(question.reader) and isinstance(model_of(reranker), LightScorer)

    @functools.cache
    def hit_at(place: int) -> RankedHit:
        own = ranking[place]
        hit = AnsweringHit(*(getattr(own, field.name) for field in dataclasses.fields(own)))
        hit._answer = functools.partial(answer_in, question, own.text, title_end(own))
        hit.found_by = _found_by(own, found)
        return hit

    def cross_encode(texts: list[str]) -> list[float] | None:
        scorer = cascade.cross_encoder.scorer
        if scorer.cannot_read(question.text) or not scorer.reads(ranking.language or "en"):
            return None  # the ranking's notices say so already
        ordering = Ordering(question.text, read_candidates(texts))
        for _, scores in cascade.cross_encoder.run([ordering], Ordering.texts, deadline):
            return [min(max(logit, -_SUREST), _SUREST) for logit in scores.logits]
        notices.append("The answer was chosen without the cross-encoder: it was late or failed.")
        return None

    hits = hits_to_read(question, ranking, title_end)
    if not is_fitted:  # the order and the relevance that another model gave must stand
        hits = [hit for hit in hits if any(map(str.isalnum, hit.text[hit.start :]))][:1]
    choice = pick(question, hits, cascade.cross_encoder and cross_encode)
    confidence: float | None = None
    absent: list[str] = []
    if choice and is_fitted:
        confidence, absent = confidence_in(question, choice, frequencies)
        # A threshold on relevance that the user wrote into a model's folder still holds.
        confidence *= ranking.answered or cascade.answer_threshold in _shipped_thresholds()
    elif choice:
        confidence = ranking[choice.best.hit.place].relevance
    elif ranking.answered is not None or (found and not (found.sure or ranking)):
        confidence = -math.inf  # there is nothing to be sure of
    if min_confidence is None:
        min_confidence = threshold_of(reranker) if is_fitted else cascade.answer_threshold
    # If the ranking counts as answered, its identifiers have passed already.
    texts = () if ranking.answered else (without_markup(own.text) for own in ranking)
    identifiers = IdentifierMatches(question.text, texts)
    answered, confidence, why = verdict(confidence, min_confidence, identifiers.only_similar)
    if absent and not (answered or why):
        why = [f"Nothing in the index mentions {listed(list(map(repr, absent)))}."]
    answer = choice and BestAnswer(*choice.shown(), hit_at(choice.best.hit.place), confidence)
    shown = map(hit_at, range(len(ranking))[page])
    notices = list(dict.fromkeys(notices + why))
    return ranking.with_hits(shown, notices=notices, answered=answered, answer=answer)


def question_of(ranking: Ranking, reranker: Any) -> Question:
    """A light model reads the spans, as any other may be slow or cost money."""
    text, language = ranking.query_used or ranking.query, ranking.language or "en"
    scorer = None if ranking.skipped else model_of(reranker)
    own = scorer if scorer is None or isinstance(scorer, LightScorer) else model_of(None)
    if isinstance(own, LightScorer) and own.reads(language) and not own.cannot_read(text):
        return Question(text, own.in_language(language))
    return Question(text, None)


def hits_to_read(
    question: Question, ranking: Ranking, title_end: Callable[[RankedHit], int]
) -> list[Hit]:
    """Return the best few, and some later ones with a row or an entry that the question names."""
    hits = (
        Hit(own.text, title_end(own), place, _log_odds(own), own.parts.get("vector", 0), _path(own))
        for place, own in enumerate(ranking)
        if place < HITS_READ
        or (question.names_in(own.text) and question.is_defined_in(own.text, title_end(own)))
    )
    return list(itertools.islice(hits, HITS_READ + _LATER_HITS_READ))


@delaying_forks()
def answer_in(question: Question, text: str, start: int) -> Answer | None:
    """Return one hit's own answer. `start` is where its text goes on after its title."""
    choice = pick(question, [Hit(text, start)])
    return Answer(*choice.shown()) if choice else None


def threshold_of(reranker: Any) -> float:
    """Any but a light model gives its relevance as the confidence, and has a threshold for that."""
    is_light = isinstance(model_of(reranker), LightScorer)
    return float(
        fitted()["threshold"] if is_light else _unwrapped(reranker).cascade.answer_threshold
    )


def model_of(reranker: Any) -> BaseScorer | None:
    """None means plain BM25."""
    model: Stage | None = _unwrapped(reranker).cascade.model
    return model.scorer if model else None


def _unwrapped(reranker: Any) -> Any:
    """An object that only passes `rank` on is taken to have the default model."""
    return reranker if hasattr(reranker, "cascade") else _default_reranker()


_default_reranker = functools.cache(Reranker)


@functools.cache
def _shipped_thresholds() -> set[float]:
    return {ModelFolder(name).info.answer_threshold for name in SHIPPED}


def _found_by(hit: RankedHit, found: Found | None) -> FoundBy:
    if found is None or hit.index < found.found.matched:
        return "bm25"
    return "vectors" if hit.index < found.sure else "widening"


def _path(hit: RankedHit) -> str:
    return str(hit.metadata.get("document", ""))


def _log_odds(hit: RankedHit) -> float:
    least = 1 / (1 + math.exp(_SUREST))
    relevance = min(1 - least, max(least, hit.relevance or 0))
    return sum(hit.parts.values()) if hit.parts else math.log(relevance / (1 - relevance))
