"""`/ask`: a question to the configured index."""

from typing import Annotated, Any

from elasticsearch import ApiError
from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, ConfigDict, Field, StrictInt

from rerank.errors import BackendError, IndexNotFoundError, ModelError
from rerank.ranking.results import Ranking
from rerank.results import results_json
from rerank.search import Searcher, with_client
from rerank.service.bodies import documented, parse_as
from rerank.service.config import MAX_DOCUMENTS, MAX_EXPLAINED, PAIR_SECONDS, ServiceConfig
from rerank.service.proxy.cluster import Cluster, gateway_status
from rerank.service.replies import RefusalError, json_reply
from rerank.service.scoring import ServedReranker
from rerank.service.threads import RequestThreads
from rerank.service.trace import current_trace


class AskRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")  # a misspelt `filters` must not widen a search

    query: str
    top_n: StrictInt = Field(5, ge=0, le=MAX_DOCUMENTS)
    offset: StrictInt = Field(0, ge=0)
    depth: Annotated[StrictInt, Field(ge=1, le=MAX_DOCUMENTS)] | None = None
    filters: dict[str, Any] | None = None
    collapse: bool = False
    min_relevance: float | None = Field(None, ge=0, le=1)
    explain: bool = Field(
        False, description="Add each result's alignment, and BM25's own page as `first_stage`."
    )


class AskRoute:
    def __init__(
        self, config: ServiceConfig, cluster: Cluster | None, reranker: ServedReranker
    ) -> None:
        self._timeout = config.timeout
        self._cluster = cluster
        self._reranker = reranker
        self._searcher = Searcher(
            config.settings, es=cluster.client if cluster else None, reranker=reranker
        )

    def routes(self, threads: RequestThreads) -> APIRouter:
        router = APIRouter(tags=["Questions"])

        @router.post("/ask", openapi_extra=documented(AskRequest))
        async def ask(request: Request) -> Response:
            """Search the service's index and re-rank, answering as `rerank ask --json` does."""
            return await threads.answer(request, self._ask)

        return router

    def _ask(self, request: Request, body: bytes) -> Response:
        asked = parse_as(AskRequest, body)
        options = asked.model_dump(exclude={"query", "explain"})
        if not asked.explain:
            return json_reply(results_json(self._ranking(request, asked.query, options)))
        if asked.top_n > MAX_EXPLAINED:
            raise RefusalError(422, f"With explain, top_n must be at most {MAX_EXPLAINED}.")
        whole = self._ranking(request, asked.query, options | {"top_n": None, "offset": 0})
        return json_reply(self._compared(whole, slice(asked.offset, asked.offset + asked.top_n)))

    def _ranking(self, request: Request, query: str, options: dict[str, Any]) -> Ranking:
        searcher = self._searcher
        if self._cluster:
            searcher = with_client(searcher, self._cluster.client_of(request))
        try:
            with current_trace.get().stage("search"):
                return searcher.ask(query, timeout=self._timeout, **options)
        except BackendError as error:
            raise self._refusal(error) from error

    def _refusal(self, error: BackendError) -> RefusalError:
        status = error.__cause__.status_code if isinstance(error.__cause__, ApiError) else None
        if status == 401:
            return RefusalError(
                401,
                "Elasticsearch did not accept the request's Authorization header. Send your own "
                "credentials for it there: the service has none.",
            )
        if status in (403, 429):
            return RefusalError(status, str(error))
        if isinstance(error, IndexNotFoundError):
            return RefusalError(404, str(error))
        return RefusalError(gateway_status(error) if self._cluster else 500, str(error))

    def _compared(self, whole: Ranking, page: slice) -> dict[str, Any]:
        """Give one page in both orders. Each hit carries its `rank` in ours."""
        reply = results_json(whole)
        ours = [result | {"rank": rank} for rank, result in enumerate(reply["results"], 1)]
        theirs = sorted(ours, key=lambda result: result["first_stage_rank"])[page]
        ranks = sorted({result["rank"] for result in ours[page] + theirs})
        shown = [(ours[rank - 1], whole[rank - 1]) for rank in ranks]
        shown = [(result, ranked) for result, ranked in shown if ranked.relevance is not None]
        try:
            texts = [ranked.text for _, ranked in shown]
            explanations = self._reranker.explain_all(whole.query, texts, PAIR_SECONDS)
        except (ModelError, TimeoutError) as error:
            reply["notices"].append(str(error) or "The alignments were not ready in time.")
        else:
            for (result, ranked), explanation in zip(shown, explanations, strict=True):
                result["explanation"] = explanation | {
                    "scored_text": ranked.text,
                    "parts": ranked.parts,
                }
        return reply | {"results": ours[page], "first_stage": theirs}
