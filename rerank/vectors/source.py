"""The one interface to a hit's similarity with the question, wherever its vector is kept."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from rerank.indexer.vectors import Encoding, Vector

Hit = Mapping[str, Any]


class EncoderInfo(NamedTuple):
    """What ranking needs to know of an encoder."""

    name: str
    multilingual: bool

    def reads(self, language: str) -> bool:
        """Its vocabulary tells an English encoder from a Chinese one, but from no other."""
        return self.multilingual or language in ("en", "zh")


CALLERS_ENCODER = EncoderInfo("", multilingual=True)  # which they chose for their own texts


class Similarities(NamedTuple):
    values: Sequence[float]  # about 0 for an unrelated text; NaN for a hit with no vector
    encoder: EncoderInfo = CALLERS_ENCODER


class Cluster(Protocol):
    """Where the hits came from, with the credentials of whoever asked for them."""

    def search(self, body: dict[str, Any]) -> list[Hit] | None:
        """Return the hits, or None if the search is refused."""

    def read(self, target: str) -> dict[str, Any]:
        """Return the reply to a GET, or {} if it is refused."""


@dataclass
class Comparison:
    """A question and its hits, with whatever their search brought that a source can use."""

    question: str
    hits: Sequence[Any]
    texts_of: Callable[[Any], list[str]] = lambda hit: [hit]  # one for each field
    encoding: Encoding | None = None  # of an index of ours
    stored: Sequence[Vector | None] = ()  # that index's vector for each hit
    cluster: Cluster | None = None
    query_vector: Sequence[float] | None = None  # the search's own
    deadline: float | None = None
    notices: list[str] = field(default_factory=list)


class VectorSource(Protocol):
    def similarities(self, asked: Comparison) -> Similarities | None:
        """Return None if these hits have no vectors here. Raise ModelError if they are unusable."""
