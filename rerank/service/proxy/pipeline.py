"""From plans to re-ranked results: fetch the wider searches, rank their hits, apply the ranking."""

import logging
import time
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from rerank.errors import InputError
from rerank.indexer.vectors import Encoding
from rerank.ranking.hits import with_vectors
from rerank.ranking.results import Ranking
from rerank.reranker import Reranker
from rerank.service.config import ServiceConfig
from rerank.service.proxy.apply import apply_ranking
from rerank.service.proxy.backlog import Backlog
from rerank.service.proxy.plan import Plan
from rerank.service.proxy.sender import Result, Sender
from rerank.service.proxy.vectors import IndexVectors
from rerank.service.threads import RequestThreads
from rerank.service.trace import current_trace

_SHORTEST_TIMEOUT = 1e-9

_log = logging.getLogger("rerank.service")


class Outcome(NamedTuple):
    skipped: str | None
    result: Result | None = None  # None if the search has to be sent as the caller wrote it
    first_hit_changed: bool = False
    best_relevance: float | None = None  # of a re-ranked first page


@dataclass
class Fetched:
    plan: Plan
    result: Result
    encoding: Encoding | None = None
    notices: list[str] = field(default_factory=list)

    @property
    def hits(self) -> list[dict[str, Any]]:
        return self.result["hits"]["hits"][: self.plan.depth]


class Pipeline:
    def __init__(self, config: ServiceConfig) -> None:
        self._timeout = config.timeout
        self._vectors = IndexVectors(config.settings)
        self._threads = RequestThreads(config.queue)
        self._backlog = Backlog(config.timeout, config.queue)
        # Searches whose text had to be fetched again, so that the next like them asks at once.
        self._not_in_source: deque[int] = deque(maxlen=256)

    async def run(
        self, reranker: Reranker, sender: Sender, plans: Mapping[int, Plan]
    ) -> dict[int, Outcome]:
        if not plans or self._backlog.is_full():
            return dict.fromkeys(plans, Outcome("overloaded"))
        outcomes = dict.fromkeys(plans, Outcome("cluster-error"))
        with self._backlog.taken():
            if not (fetched := await self.fetch(sender, plans)):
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

    async def fetch(self, sender: Sender, plans: Mapping[int, Plan]) -> dict[int, Fetched]:
        """Get all that ranking needs. A search that the cluster refuses is left out."""
        fetched = await self._wider(sender, plans)
        lookups = {}
        for key, one in fetched.items():
            one.encoding = await self._vectors.encoding(sender.caller, one.hits, one.notices)
            if lookup := one.plan.lookup(one.hits, vectors=bool(one.encoding)):
                lookups[key] = lookup
        found = await sender.send(lookups)
        for key, result in found.items():
            fetched[key].plan = fetched[key].plan.with_looked_up(result["hits"]["hits"])
        return {key: one for key, one in fetched.items() if key in found or key not in lookups}

    def rank(self, reranker: Reranker, fetched: Fetched, timeout: float | None) -> Ranking:
        plan, hits, similarities = fetched.plan, fetched.hits, None
        if plan.unboosted:
            hits = [hit | {"_score": plan.text_score(hit)} for hit in hits]
        try:
            if fetched.encoding:
                stored = list(map(plan.looked_up, hits))
                similarities = self._vectors.similarities(
                    plan.text, fetched.encoding, stored, fetched.notices
                )
            return reranker.rank(
                plan.text,
                with_vectors(hits, similarities),
                field=plan.fields.text,
                timeout=timeout,
                first_stage=plan.first_stage,
                first_stage_weight=plan.weight,
            )
        except InputError as error:  # a hit is too long, which is not the caller's fault
            return Ranking(plan.text, [], [str(error)], skipped="scoring-failed")

    async def _wider(self, sender: Sender, plans: Mapping[int, Plan]) -> dict[int, Fetched]:
        marks = {key: hash((sender.place(key), *plans[key].fields.names)) for key in plans}
        plans = {
            key: plan.with_fields_option() if marks[key] in self._not_in_source else plan
            for key, plan in plans.items()
        }
        results = await sender.send({key: plan.wider_search() for key, plan in plans.items()})
        fetched, again = {}, {}
        for key, result in results.items():
            fields = plans[key].fields
            if fields.from_source and not fields.are_in_source(result["hits"]["hits"]):
                self._not_in_source.append(marks[key])
                again[key] = plans[key].with_fields_option()
            else:
                fetched[key] = Fetched(plans[key], result)
        return fetched | await self._wider(sender, again) if again else fetched

    def _safely(self, reranker: Reranker, fetched: Fetched, deadline: float) -> Outcome:
        try:
            return self._outcome(reranker, fetched, deadline)
        except Exception:  # no fault of ours may cost the caller its search
            _log.exception("A search could not be re-ranked")
            return Outcome("scoring-failed")

    def _outcome(self, reranker: Reranker, fetched: Fetched, deadline: float) -> Outcome:
        trace, plan, started = current_trace.get(), fetched.plan, time.perf_counter()
        with trace.stage("rerank"):
            ranking = self.rank(reranker, fetched, max(deadline - started, _SHORTEST_TIMEOUT))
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
