"""The rerank routes of TEI, Cohere and Jina."""

import math
import time
import uuid
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field, StrictInt

from rerank import __version__
from rerank.errors import InputError
from rerank.limits import MAX_DOCUMENTS, MAX_FIELDS, MAX_TEXT_CHARACTERS
from rerank.ranking.hits import read_hits
from rerank.ranking.reranker import pair_relevances
from rerank.ranking.results import falling_relevances
from rerank.scorers.base import OutOfTimeError
from rerank.scorers.light.words import split_words
from rerank.service.bodies import documented, parse_body, validated
from rerank.service.config import SCORING_SECONDS, ServiceConfig
from rerank.service.deployment import Deployment
from rerank.service.metrics import Metrics
from rerank.service.replies import RefusalError, busy, json_reply
from rerank.service.request_scope import endpoint
from rerank.service.routing import PAIR_PATHS
from rerank.service.scoring import OverloadedError, ScoringPool
from rerank.service.threads import RequestThreads
from rerank.service.trace import current_trace

_UNSCORED_LOGIT = -100.0
_LARGE_BYTES = 256 * 2**10
# OpenSearch casts a score to Double, and its parser makes a BigDecimal of a longer number.
_DECIMALS = 8


class _Pairs(BaseModel):
    """Other keys, such as `model`, are accepted and ignored."""

    query: str
    scores: Literal["ranked", "pair"] = Field(
        "ranked", description='"pair" scores each text alone. It can be a URL parameter too.'
    )
    top_n: Annotated[StrictInt, Field(ge=0)] | None = None
    top_k: StrictInt | None = Field(None, description="Another name for top_n. 0 or less is all.")

    @property
    def count(self) -> int | None:
        if self.top_n is None and self.top_k and self.top_k > 0:
            return self.top_k
        return self.top_n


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
    def __init__(self, config: ServiceConfig, deployment: Deployment) -> None:
        self._config, self._deployment = config, deployment
        self._threads = RequestThreads(config.queue)
        # Pools of their own, so that large calls hold up neither searches nor small calls.
        self._small, self._large = (ScoringPool(config.timeout) for _ in range(2))

    def routes(self, metrics: Metrics) -> APIRouter:
        async def rerank(request: Request, body: bytes) -> Response:
            """Score texts for a question, best first.

            `texts` on /rerank get Text Embeddings Inference's reply, `[{index, score, text?}]`.
            `documents` get Cohere's and Jina's, `{results: [{index, relevance_score, document?}]}`.
            """
            return await self._threads.run(lambda: self._in_turn(request, body))

        router = APIRouter(tags=["Rerank"])
        for path in PAIR_PATHS:
            docs = documented(TeiRequest if path == "/rerank" else CohereRequest)
            router.post(path, openapi_extra=docs)(endpoint(rerank, metrics))
        router.get("/info")(self.info)
        return router

    async def info(self) -> dict[str, Any]:
        """What Text Embeddings Inference says of its model. Dify asks before it re-ranks."""
        labels = {"id2label": {"0": "LABEL_0"}, "label2id": {"LABEL_0": 0}}
        return {
            "model_id": self._deployment.models.pairs.names.model,
            "model_type": {"reranker": labels},
            "max_concurrent_requests": self._config.queue,
            "max_input_length": MAX_TEXT_CHARACTERS,
            "max_client_batch_size": MAX_DOCUMENTS,
            "auto_truncate": True,
            "version": __version__,
        }

    def _in_turn(self, request: Request, body: bytes) -> Response:
        pool = self._large if len(body) > _LARGE_BYTES else self._small
        try:
            return pool.run(
                lambda: self._answer(request, body), time.perf_counter() + SCORING_SECONDS
            )
        except OverloadedError:
            raise busy("The service is busy") from None
        except OutOfTimeError:
            message = f"Scoring would take over {SCORING_SECONDS} seconds. Try again, or send less."
            raise RefusalError(503, message, {"Retry-After": "1"}) from None

    def _answer(self, request: Request, body: bytes) -> Response:
        path, given = request.scope["path"], parse_body(body)
        if isinstance(given, dict) and "scores" in request.query_params:
            given["scores"] = request.query_params["scores"]  # for clients that take only a URL
        has_documents = isinstance(given, dict) and "documents" in given and "texts" not in given
        if path == "/rerank" and not has_documents:
            return self._texts_reply(validated(TeiRequest, given))
        return self._documents_reply(validated(CohereRequest, given), is_v1=path != "/v2/rerank")

    def _texts_reply(self, asked: TeiRequest) -> Response:
        results = []
        for at, score in self._rank(asked, asked.texts):
            result: dict[str, Any] = {
                "index": at,
                "score": _logit(score) if asked.raw_scores else score,
            }
            results.append(
                result | {"text": asked.texts[at] or ""} if asked.return_text else result
            )
        return json_reply(results)

    def _documents_reply(self, asked: CohereRequest, is_v1: bool) -> Response:
        texts = _texts(asked)
        results = []
        for at, score in self._rank(asked, texts):
            result: dict[str, Any] = {"index": at, "relevance_score": score}
            # Jina's clients expect documents back unless they decline them.
            if is_v1 if asked.return_documents is None else asked.return_documents:
                given = asked.documents[at]
                own = given if isinstance(given, dict) else {"text": given or ""}
                result["document"] = {"text": texts[at]} | own
            results.append(result)
        reply: dict[str, Any] = {
            "id": str(uuid.uuid4()),
            "model": current_trace.get().names.model,
            "results": results,
            "meta": {
                "api_version": {"version": "1" if is_v1 else "2"},
                "billed_units": {"search_units": 1},  # LangChain4j's client needs it
            },
        }
        if notices := current_trace.get().notices:
            reply["meta"]["warnings"] = notices
        if is_v1:
            reply["usage"] = {
                "total_tokens": sum(len(split_words(t)) for t in [asked.query, *texts])
            }
        return json_reply(reply)

    def _rank(self, asked: _Pairs, texts: list[str] | list[str | None]) -> list[tuple[int, float]]:
        trace = current_trace.get()
        reranker, trace.names = self._deployment.models.pairs
        if asked.scores == "pair":
            deadline = time.perf_counter() + SCORING_SECONDS
            own, trace.notices = pair_relevances(reranker, asked.query, texts, deadline)
            scored = sorted(enumerate(one or 0.0 for one in own), key=lambda pair: -pair[1])
            trace.outcomes = [None if any(own) else "unreadable-query"]
        else:
            ranking = reranker.rank(asked.query, texts, timeout=SCORING_SECONDS)
            scored = list(
                zip((hit.index for hit in ranking), falling_relevances(ranking), strict=True)
            )
            trace.outcomes, trace.notices = [ranking.skipped], ranking.notices
        # These shapes cannot mark the order given, nor scores that lack the encoder's part.
        reasons = [reason for _, reason in trace.fallbacks]
        if "timeout" in reasons:
            raise OutOfTimeError
        if "scoring-failed" in reasons:
            raise RefusalError(500, "The model failed. The service's log has the cause.")
        # Elasticsearch needs every index back, and OpenSearch a number with a decimal point.
        return [(at, round(float(score), _DECIMALS)) for at, score in scored[: asked.count]]


def _texts(asked: CohereRequest) -> list[str]:
    try:
        return [found.text for found in read_hits(asked.documents, asked.rank_fields or "text")]
    except InputError as error:  # which names the argument as Python does
        raise RefusalError(422, str(error).replace("`field`", "rank_fields")) from None


def _logit(score: float) -> float:
    odds = score / max(1 - score, 10**-_DECIMALS)
    return round(math.log(odds), _DECIMALS) if score else _UNSCORED_LOGIT
