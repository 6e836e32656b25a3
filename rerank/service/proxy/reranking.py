"""Re-ranking a request's searches under the service's limits on time and load."""

import logging
import time
from collections.abc import Mapping
from typing import NamedTuple

from rerank.elastic.fetching import Fetched, Fetcher, Result
from rerank.elastic.planning import Plan
from rerank.elastic.rewriting import apply_ranking
from rerank.ranking.reranker import Reranker
from rerank.service.config import ServiceConfig
from rerank.service.proxy.backlog import Backlog
from rerank.service.proxy.sender import Sender
from rerank.service.threads import RequestThreads
from rerank.service.trace import current_trace

_SHORTEST_TIMEOUT = 1e-9

_log = logging.getLogger("rerank.service")


class Outcome(NamedTuple):
    skipped: str | None
    result: Result | None = None  # None if the search has to be sent as the caller wrote it
    first_hit_changed: bool = False
    best_relevance: float | None = None  # of a re-ranked first page


class Reranking:
    def __init__(self, config: ServiceConfig) -> None:
        self._timeout = config.timeout
        self._fetcher = Fetcher(config.settings)
        self._threads = RequestThreads(config.queue)
        self._backlog = Backlog(config.timeout, config.queue)

    async def run(
        self, reranker: Reranker, sender: Sender, plans: Mapping[int, Plan]
    ) -> dict[int, Outcome]:
        if not plans or self._backlog.is_full():
            return dict.fromkeys(plans, Outcome("overloaded"))
        outcomes = dict.fromkeys(plans, Outcome("cluster-error"))
        with self._backlog.taken():
            if not (fetched := await self._fetcher.fetch(sender, plans)):
                return outcomes
            deadline = time.perf_counter() + self._timeout  # one for all of an _msearch
            with self._backlog.at_model():
                outcomes |= await self._threads.run(
                    lambda: {
                        key: self._safely(reranker, one, deadline) for key, one in fetched.items()
                    }
                )
        if any(outcome.skipped is None for outcome in outcomes.values()):
            self._backlog.scored_in(current_trace.get().seconds["rerank"])
        return outcomes

    def _safely(self, reranker: Reranker, fetched: Fetched, deadline: float) -> Outcome:
        try:
            return self._outcome(reranker, fetched, deadline)
        except Exception:  # no fault of ours may cost the caller its search
            _log.exception("A search could not be re-ranked")
            return Outcome("scoring-failed")

    def _outcome(self, reranker: Reranker, fetched: Fetched, deadline: float) -> Outcome:
        trace, plan, started = current_trace.get(), fetched.plan, time.perf_counter()
        with trace.stage("rerank"):
            timeout = max(deadline - started, _SHORTEST_TIMEOUT)
            ranking = self._fetcher.rank(reranker, fetched, timeout=timeout)
        if ranking.skipped == "no-text":
            trace.notices.append(
                f"No hit has text in {', '.join(plan.fields.names)}. "
                "Name the fields to read with rerank_field or --field."
            )
        else:
            trace.notices += fetched.notices + ranking.notices
        spent = round(1000 * (time.perf_counter() - started))
        result = apply_ranking(plan, fetched.result, ranking, spent)
        if ranking.skipped or plan.page.start or plan.after:
            return Outcome(ranking.skipped, result)
        ours, theirs = result["hits"]["hits"][0], fetched.hits[0]
        changed = any(ours.get(key) != theirs.get(key) for key in ("_index", "_id"))
        return Outcome(None, result, changed, max(hit.relevance or 0 for hit in ranking))
