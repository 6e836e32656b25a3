"""Running one scorer within a call's deadline."""

import itertools
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass

from rerank.ranking.ordering import Ordering
from rerank.ranking.results import SkipReason
from rerank.scorers.base import BaseScorer, OutOfTimeError, Request, Scores

# Runs the scoring, and may raise OutOfTimeError rather than wait for it past the deadline. It is
# told whether the work is sure to end within milliseconds.
Executor = Callable[[Callable[[], list[Scores]], float | None, bool], list[Scores]]

OnFallback = Callable[[str, SkipReason, Ordering], None]  # is told the stage's role too

# A call's fixed cost. Without it, one tiny call makes every large one look too slow to try.
_OVERHEAD_CHARACTERS_PER_CALL = 2_000

_log = logging.getLogger("rerank")


@dataclass
class Stage:
    """A scorer, and how fast it has been, so that it can decline work that would run late.

    :param fail_open: log the scorer's errors and do not raise them. If it fails or is late, the
        order that it was given is final.
    """

    scorer: BaseScorer
    role: str = "model"  # as notices call it
    fail_open: bool = False
    executor: Executor | None = None
    on_fallback: OnFallback = lambda role, reason, ordering: None
    _seconds_per_character: float = 0.0

    def run(
        self,
        orderings: list[Ordering],
        texts_of: Callable[[Ordering], list[str]],
        deadline: float | None,
    ) -> list[tuple[Ordering, Scores]]:
        """Return each ordering that could be scored, with its scores. The others get the reason."""
        accepted = [
            ordering for ordering in orderings if not ordering.final and self._can_read(ordering)
        ]
        if not accepted:
            return []

        def score() -> list[Scores]:
            results: list[Scores] = []
            for language, same in itertools.groupby(accepted, lambda own: own.language):
                requests = [Request(ordering.asked, texts_of(ordering)) for ordering in same]
                results += self._timed(self.scorer.in_language(language), requests, deadline)
            return results

        try:
            if self.executor:
                is_brief = len(accepted) == 1 and self.scorer.is_brief(accepted[0].texts())
                results = self.executor(score, deadline, is_brief)
            else:
                results = score()
        except OutOfTimeError:
            self._give_up(accepted, "timeout", "it would not finish within the timeout")
            return []
        except Exception:
            if not self.fail_open:
                raise
            _log.exception("Scoring failed")
            self._give_up(accepted, "scoring-failed", "it failed (the log has the cause)")
            return []
        scored = list(zip(accepted, results, strict=True))
        for ordering, scores in scored:
            ordering.notices += scores.notices
        return scored

    def _timed(
        self, scorer: BaseScorer, requests: list[Request], deadline: float | None
    ) -> list[Scores]:
        size = sum(len(query) * len(texts) + sum(map(len, texts)) for query, texts in requests)
        size += _OVERHEAD_CHARACTERS_PER_CALL
        started = time.perf_counter()
        expected = self.scorer.steady * size * self._seconds_per_character
        if deadline is not None and started + expected > deadline:
            self._seconds_per_character *= 0.9  # so that one slow call is forgotten in time
            raise OutOfTimeError
        try:
            return scorer.score_many(requests, deadline)
        finally:
            pace = (time.perf_counter() - started) / size
            self._seconds_per_character = (pace + (self._seconds_per_character or pace)) / 2

    def _can_read(self, ordering: Ordering) -> bool:
        why = self.scorer.cannot_read(ordering.asked)
        if not (why or self.scorer.reads(ordering.language)):
            why = f"it does not read the language of these texts ({ordering.language})"
        if why:
            self._leave_out(ordering, "unreadable-query", why)
        return not why

    def _give_up(self, orderings: list[Ordering], reason: SkipReason, why: str) -> None:
        for ordering in orderings:
            self._leave_out(ordering, reason, why)
            ordering.final = self.fail_open

    def _leave_out(self, ordering: Ordering, reason: SkipReason, why: str) -> None:
        self.on_fallback(self.role, reason, ordering)
        if self.role == "model":  # the cascade words that notice, once it knows what ranked
            ordering.skipped, ordering.left_out = reason, why
        else:
            name = self.role.replace("refining model", "cross-encoder")
            kept = "the first stage's" if ordering.skipped else "the model's"
            ordering.notices.append(f"The {name} was left out, as {why}: this is {kept} order.")
