"""A document compressor for LangChain."""

from collections.abc import Sequence
from typing import Any

from langchain_core.documents import BaseDocumentCompressor, Document
from pydantic import ConfigDict, Field

from rerank.integrations.documents import are_a_retrievers, rank_documents
from rerank.ranking.candidates import FirstStageKind


class RerankCompressor(BaseDocumentCompressor):
    """Returns copies of the best documents, with `relevance_score` in their metadata."""

    model_config = ConfigDict(extra="forbid")

    first_stage: FirstStageKind
    """What retrieved the documents: "bm25", "vector" or "hybrid"."""
    top_n: int | None = Field(3, ge=0)
    min_relevance: float | None = Field(None, ge=0, le=1)
    first_stage_weight: float | None = Field(None, ge=0, le=1)
    model: str = "decatt"
    device: str = "cpu"
    encoder: bool | str | None = None
    encoder_top: int | None = Field(20, ge=1)
    profile: str | None = None
    language: str = "auto"
    score_key: str = "score"
    """Where the metadata has the retriever's score. Unless given, it must agree with the order."""

    def compress_documents(
        self, documents: Sequence[Document], query: str, callbacks: Any = None
    ) -> Sequence[Document]:
        documents = list(documents)
        scores: list[Any] = [one.metadata.get(self.score_key) for one in documents]
        if "score_key" not in self.model_fields_set and not are_a_retrievers(scores):
            scores = [None] * len(documents)
        each = zip(documents, scores, strict=True)
        given = [(one.page_content, score, one.metadata) for one, score in each]
        best = []
        for at, score in rank_documents(self, query, given, self.top_n):
            best.append(documents[at].model_copy(deep=True))
            best[-1].metadata["relevance_score"] = score
        return best
