"""Which callers get which order, and measuring what re-ranking changes or would change."""

import asyncio
import contextvars
import hashlib
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import suppress

from rerank.service.config import ServiceConfig
from rerank.service.deployment import Models
from rerank.service.gateway.reranking import Outcome
from rerank.service.metrics import Metrics
from rerank.service.replies import RefusalError
from rerank.service.trace import Trace, current_trace

Outcomes = dict[int, Outcome]  # by the search's place in its request
Run = Callable[[], Awaitable[Outcomes]]
Done = Callable[[Outcomes], None]

_MOST_SHADOWS = 8  # at once. It bounds what measuring adds to the cluster's load and to ours


class Rollout:
    def __init__(self, config: ServiceConfig, metrics: Metrics) -> None:
        self._config, self._metrics = config, metrics
        self._shadows: set[asyncio.Task[None]] = set()

    def is_on(self, models: Models) -> bool:
        return models.settings.shadow or models.settings.share is not None or models.has_challenger

    def arm_of(self, headers: Mapping[str, str], models: Models) -> str:
        if not self.is_on(models):
            return "rerank"
        own, caller = models.settings, headers.get(self._config.share_header.lower())
        arm = "shadow" if own.shadow else "rerank"
        if own.share is not None and not _is_within(own.share, caller):
            arm = "control"
        # By a draw of its own, so that neither share moves the other's callers.
        elif models.has_challenger and _is_within(own.challenger_share, caller, b"second"):
            arm = "challenger"
        self._metrics.arms.labels(arm).inc()
        return arm

    def measure(self, arm: str, outcomes: Iterable[Outcome]) -> None:
        for outcome in outcomes:
            if outcome.best_relevance is not None:
                self._metrics.first_hits.labels(arm, str(outcome.first_hit_changed).lower()).inc()
                self._metrics.best_relevance.labels(arm).observe(outcome.best_relevance)

    def shadow(self, run: Run, keys: Iterable[int], done: Done) -> None:
        """Re-rank in the background, for the metrics and the log alone."""
        if len(self._shadows) >= _MOST_SHADOWS:
            self._metrics.shadow_outcomes.labels("overloaded").inc(len(list(keys)))
            return done({})
        # In a context of its own, or the end of the request would end it.
        task = asyncio.create_task(self._shadow(run, keys, done), context=contextvars.Context())
        self._shadows.add(task)
        task.add_done_callback(self._shadows.discard)

    async def _shadow(self, run: Run, keys: Iterable[int], done: Done) -> None:
        current_trace.set(trace := Trace())
        outcomes = dict.fromkeys(keys, Outcome("cluster-error"))
        try:
            with suppress(RefusalError):
                outcomes = await run()
        finally:  # at a stop too
            done(outcomes)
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
