"""A question with its candidates: the unit of both training and evaluation."""

from dataclasses import dataclass


@dataclass
class Group:
    """Each list has one entry per text; None means that the source gives no such values."""

    query: str
    texts: list[str]
    labels: list[int] | None = None
    first_stage_scores: list[float] | None = None
    teacher_scores: list[float] | None = None
    id: str = ""
    text_ids: list[str] | None = None
    grades: list[int] | None = None  # of every relevant document, retrieved or not
    cosines: list[float] | None = None  # a sentence encoder's
