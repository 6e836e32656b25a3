"""Fitting `first_stage_weight` on half of the questions, and checking it on the others."""

import itertools
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rerank.evaluation.contest import Contest, comparable, measured_once, per_question
from rerank.evaluation.fitting import Lists, fitted
from rerank.evaluation.judge import with_grades
from rerank.evaluation.labels.groups import Group
from rerank.evaluation.metrics import Interval, answerable, paired_bootstrap
from rerank.progress import timed_calls
from rerank.ranking.candidates import Values
from rerank.ranking.reranker import Reranker
from rerank.ranking.results import Ranking

FEWEST_QUESTIONS = 20
_STEP = 0.05  # also the least, as 0 would turn off the rules for boosts and codes
_PROBE = 0.05  # a share at which both parts can be read, and the order is nearly the model's


@dataclass
class Recommendation:
    model: str
    first_stage_weight: float
    chosen_on: int
    checked_on: int
    # On the questions that it was not chosen on.
    over_baseline: Interval
    over_current: Interval

    @property
    def confirmed(self) -> bool:
        return self.over_current.mean >= 0

    def to_dict(self) -> dict[str, Any]:
        gains = {name: getattr(self, name)._asdict() for name in ("over_baseline", "over_current")}
        return vars(self) | gains | {"confirmed": self.confirmed}


class Trial:
    """The one weight of a profile that is also a setting. `tune` fits them all."""

    def __init__(self, contest: Contest, name: str, reranker: Reranker) -> None:
        self._contest, self.name, self._reranker = contest, name, measured_once(reranker)
        self._rankings, self.orders = self._ranked(_PROBE)

    def recommendation(
        self, graded: dict[int, dict[str, int]] | None, metric: str, now: Values, base: Values
    ) -> Recommendation | None:
        """`now` and `base` have a figure for each answerable question."""
        orders = with_grades(self.orders, graded) if graded else self.orders
        rankings = [self._rankings[n] for n in graded] if graded else self._rankings
        pairs = [(orders[at], rankings[at]) for at in answerable(orders)]
        # A query that repeats stays in one half.
        marks = (zlib.crc32(group.query.encode(errors="replace")) for group, _ in pairs)
        chooses = np.array([mark % 2 == 0 for mark in marks])
        lists = [own for pair in itertools.compress(pairs, chooses) if (own := _listed(*pair))]
        if min(len(lists), (~chooses).sum()) < FEWEST_QUESTIONS / 4:
            return None
        start = np.array([0.7, 0.3])
        (model, first_stage), _ = fitted(
            Lists.of(*zip(*lists, strict=True)), start, np.full(2, 1e-6)
        )
        best = round(_STEP * max(1, round(first_stage / (model + first_stage) / _STEP)), 2)
        orders = self._ranked(best)[1]
        ours = per_question(with_grades(orders, graded) if graded else orders)[1][metric]
        over = (paired_bootstrap(ours[~chooses], own[~chooses]) for own in (base, now))
        return Recommendation(self.name, best, int(chooses.sum()), int((~chooses).sum()), *over)

    def _ranked(self, weight: float) -> tuple[list[Ranking], Sequence[Group]]:
        calls = [(self._reranker, number, weight) for number in range(len(self._contest.groups))]
        rankings = timed_calls("Trying a weight", self._contest.rank, calls)[0]
        return rankings, list(itertools.starmap(self._contest.ordered, enumerate(rankings)))


def _listed(group: Group, ranking: Ranking) -> tuple[np.ndarray, np.ndarray] | None:
    """Take a group in the ranking's order. Return the model's and the first stage's signals."""
    at = comparable(group, list(ranking))
    gains = np.array([(group.labels or [])[own] for own in at], np.float64)
    if len(set(gains)) < 2:
        return None
    parts = [ranking[own].parts for own in at]
    signals = [(own["model"] + own.get("vector", 0), own["first_stage"]) for own in parts]
    return np.array(signals) / [1 - _PROBE, _PROBE], group.weight * gains / gains.sum()
