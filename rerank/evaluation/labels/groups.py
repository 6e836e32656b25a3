"""A question with its candidates: the unit of both training and evaluation."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from rerank.ranking.candidates import Candidates, read_candidates
from rerank.vectors.source import CALLERS_ENCODER, EncoderInfo, Similarities

_BY_TEXT = (
    "texts", "labels", "first_stage_scores", "teacher_scores", "text_ids", "cosines", "metadata",
    "title_ends",
)  # fmt: skip


@dataclass
class Group:
    """Each list has one entry per text, or is empty if the source gives no such values."""

    query: str
    texts: list[str]
    labels: Sequence[float] = ()
    first_stage_scores: Sequence[float] = ()
    teacher_scores: Sequence[float] = ()
    id: str = ""
    text_ids: Sequence[str] = ()
    grades: Sequence[float] = ()  # of every relevant document, retrieved or not
    cosines: Sequence[float] = ()  # a sentence encoder's
    encoder: EncoderInfo = CALLERS_ENCODER
    # With clicks: the ids that users were shown, and how much the question counts.
    shown: frozenset[str] | None = None
    weight: float = 1
    judged: frozenset[str] | None = None  # with a judge: the ids that it read
    sure: dict[str, float] | None = None  # how surely each judged document is right, from 0 to 1
    searched: str | None = None  # the index that gave the texts
    has_ids: bool = True  # and not just positions
    metadata: Sequence[Any] = field(default=(), compare=False)  # each text's other fields
    title_ends: Sequence[int] = ()  # a FAQ's entry is answered by its title

    def hits(self) -> Candidates:
        """Return the texts as `Reranker.rank` takes them."""
        scored = zip(self.texts, self.first_stage_scores, strict=True)
        hits: list[dict[str, Any]] = [{"text": text, "_score": score} for text, score in scored]
        ids = self.text_ids if self.has_ids else ()
        for key, column in (("_id", ids), ("metadata", self.metadata)):
            for hit, value in zip(hits, column or (), strict=False):
                hit[key] = value
        candidates = read_candidates(hits, "text")
        candidates.searched = self.searched
        if self.cosines:
            candidates.similarities = Similarities(self.cosines, self.encoder)
        return candidates

    def only(self, positions: Sequence[int]) -> "Group":
        """Keep these texts, in this order."""
        lists = {name: values for name in _BY_TEXT if (values := getattr(self, name))}
        moved: Any = {name: [values[n] for n in positions] for name, values in lists.items()}
        return replace(self, **moved)
