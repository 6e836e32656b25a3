"""`/ask`, `/read` and `/describe`: the configured index, with the caller's own credentials."""

import asyncio
import functools
import time
from collections.abc import Callable, Iterator
from typing import Any

from elasticsearch import ApiError, ConnectionTimeout
from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, ConfigDict, Field, StrictInt

from rerank.errors import BackendError, IndexNotFoundError, ModelError
from rerank.indexer.elastic.mapping import HIDDEN_VECTORS
from rerank.limits import MAX_DOCUMENTS
from rerank.ranking.reranker import Reranker, explain_hit
from rerank.ranking.results import Ranking
from rerank.scorers.base import OutOfTimeError, check_deadline
from rerank.search.as_json import passages_json, results_json
from rerank.search.searcher import Searcher, with_client
from rerank.service.bodies import documented, parse_body, validated
from rerank.service.config import MAX_EXPLAINED, SCORING_SECONDS, ServiceConfig
from rerank.service.gateway.cluster import LATE, Cluster
from rerank.service.metrics import Metrics
from rerank.service.replies import RefusalError, json_reply
from rerank.service.request_scope import endpoint
from rerank.service.scoring import ScoringPool
from rerank.service.threads import RequestThreads
from rerank.service.trace import current_trace
from rerank.settings import Settings
from rerank.text.blocks import parse_blocks


class AskRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")  # a misspelt `filters` must not widen a search

    query: str = Field(description="The question.", examples=["How do I reset my password?"])
    top_n: StrictInt = Field(5, ge=0, le=MAX_DOCUMENTS, description="How many results to return.")
    offset: StrictInt = Field(0, ge=0, description="How many results to skip.")
    depth: StrictInt | None = Field(None, ge=1, le=MAX_DOCUMENTS, description="Hits to re-rank.")
    filters: dict[str, Any] | None = Field(None, description="`/describe` lists their keys.")
    collapse: bool = Field(False, description="Keep only the best passage of each document.")
    min_relevance: float | None = Field(None, ge=0, le=1, description="Drop results below it.")
    first_stage_weight: float | None = Field(None, ge=0, le=1, description="BM25's, in the order.")
    explain: bool = Field(
        False, description="Add each result's alignment, and BM25's own page as `first_stage`."
    )


class ReadRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    id: str | StrictInt = Field(description="Of a result of `/ask`.", examples=["ID"])
    before: StrictInt = Field(1, ge=0, description="How many passages to add before it.")
    after: StrictInt = Field(1, ge=0, description="How many passages to add after it.")


class AskRoute:
    def __init__(
        self, config: ServiceConfig, cluster: Cluster | None, reranker: Reranker, pool: ScoringPool
    ) -> None:
        self._config = config
        self._cluster = cluster
        self._pool = pool
        self.use(config.settings, reranker)

    def use(self, settings: Settings, reranker: Reranker) -> None:
        """Answer later questions with these, as after a reload."""
        client = self._cluster.client if self._cluster else None
        self._searcher = Searcher(settings, es=client, reranker=reranker)

    def routes(self, metrics: Metrics) -> APIRouter:
        router, threads = APIRouter(tags=["Questions"]), RequestThreads(self._config.queue)
        settings = self._config.settings
        # The client's own timeout is for each read, so it never ends a reply that drips.
        seconds = settings.es_timeout + self._config.timeout if self._cluster else None

        def route(work: Callable[[Searcher, bytes], Response]) -> Callable[..., Any]:
            @functools.wraps(work)
            async def answer(request: Request, body: bytes) -> Response:
                try:
                    async with asyncio.timeout(seconds):
                        return await threads.run(lambda: work(self._searcher_for(request), body))
                except TimeoutError:
                    raise RefusalError(504, LATE) from None
                except BackendError as error:
                    raise self._refusal(error) from error

            return endpoint(answer, metrics)

        router.post("/ask", openapi_extra=documented(AskRequest))(route(self.ask))
        router.post("/read", openapi_extra=documented(ReadRequest))(route(self.read))
        router.get("/describe")(route(self.describe))
        return router

    def ask(self, searcher: Searcher, body: bytes) -> Response:
        """Search the service's index and re-rank, answering as `rerank ask --json` does."""
        asked = validated(AskRequest, parse_body(body))
        options = asked.model_dump(exclude={"query", "explain"})
        if not asked.explain:
            return json_reply(results_json(self._ranking(searcher, asked.query, options)))
        if asked.top_n > MAX_EXPLAINED:
            raise RefusalError(422, f"With explain, top_n must be at most {MAX_EXPLAINED}.")
        whole = self._ranking(searcher, asked.query, options | {"top_n": None, "offset": 0})
        return json_reply(self._compared(whole, slice(asked.offset, asked.offset + asked.top_n)))

    def read(self, searcher: Searcher, body: bytes) -> Response:
        """Return `passages`: one with its neighbours, in the order of their document."""
        asked = validated(ReadRequest, parse_body(body))
        return json_reply({"passages": passages_json(searcher.read(**asked.model_dump()))})

    def describe(self, searcher: Searcher, body: bytes) -> Response:
        """Say what the index holds: its size, its `sources`, its `filters` and some `titles`."""
        # Never kept, as what it shows depends on the caller's rights.
        return json_reply(searcher.describe(), headers={"Cache-Control": "no-store"})

    def _searcher_for(self, request: Request) -> Searcher:
        client = self._cluster and self._cluster.client_of(request.headers)
        return with_client(self._searcher, client) if client else self._searcher

    def _ranking(self, searcher: Searcher, query: str, options: dict[str, Any]) -> Ranking:
        trace = current_trace.get()
        with trace.stage("search"):
            ranking = searcher.ask(query, timeout=self._config.timeout, **options)
        trace.outcomes = [ranking.skipped]
        for notice in ranking.notices:
            if notice.startswith("The index's vectors were not used"):
                reason = "forbidden" if notice == HIDDEN_VECTORS else "unusable"
                trace.fallbacks.append(("vectors", reason))
        return ranking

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
        if isinstance(error.__cause__, ConnectionTimeout):
            return RefusalError(504, str(error))
        return RefusalError(502 if self._cluster else 500, str(error))

    def _compared(self, whole: Ranking, page: slice) -> dict[str, Any]:
        """Give one page in both orders. Each hit carries its `rank` in ours, and its `blocks`."""
        matched = (at for at, hit in enumerate(whole) if getattr(hit, "found_by", "") == "bm25")
        by_bm25 = sorted(matched, key=lambda position: whole[position].index)[page]
        by_us = list(range(len(whole))[page])
        best = [at for at, hit in enumerate(whole) if whole.answer and hit is whole.answer.hit]
        shown = sorted({*by_us, *by_bm25, *best})
        hits = [whole[position] for position in shown]
        reply = results_json(whole.with_hits(hits))
        ours = dict(zip(shown, reply["results"], strict=True))
        for position, result in ours.items():
            result |= {"rank": position + 1, "blocks": _blocks(result["text"])}
        if best:  # which may be on another page
            reply["answer"]["result"] = ours[best[0]]
        scored = [position for position in shown if whole[position].relevance is not None]
        deadline = time.perf_counter() + SCORING_SECONDS

        def explain() -> Iterator[dict[str, Any]]:
            for position in scored:
                check_deadline(deadline)
                yield explain_hit(self._searcher.reranker, whole, whole[position])

        try:
            explanations = self._pool.run(lambda: list(explain()), deadline, stage="explain")
        except (ModelError, OutOfTimeError) as error:
            reply["notices"].append(str(error) or "The alignments were not ready in time.")
        else:
            for position, explanation in zip(scored, explanations, strict=True):
                ours[position]["explanation"] = explanation
        return reply | {
            "results": [ours[at] for at in by_us],
            "first_stage": [ours[at] for at in by_bm25],
        }


def _blocks(text: str) -> list[dict[str, Any]]:
    keys = ("kind", "start", "end", "header")
    return [{key: getattr(block, key) for key in keys} for block in parse_blocks(text)]
