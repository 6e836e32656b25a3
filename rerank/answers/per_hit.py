"""The piece of one hit that answers the question best."""

import dataclasses
import functools
import re
from collections.abc import Callable, Sequence
from typing import Any, Literal

from rerank.answers.spans import Passage, overlapping, rows_named
from rerank.forking import delaying_forks
from rerank.ranking.results import Answer, RankedHit
from rerank.scorers.base import BaseScorer
from rerank.scorers.light.scorer import LightScorer
from rerank.scorers.loading import load_scorer
from rerank.text.chinese import HAN
from rerank.text.markup import without_markup

# Only one stretch of a very long text is cut into pieces. The model reads a few to choose it.
_STRETCH = 5_000
_STRETCHES_READ = 4
_WORD = re.compile(rf"[{HAN}]|[^\W{HAN}]+")

FoundBy = Literal["bm25", "vectors", "widening"]


class AnsweringHit(RankedHit):
    """Finds its answer when first asked, as most callers read few of them."""

    __slots__ = ("_find", "asked", "found_by")
    asked: str  # the question, with any spelling corrected
    found_by: FoundBy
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


def answering(
    ranked: RankedHit, query: str, start: int, scorer: BaseScorer | None, found_by: FoundBy
) -> RankedHit:
    """`start` is where the hit's text goes on after its title."""
    hit = AnsweringHit(*(getattr(ranked, field.name) for field in dataclasses.fields(ranked)))
    hit._find = functools.partial(find_answer, query, ranked.text, start, scorer)
    hit.asked, hit.found_by = query, found_by
    return hit


@delaying_forks()
def find_answer(query: str, text: str, start: int, scorer: BaseScorer | None) -> Answer | None:
    reader = reader_for(query, scorer)
    pieces = passage_of(query, text[start:], reader).pieces
    if not pieces:
        return None
    pieces = [pieces[at] for at in rows_named(query, pieces)] or pieces
    best = pieces[_best(query, [piece.text for piece in pieces], reader)]
    return Answer(best.text, start + best.start, start + best.end)


def reader_for(query: str, scorer: BaseScorer | None) -> LightScorer | None:
    """Return the model that reads the pieces. Any but a light one may be slow, or cost money."""
    reader = scorer if scorer is None or isinstance(scorer, LightScorer) else default_scorer()
    return reader if isinstance(reader, LightScorer) and not reader.cannot_read(query) else None


def passage_of(query: str, text: str, reader: LightScorer | None) -> Passage:
    stretches = overlapping(text, (0, len(text)), _STRETCH)
    if len(stretches) == 1:
        return Passage(text, stretches[0])
    plain, asked = without_markup(text), _words(query)

    def shared(span: tuple[int, int]) -> int:
        own = plain[slice(*span)].casefold()
        return sum(len(word) for word in asked if word in own)

    stretches = sorted(stretches, key=shared, reverse=True)[:_STRETCHES_READ]
    return Passage(text, stretches[_best(query, [plain[slice(*s)] for s in stretches], reader)])


def scores_of(query: str, texts: Sequence[str], reader: LightScorer | None) -> list[float]:
    """Without a model, count the letters of the words that a text shares with the question."""
    if reader:
        return reader.score(query, texts)
    asked = _words(query)
    return [sum(map(len, asked & _words(text))) for text in texts]


@functools.cache
def default_scorer() -> BaseScorer:
    return load_scorer("decatt")


def _best(query: str, texts: list[str], reader: LightScorer | None) -> int:
    scores = scores_of(query, texts, reader) if len(texts) > 1 else [0.0]
    return scores.index(max(scores))


def _known(answer: Answer | None) -> Answer | None:
    return answer


def _words(text: str) -> set[str]:
    return set(_WORD.findall(text.casefold()))
