"""The rerank routes of TEI, Cohere and Jina. A score here comes from its pair alone."""

import uuid
from typing import Annotated, Any

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field, StrictInt

from rerank.errors import InputError
from rerank.ranking.hits import read_hits
from rerank.ranking.results import RankedHit, Ranking
from rerank.reranker import Reranker
from rerank.scorers.light.words import split_words
from rerank.service.bodies import documented, parse_as
from rerank.service.config import MAX_DOCUMENTS, MAX_FIELDS, SCORING_SECONDS
from rerank.service.replies import RefusalError, json_reply
from rerank.service.threads import RequestThreads
from rerank.service.trace import current_trace

_UNSCORED_LOGIT = -100.0


class _Pairs(BaseModel):
    """Other keys, such as `model`, are accepted and ignored."""

    query: str
    top_n: Annotated[StrictInt, Field(ge=0)] | None = None


class TeiRequest(_Pairs):
    texts: list[str | None] = Field(max_length=MAX_DOCUMENTS)
    return_text: bool | None = None
    raw_scores: bool | None = Field(None, description="Logits, in place of scores from 0 to 1.")


class CohereRequest(_Pairs):
    documents: list[str | dict[str, Any] | None] = Field(max_length=MAX_DOCUMENTS)
    rank_fields: list[Annotated[str, Field(max_length=200)]] | None = Field(
        None, max_length=MAX_FIELDS, description='The keys to read in objects. By default, "text".'
    )
    return_documents: bool | None = Field(None, description="By default true on v1, false on v2.")


class PairRoutes:
    def __init__(self, reranker: Reranker, model_name: str) -> None:
        self._reranker = reranker
        self._model_name = model_name

    def routes(self, threads: RequestThreads) -> APIRouter:
        router = APIRouter(tags=["Rerank"])
        router.post("/rerank", openapi_extra=documented(TeiRequest))(threads.endpoint(self.rerank))
        endpoint = threads.endpoint(self.rerank_documents)
        for path in ("/v2/rerank", "/v1/rerank"):
            router.post(path, openapi_extra=documented(CohereRequest))(endpoint)
        return router

    def rerank(self, _: Request, body: bytes) -> Response:
        """Text Embeddings Inference's shape: `[{index, score, text?}]`, best first."""
        asked = parse_as(TeiRequest, body)
        results = []
        for ranked in self._rank(asked.query, asked.texts)[: asked.top_n]:
            logit = ranked.parts.get("model", _UNSCORED_LOGIT)
            result = {"index": ranked.index, "score": logit if asked.raw_scores else _score(ranked)}
            results.append(result | {"text": ranked.hit or ""} if asked.return_text else result)
        return json_reply(results)

    def rerank_documents(self, request: Request, body: bytes) -> Response:
        """Cohere's and Jina's shape: `{results: [{index, relevance_score, document?}]}`."""
        asked, is_v1 = parse_as(CohereRequest, body), request.scope["path"] == "/v1/rerank"
        texts = _texts(asked)
        ranking = self._rank(asked.query, texts)
        results = []
        for ranked in ranking[: asked.top_n]:
            result: dict[str, Any] = {"index": ranked.index, "relevance_score": _score(ranked)}
            # Jina's clients expect documents back unless they decline them.
            if is_v1 if asked.return_documents is None else asked.return_documents:
                given = asked.documents[ranked.index]
                own = given if isinstance(given, dict) else {"text": given or ""}
                result["document"] = {"text": ranked.text} | own
            results.append(result)
        reply: dict[str, Any] = {
            "id": str(uuid.uuid4()),
            "model": self._model_name,
            "results": results,
            "meta": {"api_version": {"version": "1" if is_v1 else "2"}},
        }
        if ranking.notices:
            reply["meta"]["warnings"] = ranking.notices
        if is_v1:
            reply["usage"] = {
                "total_tokens": sum(len(split_words(t)) for t in [asked.query, *texts])
            }
        return json_reply(reply)

    def _rank(self, query: str, texts: list[str] | list[str | None]) -> Ranking:
        trace = current_trace.get()
        with trace.stage("rerank"):
            ranking = self._reranker.rank(query, texts, timeout=SCORING_SECONDS)
        # The order given would pass for the model's here, since these shapes cannot mark it.
        if ranking.skipped == "timeout":
            message = f"Scoring would take over {SCORING_SECONDS} seconds. Try again, or send less."
            raise RefusalError(503, message, {"Retry-After": "1"})
        if ranking.skipped == "scoring-failed":
            raise RefusalError(500, "The model failed. The service's log has the cause.")
        trace.skipped, trace.notices = ranking.skipped, ranking.notices
        return ranking


def _texts(asked: CohereRequest) -> list[str]:
    try:
        return [found.text for found in read_hits(asked.documents, asked.rank_fields or "text")]
    except InputError as error:  # which names the argument as Python does
        raise RefusalError(422, str(error).replace("`field`", "rank_fields")) from None


def _score(ranked: RankedHit) -> float:
    """Elasticsearch needs every index back, and OpenSearch a number with a decimal point."""
    return ranked.relevance or 0.0
