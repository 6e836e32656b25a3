"""Re-ranking a request's searches under the service's limits on time and load."""

import asyncio
import time
from collections.abc import Mapping
from typing import NamedTuple

from rerank.proxy.fetching import Fetched, Fetcher, Result
from rerank.proxy.rewriting import apply_ranking
from rerank.ranking.reranker import Reranker
from rerank.service.config import ServiceConfig
from rerank.service.gateway.batch import Batch
from rerank.service.gateway.sender import ClusterFromThread, Sender
from rerank.service.logs import log
from rerank.service.scoring import OverloadedError, ScoringPool
from rerank.service.threads import RequestThreads
from rerank.service.trace import current_trace

_SHORTEST_TIMEOUT = 1e-9


class Outcome(NamedTuple):
    skipped: str | None
    result: Result | None = None  # None if the search has to be sent as the caller wrote it
    offset: int | None = None  # of the page in `result`
    first_hit_changed: bool = False
    best_relevance: float | None = None  # of a re-ranked first page


class Reranking:
    def __init__(self, config: ServiceConfig, pool: ScoringPool) -> None:
        self._timeout, self._pool = config.timeout, pool
        self._threads = RequestThreads(config.queue)

    async def run(self, fetcher: Fetcher, sender: Sender, batch: Batch) -> dict[int, Outcome]:
        outcomes: dict[int, Outcome] = {}
        loop, plans = asyncio.get_running_loop(), batch.plans
        rerankers = [own.ranker.reranker for own in batch.setups]

        def ranked(fetched: Mapping[int, Fetched]) -> dict[int, Outcome]:
            for key, one in fetched.items():
                fetcher.compare(one, ClusterFromThread(sender, key, one.plan, loop))
            deadline = time.perf_counter() + self._timeout  # one for all of an _msearch
            return {
                key: _safely(fetcher, rerankers[key], fetched[key], deadline) for key in fetched
            }

        try:
            with self._pool.admission():
                if fetched := await fetcher.fetch(sender, plans):
                    outcomes = await self._threads.run(lambda: ranked(fetched))
        except OverloadedError:
            current_trace.get().fallbacks += [("model", "overloaded")] * len(plans)
            return dict.fromkeys(plans, Outcome("overloaded"))
        return dict.fromkeys(plans, Outcome("cluster-error")) | outcomes


def _safely(fetcher: Fetcher, reranker: Reranker, fetched: Fetched, deadline: float) -> Outcome:
    trace = current_trace.get()
    known = len(trace.fallbacks)
    try:
        outcome = _outcome(fetcher, reranker, fetched, deadline)
    except Exception:  # no fault of ours may cost the caller its search
        log.exception("A search could not be re-ranked")
        outcome = Outcome("scoring-failed")
    # A stage reports its own fallback, but only if the search got as far as that.
    if outcome.skipped in ("no-text", "scoring-failed") and len(trace.fallbacks) == known:
        trace.fallbacks.append(("model", outcome.skipped))
    trace.fallbacks += fetched.fallbacks.items()
    return outcome


def _outcome(fetcher: Fetcher, reranker: Reranker, fetched: Fetched, deadline: float) -> Outcome:
    trace, plan, started = current_trace.get(), fetched.plan, time.perf_counter()
    with trace.stage("rerank"):
        needed = None if plan.after else plan.page.stop
        timeout = max(deadline - started, _SHORTEST_TIMEOUT)
        ranking = fetcher.rank(reranker, fetched, timeout=timeout, top_n=needed)
    if ranking.skipped == "no-text":
        trace.notices.append(
            f"No hit has text in {', '.join(plan.fields.names)}. "
            "Name the fields to read with rerank_field or --field."
        )
    else:
        trace.notices += fetched.notices + ranking.notices
    spent = round(1000 * (time.perf_counter() - started))
    result, offset = apply_ranking(plan, fetched.result, ranking, spent)
    if ranking.skipped or plan.page.start or plan.after or not ranking:
        return Outcome(ranking.skipped, result, offset)
    best = max(hit.relevance or 0 for hit in ranking)
    return Outcome(None, result, offset, ranking[0].index != 0, best)
