"""Encoding the texts of one load."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from rerank.indexer.vectors import Encoding, Vector
from rerank.progress import progress_bar

Progress = Callable[[int, int], None]  # takes how many more were found in a cache, and encoded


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
