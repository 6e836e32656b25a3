"""Which callers get re-ranked hits, and measuring what that changes or would change."""

import asyncio
import contextvars
import hashlib
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import suppress

from rerank.elastic.planning import Plan
from rerank.service.config import ServiceConfig
from rerank.service.metrics import Metrics
from rerank.service.proxy.reranking import Outcome
from rerank.service.proxy.sender import Sender
from rerank.service.replies import RefusalError
from rerank.service.trace import Trace, current_trace

Run = Callable[[Sender, Mapping[int, Plan]], Awaitable[dict[int, Outcome]]]

_MOST_SHADOWS = 8  # at once. It bounds what measuring adds to the cluster's load and to ours


class Rollout:
    def __init__(self, config: ServiceConfig, run: Run, metrics: Metrics) -> None:
        self._config, self._run, self._metrics = config, run, metrics
        self._shadows: set[asyncio.Task[None]] = set()
        self.is_on = config.shadow or config.share is not None

    def arm_of(self, headers: Mapping[str, str]) -> str:
        share, caller = self._config.share, headers.get(self._config.share_header)
        chosen = share is None or share == 1 or (caller and _place(caller) < share)
        arm = ("shadow" if self._config.shadow else "rerank") if chosen else "control"
        if self.is_on:
            self._metrics.arms.labels(arm).inc()
        return arm

    def measure(self, arm: str, outcomes: Iterable[Outcome]) -> None:
        for outcome in outcomes:
            if outcome.best_relevance is not None:
                self._metrics.first_hits.labels(arm, str(outcome.first_hit_changed).lower()).inc()
                self._metrics.best_relevance.labels(arm).observe(outcome.best_relevance)

    def shadow(self, sender: Sender, plans: Mapping[int, Plan]) -> None:
        """Re-rank in the background, for the metrics alone."""
        if len(self._shadows) >= _MOST_SHADOWS:
            self._metrics.shadow_outcomes.labels("overloaded").inc(len(plans))
            return
        # In a context of its own, or the end of the request would end it.
        task = asyncio.create_task(self._shadow(sender, plans), context=contextvars.Context())
        self._shadows.add(task)
        task.add_done_callback(self._shadows.discard)

    async def _shadow(self, sender: Sender, plans: Mapping[int, Plan]) -> None:
        current_trace.set(trace := Trace())
        outcomes = dict.fromkeys(plans, Outcome("cluster-error"))
        with suppress(RefusalError):
            outcomes = await self._run(sender, plans)
        self._metrics.record(trace)
        self.measure("shadow", outcomes.values())
        for outcome in outcomes.values():
            self._metrics.shadow_outcomes.labels(outcome.skipped or "reranked").inc()


def _place(caller: str) -> float:
    """From 0 to 1, and the same on every worker. A larger share keeps those that it had."""
    return int.from_bytes(hashlib.blake2b(caller.encode(), digest_size=6).digest()) / 2**48
