"""A ranker for Haystack."""

import dataclasses
from collections.abc import Sequence

from haystack import Document, component

from rerank.integrations.documents import rank_documents, reranker_of
from rerank.ranking.candidates import FirstStageKind


@component
class RerankRanker:
    """Returns copies of the best documents, with their new scores.

    :param first_stage: what retrieved the documents: "bm25", "vector" or "hybrid".
    :param meta_fields_to_embed: the keys of `meta`, such as a title, to read before the content.
    """

    def __init__(
        self,
        *,
        first_stage: FirstStageKind,
        top_k: int = 10,
        min_relevance: float | None = None,
        first_stage_weight: float | None = None,
        model: str = "decatt",
        device: str = "cpu",
        meta_fields_to_embed: Sequence[str] | None = None,
        encoder: bool | str | None = None,
        encoder_top: int | None = 20,
        profile: str | None = None,
        language: str = "auto",
    ) -> None:
        # Haystack serialises a component by the attributes that are named as its arguments are.
        self.first_stage, self.top_k, self.min_relevance = first_stage, top_k, min_relevance
        self.first_stage_weight, self.model, self.device = first_stage_weight, model, device
        self.meta_fields_to_embed = list(meta_fields_to_embed or ())
        self.encoder, self.encoder_top, self.profile = encoder, encoder_top, profile
        self.language = language

    def warm_up(self) -> None:
        reranker_of(self)

    @component.output_types(documents=list[Document])
    def run(
        self, query: str, documents: list[Document], top_k: int | None = None
    ) -> dict[str, list[Document]]:
        given = [(self._text(one), one.score, one.meta) for one in documents]
        ranked = rank_documents(self, query, given, self.top_k if top_k is None else top_k)
        best = [(documents[at], score) for at, score in ranked]
        copies = [dataclasses.replace(one, score=score, meta=dict(one.meta)) for one, score in best]
        return {"documents": copies}

    def _text(self, document: Document) -> str:
        parts = [*map(document.meta.get, self.meta_fields_to_embed), document.content]
        return " ".join(map(str, filter(None, parts)))
