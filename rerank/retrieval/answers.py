"""The sentence of a result that answers the question best."""

import dataclasses
import functools
import re
from collections.abc import Callable
from typing import Any

from rerank.forking import delaying_forks
from rerank.ranking.results import Answer, RankedHit
from rerank.scorers.base import BaseScorer
from rerank.scorers.light.scorer import LightScorer
from rerank.scorers.loading import load_scorer
from rerank.text.chinese import HAN
from rerank.text.markup import is_markup, without_markup
from rerank.text.sentences import Span, sentence_spans

# Splitting is far slower than scoring, so only the best stretch of a very long text is split.
_STRETCH = 5_000
_LONGEST_SENTENCE = 600
_WORD = re.compile(rf"[{HAN}]|[^\W{HAN}]+")


class AnsweringHit(RankedHit):
    """Finds its answer when first asked, as most callers read few of them."""

    __slots__ = ("_find",)
    _find: Callable[[], Answer | None]

    @property
    def answer(self) -> Answer | None:
        answer = self._find()
        self._find = functools.partial(_known, answer)
        return answer

    def __getstate__(self) -> Any:
        """Find the answer now, so that no model has to travel with the hit."""
        self.answer  # noqa: B018
        return super().__getstate__()


def answering(ranked: RankedHit, query: str, start: int, scorer: BaseScorer | None) -> RankedHit:
    """`start` is where the hit's text goes on after its title."""
    hit = AnsweringHit(*(getattr(ranked, field.name) for field in dataclasses.fields(ranked)))
    hit._find = functools.partial(find_answer, query, ranked.text, start, scorer)
    return hit


@delaying_forks()
def find_answer(query: str, text: str, start: int, scorer: BaseScorer | None) -> Answer | None:
    """Without a scorer, take the sentence that shares the most with the question."""
    if scorer and not isinstance(scorer, LightScorer):  # it may be slow, or charge by the call
        scorer = default_scorer()
    plain = without_markup(text)

    def best(spans: list[Span]) -> Span:
        texts = [plain[first:last] for first, last in spans]
        if len(spans) > 1 and scorer and not scorer.cannot_read(query):
            scores = scorer.score(query, texts)
        else:
            scores = [sum(map(len, _words(query) & _words(part))) for part in texts]
        return spans[scores.index(max(scores))]

    start, end = best(_overlapping(plain, (start, len(plain)), _STRETCH))
    sentences = [(start + first, start + last) for first, last in sentence_spans(plain[start:end])]
    if not sentences:
        return None
    start, end = best([one for span in sentences for one in _overlapping(plain, span)])
    sentence = plain[start:end]
    return Answer(" ".join(sentence.split()) if is_markup(text) else sentence, start, end)


@functools.cache
def default_scorer() -> BaseScorer:
    return load_scorer("decatt")


def _known(answer: Answer | None) -> Answer | None:
    return answer


def _overlapping(text: str, span: Span, size: int = _LONGEST_SENTENCE) -> list[Span]:
    """Cover the span with parts of at most that size, cut at a space where one is near."""
    (start, end), overlap, parts = span, size // 5, []
    while end - start > size:
        last = max(text.rfind(" ", start + size - overlap, start + size), 0) or start + size
        parts.append((start, last))
        start = text.find(" ", last - overlap, last) + 1 or last - overlap
    return [*parts, (start, end)]


def _words(text: str) -> set[str]:
    return set(_WORD.findall(text.casefold()))
