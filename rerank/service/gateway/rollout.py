"""Which callers get which order, and measuring what re-ranking changes or would change."""

import asyncio
import contextvars
import hashlib
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import suppress

from rerank.proxy.planning import Plan
from rerank.service.config import ServiceConfig
from rerank.service.deployment import Models
from rerank.service.gateway.reranking import Outcome
from rerank.service.gateway.sender import Sender
from rerank.service.metrics import Metrics
from rerank.service.replies import RefusalError
from rerank.service.trace import Trace, current_trace

Run = Callable[[Sender, Mapping[int, Plan]], Awaitable[dict[int, Outcome]]]

_MOST_SHADOWS = 8  # at once. It bounds what measuring adds to the cluster's load and to ours


class Rollout:
    def __init__(self, config: ServiceConfig, metrics: Metrics) -> None:
        self._config, self._metrics = config, metrics
        self._shadows: set[asyncio.Task[None]] = set()

    def is_on(self, models: Models) -> bool:
        return self._config.shadow or self._config.share is not None or bool(models.challenger)

    def arm_of(self, headers: Mapping[str, str], models: Models) -> str:
        if not self.is_on(models):
            return "rerank"
        share, caller = self._config.share, headers.get(self._config.share_header)
        arm = "shadow" if self._config.shadow else "rerank"
        if share is not None and not _is_within(share, caller):
            arm = "control"
        # By a draw of its own, so that neither share moves the other's callers.
        elif models.challenger and _is_within(models.settings.challenger_share, caller, b"second"):
            arm = "challenger"
        self._metrics.arms.labels(arm).inc()
        return arm

    def measure(self, arm: str, outcomes: Iterable[Outcome]) -> None:
        for outcome in outcomes:
            if outcome.best_relevance is not None:
                self._metrics.first_hits.labels(arm, str(outcome.first_hit_changed).lower()).inc()
                self._metrics.best_relevance.labels(arm).observe(outcome.best_relevance)

    def shadow(self, run: Run, sender: Sender, plans: Mapping[int, Plan]) -> None:
        """Re-rank in the background, for the metrics alone."""
        if len(self._shadows) >= _MOST_SHADOWS:
            self._metrics.shadow_outcomes.labels("overloaded").inc(len(plans))
            return
        # In a context of its own, or the end of the request would end it.
        task = asyncio.create_task(self._shadow(run, sender, plans), context=contextvars.Context())
        self._shadows.add(task)
        task.add_done_callback(self._shadows.discard)

    async def _shadow(self, run: Run, sender: Sender, plans: Mapping[int, Plan]) -> None:
        current_trace.set(trace := Trace())
        outcomes = dict.fromkeys(plans, Outcome("cluster-error"))
        with suppress(RefusalError):
            outcomes = await run(sender, plans)
        self._metrics.record(trace)
        self.measure("shadow", outcomes.values())
        for outcome in outcomes.values():
            self._metrics.shadow_outcomes.labels(outcome.skipped or "reranked").inc()


def _is_within(share: float, caller: str | None, salt: bytes = b"") -> bool:
    """The same on every worker. A larger share keeps those that it had."""
    if not caller:
        return share == 1
    digest = hashlib.blake2b(caller.encode(), digest_size=6, salt=salt).digest()
    return int.from_bytes(digest) / 2**48 < share
