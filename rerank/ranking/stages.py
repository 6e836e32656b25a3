"""One call's hits on their way through the stages: first stage, light scorer, refiner."""

import time
from collections.abc import Sequence

import numpy as np

from rerank.ranking.blend import Values, blend, sigmoid
from rerank.ranking.hits import Candidate
from rerank.ranking.results import RankedHit, Ranking
from rerank.scorers.base import BaseScorer, OutOfTimeError, Request, Scores

_POSITIONS_NAMED = 10
# A call's fixed cost. Without it, one tiny call makes every large one look too slow to try.
_CALL_CHARACTERS = 2_000


class Call:
    """Starts in the first stage's order. Each stage that runs improves on it."""

    def __init__(self, query: str, candidates: list[Candidate]) -> None:
        self.query = query
        self.candidates = candidates
        self.notices: list[str] = []
        self.order = [index for index, candidate in enumerate(candidates) if candidate.text]
        self.scored = False
        self._unreadable = [
            index for index, candidate in enumerate(candidates) if not candidate.text
        ]
        self._scores = np.zeros(len(candidates))
        self._relevance: list[float | None] = [None] * len(candidates)
        self._parts: list[dict[str, float]] = [{} for _ in candidates]
        if self._unreadable:
            named = ", ".join(map(str, self._unreadable[:_POSITIONS_NAMED]))
            more = len(self._unreadable) - _POSITIONS_NAMED
            self.notices.append(
                f"Hits with no text to read go last: {named}{f' and {more} more' * (more > 0)}."
            )

    def texts(self, count: int | None = None) -> list[str]:
        return [self.candidates[index].text for index in self.order[:count]]

    def keep_first_stage(self) -> None:
        """Keep the order given, with the hits' own scores where those agree with it."""
        given = self._first_stage_scores()
        usable = given is not None and (given >= 0).all() and (np.diff(given) <= 0).all()
        self._scores[self.order] = given if usable else 1 / np.arange(1, len(self.order) + 1)

    def apply_scores(self, scores: Scores, first_stage_weight: float | None) -> None:
        logits = scores.logits
        if first_stage_weight is None:
            first_stage_weight = scores.first_stage_weight
        given = self._first_stage_scores()
        if given is None:
            if first_stage_weight and any(c.first_stage_score is not None for c in self.candidates):
                self.notices.append("Some hits have no _score, so the model ranked alone.")
            model, first_stage = logits, np.zeros_like(logits)
        else:
            model, first_stage = blend(logits, given, first_stage_weight)
        columns = (self.order, sigmoid(logits).tolist(), model.tolist(), first_stage.tolist())
        for index, relevance, model_part, first_stage_part in zip(*columns, strict=True):
            self._relevance[index] = relevance
            self._parts[index] = {"model": model_part, "first_stage": first_stage_part}
        self._reorder(model + first_stage, floor=0)
        self.scored = True

    def apply_refinement(self, logits: Values) -> None:
        """Reorder the best hits. Their scores lie above 1, and so above all the others'."""
        for index, logit in zip(self.order, logits.tolist(), strict=False):
            self._parts[index] = {"refine": logit}
        self._reorder(logits, floor=1 if self.scored else self._scores.max())

    def ranking(
        self, answer_threshold: float, min_relevance: float | None, top_n: int | None
    ) -> Ranking:
        order, answered = self.order + self._unreadable, None
        if self.scored:
            answered = max(self._relevance[index] or 0 for index in self.order) >= answer_threshold
        if min_relevance and (self.scored or not self.order):
            order = [index for index in order if (self._relevance[index] or 0) >= min_relevance]
        elif min_relevance:
            self.notices.append("No hit has a relevance, so min_relevance was not applied.")
        scores = self._scores.tolist()
        hits = []
        for index in order[:top_n]:
            hit, hit_id, text, first_stage_score = self.candidates[index]
            relevance, parts = self._relevance[index], self._parts[index]
            hits.append(
                RankedHit(
                    index, hit_id, text, hit, scores[index], relevance, first_stage_score, parts
                )
            )
        return Ranking(self.query, hits, self.notices, answered)

    def _first_stage_scores(self) -> Values | None:
        given = [self.candidates[index].first_stage_score for index in self.order]
        return None if None in given else np.array(given, np.float64)

    def _reorder(self, logits: Values, floor: float) -> None:
        """Sort the first `len(logits)` hits by those logits. Ties keep the input's order."""
        head = np.array(self.order[: len(logits)])
        self._scores[head] = floor + sigmoid(logits)
        self.order[: len(logits)] = head[np.lexsort((head, -logits))].tolist()


class Stage:
    """A scorer, and how fast it has been, so that it can decline work that would run late."""

    def __init__(self, scorer: BaseScorer, name: str) -> None:
        self.scorer = scorer
        self._name = name
        self._seconds_a_character = 0.0

    def accepts(self, call: Call) -> bool:
        if not call.order:
            return False
        reason = self.scorer.cannot_read(call.query)
        if reason:
            self._leave_out(call, reason)
        return not reason

    def run(
        self, calls: Sequence[Call], texts: Sequence[list[str]], deadline: float | None
    ) -> list[tuple[Call, Scores]]:
        """Return each call with the scores of its texts, or nothing if time ran out."""
        if not calls:
            return []
        requests = [Request(call.query, own) for call, own in zip(calls, texts, strict=True)]
        try:
            results = self._timed(requests, deadline)
        except OutOfTimeError:
            for call in calls:
                self._leave_out(call, "it would not finish within the timeout")
            return []
        for call, scores in zip(calls, results, strict=True):
            call.notices += scores.notices
        return list(zip(calls, results, strict=True))

    def _timed(self, requests: list[Request], deadline: float | None) -> list[Scores]:
        size = sum(len(query) * len(texts) + sum(map(len, texts)) for query, texts in requests)
        size += _CALL_CHARACTERS
        started = time.perf_counter()
        if deadline is not None and started + size * self._seconds_a_character > deadline:
            self._seconds_a_character *= 0.9  # one slow call must not shut the stage out for good
            raise OutOfTimeError
        try:
            return self.scorer.score_many(requests, deadline)
        finally:
            pace = (time.perf_counter() - started) / size
            self._seconds_a_character = (pace + (self._seconds_a_character or pace)) / 2

    def _leave_out(self, call: Call, reason: str) -> None:
        kept = "the model's" if call.scored else "the first stage's"
        call.notices.append(f"{self._name} was left out, as {reason}: this is {kept} order.")
