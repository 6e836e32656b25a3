"""Choosing `first_stage_weight` on half of the questions, and checking it on the others."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rerank.evaluation.metrics import Interval, paired_bootstrap
from rerank.ranking.candidates import Values
from rerank.ranking.reranker import Reranker
from rerank.scorers.base import BaseScorer, Request, Scores

WEIGHTS = (0.0, 0.1, 0.2, 0.35, 0.5, 0.7, 0.85, 1.0)
FEWEST_QUESTIONS = 20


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


class _Remembering(BaseScorer):
    """Scores a question once, however many weights are tried on it."""

    def __init__(self, scorer: BaseScorer) -> None:
        self._scorer, self.cannot_read = scorer, scorer.cannot_read  # type: ignore[method-assign]
        self._last: tuple[Sequence[Request], list[Scores]] = ([], [])

    def score_many(
        self, requests: Sequence[Request], deadline: float | None = None
    ) -> list[Scores]:
        if requests != self._last[0]:
            self._last = requests, self._scorer.score_many(requests, deadline)
        return self._last[1]


def remembering(scorer: BaseScorer) -> Reranker:
    return Reranker(_Remembering(scorer))


def recommend(
    model: str, queries: Sequence[str], by_weight: Mapping[float, Values], now: Values, base: Values
) -> Recommendation | None:
    """Each array has one figure per query. A query that repeats stays in one half."""
    chooses = np.array([zlib.crc32(query.encode(errors="replace")) % 2 == 0 for query in queries])
    if min(chooses.sum(), (~chooses).sum()) < FEWEST_QUESTIONS / 4:
        return None
    # Among equals, the one that leaves the search most as it is.
    best = max(by_weight, key=lambda weight: (by_weight[weight][chooses].mean(), weight))
    over = (paired_bootstrap(by_weight[best][~chooses], one[~chooses]) for one in (base, now))
    return Recommendation(model, best, int(chooses.sum()), int((~chooses).sum()), *over)
