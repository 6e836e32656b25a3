"""Candidates' vectors as both backends keep them: in 8 bits, under a key made from the text."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rerank.errors import require
from rerank.indexer.records import StoredFields
from rerank.progress import progress_bar
from rerank.text.markup import without_markup

Vector = NDArray[np.int8]
Vectors = Mapping[int, Vector]  # by key
Progress = Callable[[int, int], None]  # takes how many more were found in a cache, and encoded


@dataclass(frozen=True)
class Encoding:
    """What made an index's vectors. It is part of the stamp, and only a new index changes it."""

    encoder: str  # a hub id, or an absolute path
    revision: str
    files: tuple[str, ...]
    dimension: int
    unrelated: float  # the cosine of unrelated texts, which is far above 0 for some encoders

    @classmethod
    def of(cls, stamp: Mapping[str, Any]) -> "Encoding | None":
        own = stamp.get("vectors")
        return cls(**own | {"files": tuple(own["files"])}) if own else None

    def facts(self) -> dict[str, Any]:
        return {"encoder": self.encoder, "revision": self.revision, "dimension": self.dimension}

    def similarities(self, question: Vector, vectors: Sequence[Vector | None]) -> list[float]:
        """Return cosines rescaled so that unrelated texts get 0. A missing vector gets NaN."""
        found = np.full(len(vectors), np.nan)
        if present := [at for at, vector in enumerate(vectors) if vector is not None]:
            found[present] = cosines(question, np.array([vectors[at] for at in present]))
        return ((found - self.unrelated) / (1 - self.unrelated)).tolist()


# Gives a question's vector for an index's encoding, or None if it cannot.
QuestionEncoder = Callable[[Encoding], Vector | None]


@dataclass
class TextEncoder:
    """`encode` keeps its work in a cache, so none is done twice even if the load is killed."""

    encoding: Encoding
    encode: Callable[[Sequence[str], list[str], None, Progress], list[Vector]]
    encoded: int = 0
    notices: list[str] = field(default_factory=list)

    def vectors(self, texts: Mapping[int, str]) -> dict[int, Vector]:
        """Take and return values by key."""
        if not texts:
            return {}
        with progress_bar("Encoding", len(texts)) as advance:

            def done(cached: int, encoded: int) -> None:
                self.encoded += encoded
                advance(cached + encoded)

            vectors = self.encode(list(texts.values()), self.notices, None, done)
        return dict(zip(texts, vectors, strict=True))


def text_of(source: StoredFields) -> str:
    return without_markup(f"{source['title']} {source['text']}".strip())


def key_of(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), signed=True)


def cosines(question: Vector, vectors: NDArray[np.int8]) -> NDArray[np.float32]:
    simsimd = require("simsimd", extra="vectors", purpose="Searching vectors")
    return 1 - np.asarray(simsimd.cdist(question[None], vectors, "cosine", out_dtype="float32"))[0]
