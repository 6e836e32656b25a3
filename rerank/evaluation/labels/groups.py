"""A question with its candidates: the unit of both training and evaluation."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from rerank.ranking.candidates import Candidates, read_candidates
from rerank.vectors.source import CALLERS_ENCODER, EncoderInfo, Similarities


@dataclass
class Group:
    """Each list has one entry per text; None means that the source gives no such values."""

    query: str
    texts: list[str]
    labels: Sequence[float] | None = None
    first_stage_scores: list[float] | None = None
    teacher_scores: list[float] | None = None
    id: str = ""
    text_ids: list[str] | None = None
    grades: list[float] | None = None  # of every relevant document, retrieved or not
    cosines: list[float] | None = None  # a sentence encoder's
    encoder: EncoderInfo = CALLERS_ENCODER
    # With clicks: the ids that users were shown, and how much the question counts.
    shown: frozenset[str] | None = None
    weight: float = 1
    judged: frozenset[str] | None = None  # with a judge: the ids that it read
    sure: dict[str, float] | None = None  # how surely each judged document is right, from 0 to 1
    searched: str | None = None  # the index that gave the texts
    has_ids: bool = True  # and not just positions
    metadata: list[Any] | None = field(default=None, compare=False)  # each text's other fields

    def hits(self) -> Candidates:
        """Return the texts as `Reranker.rank` takes them."""
        scored = zip(self.texts, self.first_stage_scores or [], strict=True)
        hits: list[dict[str, Any]] = [{"text": text, "_score": score} for text, score in scored]
        ids = self.text_ids if self.has_ids else None
        for key, column in (("_id", ids), ("metadata", self.metadata)):
            for hit, value in zip(hits, column or (), strict=False):
                hit[key] = value
        candidates = read_candidates(hits, "text")
        candidates.searched = self.searched
        if self.cosines is not None:
            candidates.similarities = Similarities(self.cosines, self.encoder)
        return candidates

    def only(self, positions: Sequence[int]) -> "Group":
        """Keep these texts, in this order."""
        names = (
            "labels",
            "first_stage_scores",
            "teacher_scores",
            "cosines",
            "text_ids",
            "metadata",
        )
        lists = {name: getattr(self, name) for name in names}
        moved = {name: [values[n] for n in positions] for name, values in lists.items() if values}
        return replace(self, texts=[self.texts[n] for n in positions], **moved)  # type: ignore[arg-type]
