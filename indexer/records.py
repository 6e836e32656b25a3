"""A record, and the candidates that stand for it in an index."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

# What an index stores and a hit's `_source` holds: title, text, metadata and document (the
# record's id). A sentence adds start and end.
StoredFields = dict[str, Any]
SOURCE_KEYS = ("title", "text", "metadata", "document", "start", "end")
# A record's first sentence also carries the whole text under this key, for export.
WHOLE_TEXT = "whole_text"
SENTENCE_MARK = "#s"
ORIGIN = "rerank_origin"  # on a record's first candidate. No hit shows it


class Origin(NamedTuple):
    """Which version of which file a record is from, and where it stands there."""

    source: str  # the id of the folder or file that was loaded
    path: str  # inside that, with the escapes of a URL
    kind: Literal["passage", "row", "id"]  # the last is a row with an id of its own
    version: str  # a hash of the file's bytes, a dot, and a hash of how they were read
    number: int
    is_last: bool


@dataclass(slots=True)
class Record:
    id: str
    title: str
    text: str
    metadata: dict[str, Any]
    where: str = ""  # the file and line that it came from
    split: bool = False  # whether an index holds it as sentences
    kind: Literal["row", "passage", "line"] = "row"  # the last two are parts of a document
    origin: Origin | None = None

    def to_dict(self) -> dict[str, Any]:
        return {"id": self.id, "title": self.title, "text": self.text, "metadata": self.metadata}

    @classmethod
    def from_source(cls, source: StoredFields) -> "Record":
        text = source[WHOLE_TEXT if WHOLE_TEXT in source else "text"]
        record = cls(source["document"], source["title"], text, source["metadata"])
        record.split = "start" in source
        record.origin = Origin(*source[ORIGIN]) if ORIGIN in source else None
        return record


def own_hit(identifier: str, score: float, source: StoredFields) -> dict[str, Any]:
    """A hit from an index that has the stamp. Every other has the server's `_index` too."""
    return {"_id": identifier, "_score": score, "_source": source}


def is_own_hit(hit: Mapping[str, Any]) -> bool:
    return "_index" not in hit and isinstance(hit.get("_source", {}).get("metadata"), dict)


def candidates(record: Record, *, split: bool = False) -> list[tuple[str, StoredFields]]:
    """Return the (id, source) of each thing that a search can find for this record."""
    whole = {
        "title": record.title,
        "text": record.text,
        "metadata": record.metadata,
        "document": record.id,
    }
    first = {ORIGIN: list(record.origin)} if record.origin else {}
    if not (split or record.split):
        return [(record.id, whole | first)]
    from rerank.text.sentences import sentence_spans

    sentences = [
        (
            f"{record.id}{SENTENCE_MARK}{number}",
            whole | {"text": record.text[start:end], "start": start, "end": end},
        )
        for number, (start, end) in enumerate(sentence_spans(record.text) or [(0, 0)], 1)
    ]
    sentences[0][1].update(first | {WHOLE_TEXT: record.text})
    return sentences
