"""One call's hits on their way through the stages: first stage, light scorer, refiner."""

import logging
import time
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from rerank.fields import listed
from rerank.ranking.blend import (
    WEIGHT_AFTER,
    FirstStageKind,
    Values,
    blend,
    lifts,
    sigmoid,
    tiers_of,
    with_similarities,
)
from rerank.ranking.hits import Candidate
from rerank.ranking.near_misses import CodeMatches
from rerank.ranking.results import RankedHit, Ranking, SkipReason
from rerank.scorers.base import BaseScorer, OutOfTimeError, Request, Scores
from rerank.text.chinese import has_han
from rerank.text.markup import without_markup

# Runs the scoring, and may raise OutOfTimeError rather than wait for it past the deadline.
Executor = Callable[[Callable[[], list[Scores]], float | None], list[Scores]]

_POSITIONS_NAMED = 10
# A call's fixed cost. Without it, one tiny call makes every large one look too slow to try.
_OVERHEAD_CHARACTERS_PER_CALL = 2_000

_log = logging.getLogger("rerank")


class DraftRanking:
    """Starts in the first stage's order. Each stage that runs improves on it."""

    def __init__(
        self,
        query: str,
        candidates: list[Candidate],
        similarities: Sequence[float] | None = None,
        first_stage: FirstStageKind = "bm25",
        first_stage_weight: float | None = None,
    ) -> None:
        self._similarities = similarities
        self._first_stage, self._weight = first_stage, first_stage_weight
        self.query = query
        self.candidates = candidates
        self.notices: list[str] = []
        self.order = [index for index, candidate in enumerate(candidates) if candidate.text]
        self.skipped: SkipReason | None = "no-model"
        if not self.order:
            self.skipped = "no-text" if candidates else "no-hits"
        self.final = not self.order  # no later stage may run
        self._unreadable = [
            index for index, candidate in enumerate(candidates) if not candidate.text
        ]
        self._scores = np.zeros(len(candidates))
        self.relevance: list[float | None] = [None] * len(candidates)
        self._parts: list[dict[str, float]] = [{} for _ in candidates]
        if self._unreadable:
            named = listed(list(map(str, self._unreadable)), _POSITIONS_NAMED)
            self.notices.append(f"Hits with no text to read go last: {named}.")

    @property
    def scored(self) -> bool:
        return self.skipped is None

    def texts(self, count: int | None = None) -> list[str]:
        return [without_markup(self.candidates[index].text) for index in self.order[:count]]

    def keep_first_stage(self) -> None:
        """Keep the order given, with the hits' own scores where those agree with it."""
        given = self._first_stage_scores()
        usable = given is not None and (given >= 0).all() and (np.diff(given) <= 0).all()
        self._scores[self.order] = given if usable else 1 / np.arange(1, len(self.order) + 1)

    def apply_scores(self, scores: Scores) -> None:
        logits = scores.logits
        parts = {"model": logits}
        if self._similarities is not None:
            similarities = np.array(self._similarities)[self.order]
            parts["model"], parts["vector"] = with_similarities(
                logits, similarities, chinese=has_han(self.query)
            )
            logits = parts["model"] + parts["vector"]
        given = self._first_stage_scores()
        weight = self._weight_for(scores, has_scores=given is not None)
        if given is None:
            blended, parts["first_stage"] = logits, np.zeros_like(logits)
        else:
            own, first_stage = blend(logits, given, weight, self._first_stage)
            parts = {name: (1 - weight) * part for name, part in parts.items()}
            blended, parts["first_stage"] = own + first_stage, first_stage
        blended = self._within_rules(blended, parts, given)
        for index, relevance in zip(self.order, sigmoid(logits).tolist(), strict=True):
            self.relevance[index] = relevance
        self._record(parts)
        self._reorder(blended, floor=0)
        self.skipped = None

    def apply_refinement(self, logits: Values) -> None:
        """Reorder the best hits. Their scores lie above 1, and so above all the others'."""
        parts = {"refine": logits}
        logits = self._within_rules(logits, parts, self._first_stage_scores())
        for index in self.order[: len(logits)]:
            self._parts[index] = {}
        self._record(parts)
        self._reorder(logits, floor=1 if self.scored else self._scores.max())

    def ranking(
        self, answer_threshold: float, min_relevance: float | None, top_n: int | None
    ) -> Ranking:
        order, answered = self.order + self._unreadable, None
        if self.scored:
            answered = max(self.relevance[index] or 0 for index in self.order) >= answer_threshold
        if answered and (codes := self._codes.only_near_miss()):
            answered = False
            self.notices.append("No hit mentions {}. They have others, such as {}.".format(*codes))
        if min_relevance and (self.scored or not self.order):
            order = [index for index in order if (self.relevance[index] or 0) >= min_relevance]
        elif min_relevance:
            self.notices.append("No hit has a relevance, so min_relevance was not applied.")
        scores = self._scores.tolist()
        hits = []
        for index in order[:top_n]:
            hit, hit_id, text, first_stage_score = self.candidates[index]
            relevance, parts = self.relevance[index], self._parts[index]
            hits.append(
                RankedHit(
                    index, hit_id, text, hit, scores[index], relevance, first_stage_score, parts
                )
            )
        return Ranking(self.query, hits, self.notices, answered, self.skipped)

    def _weight_for(self, scores: Scores, *, has_scores: bool) -> float:
        weight = self._weight
        if weight is None:
            weight = WEIGHT_AFTER.get(self._first_stage, scores.first_stage_weight)
        if scores.foreign:
            kept = has_scores and self._weight is None
            sequel = "this is the first stage's order" if kept else "its scores are less sure"
            self.notices.append(f"The model does not know the language of these texts: {sequel}.")
            weight = 1 if kept else weight
        if (
            not has_scores
            and weight
            and any(c.first_stage_score is not None for c in self.candidates)
        ):
            self.notices.append("Some hits have no _score, so the model ranked alone.")
        return weight

    @cached_property
    def _codes(self) -> CodeMatches:
        return CodeMatches(self.query, (without_markup(own.text) for own in self.candidates))

    def _within_rules(
        self, logits: Values, parts: dict[str, Values], given: Values | None
    ) -> Values:
        """Put exact codes before near misses, then keep each hit on its side of every cliff.

        `logits` are of the first hits. What is added to them goes into `parts` too.
        """
        if self._weight == 0:
            return logits
        codes = self._codes
        if codes and (added := codes.penalties(self.order[: len(logits)], logits)).any():
            parts["near_miss"], logits = added, logits + added
        tiers = None if given is None else tiers_of(given)
        if tiers is not None and (added := lifts(logits, tiers[: len(logits)])).any():
            parts["first_stage"], logits = parts.get("first_stage", 0) + added, logits + added
        return logits

    def _record(self, parts: dict[str, Values]) -> None:
        for name, values in parts.items():
            for index, value in zip(self.order, values.tolist(), strict=False):
                self._parts[index][name] = value

    def _first_stage_scores(self) -> Values | None:
        given = [self.candidates[index].first_stage_score for index in self.order]
        return None if None in given else np.array(given, np.float64)

    def _reorder(self, logits: Values, floor: float) -> None:
        """Sort the first `len(logits)` hits by those logits. Ties keep the input's order."""
        head = np.array(self.order[: len(logits)])
        self._scores[head] = floor + sigmoid(logits)
        self.order[: len(logits)] = head[np.lexsort((head, -logits))].tolist()


class Stage:
    """A scorer, and how fast it has been, so that it can decline work that would run late.

    :param fail_open: log the scorer's errors and do not raise them. If it fails or is late, the
        order that it was given is final.
    """

    def __init__(
        self,
        scorer: BaseScorer,
        *,
        refines: bool = False,
        fail_open: bool = False,
        executor: Executor = lambda work, deadline: work(),
    ) -> None:
        self.scorer = scorer
        self._refines = refines
        self._fail_open = fail_open
        self._executor = executor
        self._seconds_per_character = 0.0

    def run(
        self,
        drafts: Sequence[DraftRanking],
        texts_of: Callable[[DraftRanking], list[str]],
        deadline: float | None,
    ) -> list[tuple[DraftRanking, Scores]]:
        """Return each draft that could be scored, with its scores. The others get the reason."""
        accepted = [draft for draft in drafts if not draft.final and self._can_read(draft)]
        if not accepted:
            return []

        def score() -> list[Scores]:
            return self._timed([Request(d.query, texts_of(d)) for d in accepted], deadline)

        try:
            scored = list(zip(accepted, self._executor(score, deadline), strict=True))
        except OutOfTimeError:
            self._give_up(accepted, "timeout", "it would not finish within the timeout")
            return []
        except Exception:
            if not self._fail_open:
                raise
            _log.exception("Scoring failed")
            self._give_up(accepted, "scoring-failed", "it failed (the log has the cause)")
            return []
        for draft, scores in scored:
            draft.notices += scores.notices
        return scored

    def _timed(self, requests: list[Request], deadline: float | None) -> list[Scores]:
        size = sum(len(query) * len(texts) + sum(map(len, texts)) for query, texts in requests)
        size += _OVERHEAD_CHARACTERS_PER_CALL
        started = time.perf_counter()
        if deadline is not None and started + size * self._seconds_per_character > deadline:
            self._seconds_per_character *= 0.9  # so that one slow call is forgotten in time
            raise OutOfTimeError
        try:
            return self.scorer.score_many(requests, deadline)
        finally:
            pace = (time.perf_counter() - started) / size
            self._seconds_per_character = (pace + (self._seconds_per_character or pace)) / 2

    def _can_read(self, draft: DraftRanking) -> bool:
        if why := self.scorer.cannot_read(draft.query):
            self._leave_out(draft, "unreadable-query", why)
        return not why

    def _give_up(self, drafts: list[DraftRanking], reason: SkipReason, why: str) -> None:
        for draft in drafts:
            self._leave_out(draft, reason, why)
            draft.final = self._fail_open

    def _leave_out(self, draft: DraftRanking, reason: SkipReason, why: str) -> None:
        name = "The refining model" if self._refines else "The model"
        kept = "the model's" if draft.scored else "the first stage's"
        draft.notices.append(f"{name} was left out, as {why}: this is {kept} order.")
        if not self._refines:
            draft.skipped = reason
