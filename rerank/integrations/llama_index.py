"""A node postprocessor for LlamaIndex."""

from llama_index.core.postprocessor.types import BaseNodePostprocessor
from llama_index.core.schema import NodeWithScore, QueryBundle
from pydantic import Field

from rerank.errors import InputError
from rerank.integrations.documents import rank_documents
from rerank.ranking.candidates import FirstStageKind


class RerankPostprocessor(BaseNodePostprocessor):
    """Returns the best nodes, each in a new `NodeWithScore`."""

    first_stage: FirstStageKind
    """What retrieved the nodes: "bm25", "vector" or "hybrid"."""
    top_n: int | None = Field(3, ge=0)
    min_relevance: float | None = Field(None, ge=0, le=1)
    first_stage_weight: float | None = Field(None, ge=0, le=1)
    model: str = "decatt"
    device: str = "cpu"
    encoder: bool | str | None = None
    encoder_top: int | None = Field(20, ge=1)
    profile: str | None = None
    language: str = "auto"

    @classmethod
    def class_name(cls) -> str:
        return "RerankPostprocessor"

    def _postprocess_nodes(
        self, nodes: list[NodeWithScore], query_bundle: QueryBundle | None = None
    ) -> list[NodeWithScore]:
        if query_bundle is None:
            raise InputError("Re-ranking needs the question. Pass query_str or query_bundle.")
        given = [(one.get_content(), one.score, one.metadata) for one in nodes]
        best = rank_documents(self, query_bundle.query_str, given, self.top_n)
        return [NodeWithScore(node=nodes[at].node, score=score) for at, score in best]
