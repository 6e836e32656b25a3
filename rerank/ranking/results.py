"""What `Reranker.rank` returns."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, overload

from rerank.ranking.hits import described, with_score

_STEP = 2e-7  # between equal scores, so that they still fall in single precision

SkipReason = Literal[
    "no-hits", "no-text", "no-model", "unreadable-query", "timeout", "scoring-failed"
]


@dataclass(frozen=True, slots=True)
class Answer:
    # Readable: without HTML's tags or Markdown's marks, and a table's row with its header.
    text: str
    start: int  # offsets into the hit's `text`
    end: int


@dataclass(slots=True)
class RankedHit:
    index: int  # position in the caller's `hits`
    id: Any  # the hit's `_id` or `id`, or None
    text: str
    hit: Any  # the caller's own object, untouched
    score: float  # gives the order; comparable inside one ranking only
    # From 0 to 1, of the question and this text. None if the hit was not scored.
    relevance: float | None
    first_stage_score: float | None
    # In log-odds, what each signal and constraint gave, such as "model" or "near_miss".
    parts: dict[str, float]

    @property
    def title(self) -> str:
        return described(self.hit).title

    @property
    def source(self) -> str:
        """The link to cite, or else the name of its file. Empty if it has neither."""
        return described(self.hit).source

    @property
    def metadata(self) -> dict[str, Any]:
        return described(self.hit).metadata

    @property
    def answer(self) -> Answer | None:
        """In a result of `ask`, the piece of it that answers best. None if it has only a title."""
        return None


@dataclass(frozen=True, slots=True)
class BestAnswer(Answer):
    """The answer to a question, of all that its best hits offer."""

    hit: RankedHit = field(repr=False)  # where it stands, even if that is on another page
    confidence: float | None  # the chance that it is right; None if no model judged it

    @property
    def id(self) -> Any:
        return self.hit.id


class HitsOnDemand(Sequence[RankedHit]):
    """Most callers read the first ten of a hundred, so each hit is made when it is first read."""

    def __init__(self, positions: list[int], make: Callable[[int], RankedHit]) -> None:
        self._positions, self._make = positions, make
        self._made: dict[int, RankedHit] = {}

    def __len__(self) -> int:
        return len(self._positions)

    def __getitem__(self, place: Any) -> Any:
        at = self._positions[place]
        return tuple(map(self._hit, at)) if isinstance(place, slice) else self._hit(at)

    def __iter__(self) -> Iterator[RankedHit]:
        return map(self._hit, self._positions)

    def __eq__(self, other: Any) -> bool:
        return tuple(self) == tuple(other)

    def __reduce__(self) -> Any:
        return tuple, (tuple(self),)

    def _hit(self, at: int) -> RankedHit:
        return self._made.get(at) or self._made.setdefault(at, self._make(at))


class Ranking(Sequence[RankedHit]):
    """Hits, best first, with `notices` on anything that was cut, skipped or left out.

    `answer` is the best that `ask` found, sure or not. `answered` says whether it is sure enough,
    or after `rank` whether any hit of the call is relevant enough. It is None if none was scored.
    `skipped` is None if the model scored the hits, and otherwise says why it did not.
    """

    query_used: str | None = None  # the question as the hits spell it, where that differs
    language: str | None = None  # the ISO 639 code that the call was read in
    first_stage_weight: float | None = None  # in the fusion: stated, or estimated for this query

    def __init__(
        self,
        query: str,
        hits: Iterable[RankedHit],
        notices: Iterable[str] = (),
        answered: bool | None = None,
        skipped: SkipReason | None = None,
        answer: BestAnswer | None = None,
    ) -> None:
        self.query = query
        self.notices = list(notices)
        self.answered = answered
        self.skipped = skipped
        self.answer = answer
        self._hits = hits if isinstance(hits, HitsOnDemand) else tuple(hits)

    @overload
    def __getitem__(self, position: int) -> RankedHit: ...
    @overload
    def __getitem__(self, position: slice) -> "Ranking": ...
    def __getitem__(self, position: int | slice) -> "RankedHit | Ranking":
        if isinstance(position, slice):
            return self.with_hits(self._hits[position])
        return self._hits[position]

    def __iter__(self) -> Iterator[RankedHit]:
        return iter(self._hits)

    def __len__(self) -> int:
        return len(self._hits)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Ranking) and vars(self) == vars(other)

    def __repr__(self) -> str:
        return f"<Ranking of {len(self)} hits for {self.query!r}, notices={self.notices}>"

    def with_hits(self, hits: Iterable[RankedHit], **changes: Any) -> "Ranking":
        """Return a copy that has other hits, and other values for the attributes named."""
        twin = object.__new__(type(self))  # `copy` is slow, and every page is a slice
        vars(twin).update(vars(self), _hits=tuple(hits), notices=list(self.notices))
        vars(twin).update(changes)
        return twin

    def to_hits(self) -> list[Any]:
        """Return copies of the caller's hits, in the new order and with the new `_score`."""
        return [with_score(ranked.hit, ranked.score) for ranked in self]

    def to_dict(self) -> dict[str, Any]:
        """Return plain JSON types."""
        results = [
            {
                "index": ranked.index,
                "id": _plain(ranked.id),
                "text": ranked.text,
                "score": ranked.score,
                "relevance": ranked.relevance,
                "first_stage_score": ranked.first_stage_score,
            }
            | ({"answer": asdict(ranked.answer)} if ranked.answer else {})
            for ranked in self
        ]
        whole: dict[str, Any] = {
            "query": self.query,
            "query_used": self.query_used,
            "language": self.language,
            "results": results,
            "answered": self.answered,
            "notices": list(self.notices),
        }
        if best := self.answer:
            own = {name: getattr(best, name) for name in ("text", "start", "end", "confidence")}
            whole["answer"] = own | {"id": _plain(best.id)}
        return whole


def falling_relevances(ranking: Ranking) -> list[float]:
    """Return a score for each hit that a client can both sort and threshold by.

    They are the hits' relevances, handed out from the top, so a threshold keeps as many hits as
    it would of the pairs' own. If no model scored the hits, no threshold should drop them all.
    """
    known = sorted((hit.relevance or 0.0 for hit in ranking), reverse=True)
    if all(hit.relevance is None for hit in ranking):
        known = [bool(hit.text) * (1 - at / 2 / len(known)) for at, hit in enumerate(ranking)]
    return list(itertools.accumulate(known, lambda above, own: max(0, min(own, above - _STEP))))


def _plain(identifier: Any) -> str | int | None:
    return identifier if isinstance(identifier, str | int | None) else str(identifier)
