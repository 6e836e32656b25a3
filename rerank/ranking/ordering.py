"""One call's order, from the first stage's to the final one."""

import itertools
import operator
from collections.abc import Callable
from typing import Any

from rerank.answers.verdict import verdict
from rerank.fields import listed
from rerank.ranking.candidates import Candidates
from rerank.ranking.constraints import constrained
from rerank.ranking.identifiers import IdentifierMatches
from rerank.ranking.reading import readable_text
from rerank.ranking.results import HitsOnDemand, RankedHit, Ranking, SkipReason
from rerank.ranking.signals import Parts, summed
from rerank.ranking.spelling import Spelling
from rerank.ranking.values import Values, picked, place, scaled, sigmoid
from rerank.scorers.base import Scores

_POSITIONS_NAMED = 10
_BELOW = 0.99
_SCORE_OF = operator.attrgetter("first_stage_score")


class Ordering:
    """If the user gave the first stage a weight of 0, no constraint applies."""

    def __init__(self, query: str, candidates: Candidates) -> None:
        self.query, self.candidates, hits = query, candidates, candidates.hits
        self.spelling, self.language = Spelling(query, []), "en"  # as the cascade reads them
        self.weight: float | None = None  # the first stage's, once the signals are fused
        self.notices: list[str] = []
        self._texts = [
            readable_text(text) if "<" in text or "\\" in text else text for _, _, text, _ in hits
        ]
        self.order = list(itertools.compress(itertools.count(), self._texts))
        self.read = list(self.order)  # the positions of the hits that have a text
        self.skipped: SkipReason | None = (
            "no-model" if self.order else "no-text" if hits else "no-hits"
        )
        self.left_out = ""  # why the model was
        self.final = not self.order  # no later stage may run
        self.relevance: list[Any] = [None] * len(hits)  # by position among the candidates
        self.judged: Scores | None = None  # by the model, of the hits that were read
        self._scores = [0.0] * len(hits)
        self._sortings: list[Parts] = []  # by position, with None for a hit that was left out
        self._last_sorted = 0  # hits
        self._identifiers = IdentifierMatches(query, self._texts)
        self._given: list[Any] = list(map(_SCORE_OF, hits))
        self._unreadable: list[int] = []
        unscored = self._given.count(None)
        if len(self.read) < len(hits):
            self._unreadable = [at for at, text in enumerate(self._texts) if not text]
            unscored = picked(self._given, self.read).count(None)
        self.has_scores = not unscored
        if 0 < unscored < len(self.read):
            self.notices.append("Some hits have no _score, so only their order counts.")
        if self._unreadable:
            named = listed(list(map(str, self._unreadable)), _POSITIONS_NAMED)
            self.notices.append(f"Hits with no text to read go last: {named}.")

    @property
    def asked(self) -> str:
        return self.spelling.query

    @property
    def latest(self) -> Parts:
        """The parts of the hits that were last put in order, in that order."""
        parts, count = self._sortings[-1] if self._sortings else {}, self._last_sorted
        return {name: picked(values, self.order[:count]) for name, values in parts.items()}

    def texts(self, count: int | None = None) -> list[str]:
        return picked(self._texts, self.order[:count])

    def logits(self, positions: list[int]) -> Values:
        if not self.judged:
            return [0.0] * len(positions)
        if positions == self.read:
            return self.judged.logits
        return picked(self._by_position(self.read, self.judged.logits), positions)

    def first_stage_scores(self, positions: list[int]) -> Values | None:
        return picked(self._given, positions) if self.has_scores else None

    def keep_first_stage(self) -> None:
        """Keep the order given, with the hits' own scores where those agree with it."""
        given = self.first_stage_scores(self.order)
        if given is None or not all(map(operator.ge, given, [*given[1:], 0])):
            given = [1 / rank for rank in range(1, len(self.order) + 1)]
        place(self._scores, self.order, list(map(float, given)))

    def reorder(self, parts: Parts, given: Values | None, *, above: bool = False) -> None:
        """Sort the first hits by the sum of their parts. Ties keep the input's order.

        :param given: the first stage's scores of all the hits, in their present order.
        :param above: lift these hits' scores over the others', and do not lower the others'.
        """
        head = self.order[: len(next(iter(parts.values())))]
        if self.candidates.weight != 0:
            parts = constrained(parts, head, self._identifiers, given)
        self._sortings.append({name: self._by_position(head, own) for name, own in parts.items()})
        self._last_sorted, totals = len(head), summed(parts)
        scores, rest = sigmoid(totals), self.order[len(head) :]
        if above:
            scores = scaled(scores, 1, -max(self._scores) if self.skipped else -1)
        elif rest and (highest := max(lower := picked(self._scores, rest))) > 0:
            place(self._scores, rest, scaled(lower, min(1, _BELOW * min(scores) / highest)))
        place(self._scores, head, scores)
        total_at = self._by_position(head, totals).__getitem__
        self.order[: len(head)] = sorted(sorted(head), key=total_at, reverse=True)

    def ranking(self, threshold: float, min_relevance: float | None, top_n: int | None) -> Ranking:
        order = self.order + self._unreadable
        known = [own for own in self.relevance if own is not None]
        answered, _, why = verdict(
            max(known, default=None), threshold, self._identifiers.only_similar
        )
        self.notices += why
        if not self.skipped:
            order = self._with_boosts(order)
        if min_relevance and (known or not self.order):
            order = [at for at in order if (self.relevance[at] or 0) >= min_relevance]
        elif min_relevance:
            self.notices.append("No hit has a relevance, so min_relevance was not applied.")
        hits = HitsOnDemand(order[:top_n], self._hit_maker())
        ranking = Ranking(self.query, hits, self.notices, answered, self.skipped)
        ranking.query_used = None if self.asked == self.query else self.asked
        ranking.language, ranking.first_stage_weight = self.language, self.weight
        return ranking

    def _with_boosts(self, order: list[int]) -> list[int]:
        """The scores stay with the places, so that they still fall."""
        own = self.candidates
        if own.boosts is None or own.weight == 0 or None in self._given:
            return order
        boosted = own.boosts.order(order, self._given)
        place(self._scores, boosted, picked(self._scores, order))
        return boosted

    def _by_position(self, positions: list[int], values: Values) -> list[Any]:
        place(every := [None] * len(self._texts), positions, values)
        return every

    def _hit_maker(self) -> Callable[[int], RankedHit]:
        read, scores, relevance = self.candidates.hits, self._scores, self.relevance
        sortings = self._sortings[::-1]

        def make(at: int) -> RankedHit:
            (hit, key, text, given), parts = read[at], {}
            for columns in sortings:
                for name in columns:
                    if (part := columns[name][at]) is not None:
                        parts[name] = part
                if parts:
                    break
            return RankedHit(at, key, text, hit, scores[at], relevance[at], given, parts)

        return make
