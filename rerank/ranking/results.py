"""What `Reranker.rank` returns."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, overload

from rerank.ranking.hits import with_score

SkipReason = Literal[
    "no-hits", "no-text", "no-model", "unreadable-query", "timeout", "scoring-failed"
]


@dataclass(frozen=True, slots=True)
class Answer:
    text: (
        str  # readable: without HTML's tags or Markdown's marks, and a table's row with its header
    )
    start: int  # offsets into the hit's `text`
    end: int


@dataclass(slots=True)
class RankedHit:
    index: int  # position in the caller's `hits`
    id: Any  # the hit's `_id` or `id`, or None
    text: str
    hit: Any  # the caller's own object, untouched
    score: float  # gives the order; comparable inside one ranking only
    relevance: float | None  # 0 to 1, from this pair alone; None if the hit was not scored
    first_stage_score: float | None
    # In log-odds, what each signal and constraint gave, such as "model" or "near_miss".
    parts: dict[str, float]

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


class Ranking(Sequence[RankedHit]):
    """Hits, best first, with `notices` on anything that was cut, skipped or left out.

    `answer` is the best that `ask` found, sure or not. `answered` says whether it is sure enough,
    or after `rank` whether any hit of the call is relevant enough. It is None if none was scored.
    `skipped` is None if the model scored the hits, and otherwise says why it did not.
    """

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
        self._hits = tuple(hits)

    @overload
    def __getitem__(self, position: int) -> RankedHit: ...
    @overload
    def __getitem__(self, position: slice) -> "Ranking": ...
    def __getitem__(self, position: int | slice) -> "RankedHit | Ranking":
        if isinstance(position, slice):
            hits = self._hits[position]
            return Ranking(self.query, hits, self.notices, self.answered, self.skipped, self.answer)
        return self._hits[position]

    def __iter__(self) -> Iterator[RankedHit]:
        return iter(self._hits)

    def __len__(self) -> int:
        return len(self._hits)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Ranking) and vars(self) == vars(other)

    def __repr__(self) -> str:
        return f"<Ranking of {len(self)} hits for {self.query!r}, notices={self.notices}>"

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
            "results": results,
            "answered": self.answered,
            "notices": list(self.notices),
        }
        if best := self.answer:
            own = {name: getattr(best, name) for name in ("text", "start", "end", "confidence")}
            whole["answer"] = own | {"id": _plain(best.id)}
        return whole


def _plain(identifier: Any) -> str | int | None:
    return identifier if isinstance(identifier, str | int | None) else str(identifier)
