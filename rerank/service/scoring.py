"""The model, shared by all requests: they take turns, and none waits past its deadline."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from rerank.errors import InputError
from rerank.ranking.hits import Field
from rerank.ranking.results import Ranking
from rerank.reranker import Reranker
from rerank.scorers.loading import Model, load_scorer
from rerank.service.trace import current_trace
from rerank.settings import Settings

T = TypeVar("T")

LATE, FAILED = "timeout", "scoring-failed"

# One long request cannot hold up all the others. More would only contend for the GIL.
_AT_ONCE = 2
# Under overload, turns would otherwise all go to requests with no time left to use them.
_SHARE_FOR_WAITING = 0.5
# A refining model gives up this early, so that the first model's order arrives in time.
_SHARE_OF_TIME_LEFT = 0.9
_WHY = {LATE: "it did not finish in time", FAILED: "it failed (see the service's log)"}

_log = logging.getLogger("rerank.service")


class Turns:
    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(_AT_ONCE, "rerank-scoring")
        # Requests wait here and not in the pool, where those that gave up would pile up.
        self._free = threading.Semaphore(_AT_ONCE)

    def take(self, stage: str, work: Callable[[float], T], seconds: float) -> T:
        """Call `work` with the seconds left. Raises TimeoutError on time, even if it runs on."""
        trace, deadline = current_trace.get(), time.perf_counter() + seconds
        with trace.stage("queue"):
            if not self._free.acquire(timeout=seconds * _SHARE_FOR_WAITING):
                raise TimeoutError
        with trace.stage(stage):
            left = max(0.0, deadline - time.perf_counter())
            future = self._pool.submit(work, left)
            future.add_done_callback(lambda _: self._free.release())
            return future.result(left)


class ServedReranker(Reranker):
    """Falls back on the order given when scoring fails or is late, and tells the trace why."""

    def __init__(
        self, model: Model, turns: Turns, refine: Model | None, settings: Settings
    ) -> None:
        self._scorer = load_scorer(model, settings.device)
        super().__init__(
            self._scorer, device=settings.device, refine=refine, refine_top=settings.refine_top
        )
        self._turns = turns

    def without_refining(self) -> "ServedReranker":
        return ServedReranker(self._scorer, self._turns, None, Settings())

    def rank(
        self, query: str, hits: Any, *, field: Field = None, timeout: Any = None, **options: Any
    ) -> Ranking:
        trace, rank = current_trace.get(), super().rank

        def work(left: float) -> Ranking:
            return rank(query, hits, field=field, timeout=left * _SHARE_OF_TIME_LEFT, **options)

        try:
            ranking = self._turns.take("rerank", work, timeout)
        except InputError:
            raise
        except TimeoutError:
            trace.skipped = LATE
        except Exception:
            _log.exception("Scoring failed")
            trace.skipped = FAILED
        else:
            if ranking.answered is None:
                trace.skipped = self._why_unscored(query, ranking)
            return ranking
        notice = (
            f"The model was left out, as {_WHY[trace.skipped]}: this is the first stage's order."
        )
        return Reranker("none").rank(query, hits, field=field, **options)._with_notices(notice)

    def explain_all(self, query: str, texts: list[str], timeout: float) -> list[dict[str, Any]]:
        def work(left: float) -> list[dict[str, Any]]:
            deadline, explanations = time.perf_counter() + left, []
            for text in texts:
                if time.perf_counter() > deadline:
                    raise TimeoutError
                explanations.append(self.explain(query, text))
            return explanations

        return self._turns.take("explain", work, timeout)

    def _why_unscored(self, query: str, ranking: Ranking) -> str:
        if not any(ranked.text for ranked in ranking):
            return "no-text" if ranking else "no-hits"
        return "unreadable-query" if self._scorer.cannot_read(query) else LATE
