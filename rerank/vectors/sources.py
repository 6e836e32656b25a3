"""The vectors that a search can bring with its hits, in the order in which they are tried.

The third source, an encoder with its cache, needs only texts. So `Reranker` runs it itself, for
the best few hits of any call that has no similarities yet.
"""

from typing import TYPE_CHECKING

from rerank.forking import cached_property
from rerank.settings import Settings
from rerank.vectors.index_vectors import IndexVectors
from rerank.vectors.source import Comparison, Similarities, VectorSource

if TYPE_CHECKING:
    from rerank.vectors.field import VectorField


class VectorSources:
    def __init__(self, settings: Settings) -> None:
        self._settings, self.index = settings, IndexVectors(settings)

    @cached_property
    def field(self) -> "VectorField | None":
        if not self._settings.vector_field:
            return None
        from rerank.vectors.field import VectorField  # late, as most searches have none

        return VectorField(self._settings)

    def similarities(self, asked: Comparison) -> Similarities | None:
        sources: list[VectorSource | None] = [self.index, self.field] if asked.hits else []
        found = (source.similarities(asked) for source in sources if source)
        return next(filter(None, found), None)
