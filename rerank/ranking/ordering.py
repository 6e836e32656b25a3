"""One call's order, from the first stage's to the final one."""

import itertools
from collections.abc import Callable

import numpy as np

from rerank.answers.verdict import verdict
from rerank.fields import listed
from rerank.ranking.candidates import Candidates, Values
from rerank.ranking.constraints import constrained
from rerank.ranking.identifiers import IdentifierMatches
from rerank.ranking.reading import readable_text
from rerank.ranking.results import HitsOnDemand, RankedHit, Ranking, SkipReason
from rerank.ranking.signals import Parts, sigmoid
from rerank.ranking.spelling import Spelling
from rerank.scorers.base import Scores

_POSITIONS_NAMED = 10
_BELOW = 0.99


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
        self.relevance: list[float | None] = [None] * len(hits)
        self.judged: Scores | None = None  # by the model
        self.logits = np.zeros(len(hits))  # its logits, by position among the candidates
        self.latest: Parts = {}  # of the hits that were last put in order, in that order
        self._unreadable = sorted({*range(len(hits))} - {*self.read}) if "" in self._texts else []
        self._scores = np.zeros(len(hits))
        self._parts: list[tuple[list[int], Parts]] = []  # of each sorting, with its hits
        self._identifiers = IdentifierMatches(query, self._texts)
        self._given = np.array([hit.first_stage_score for hit in hits], np.float64)  # None is NaN
        unscored = np.count_nonzero(np.isnan(self._given[self.read]))
        self.has_scores = not unscored
        if 0 < unscored < len(self.read):
            self.notices.append("Some hits have no _score, so only their order counts.")
        if self._unreadable:
            named = listed(list(map(str, self._unreadable)), _POSITIONS_NAMED)
            self.notices.append(f"Hits with no text to read go last: {named}.")

    @property
    def asked(self) -> str:
        return self.spelling.query

    def texts(self, count: int | None = None) -> list[str]:
        return list(map(self._texts.__getitem__, self.order[:count]))

    def first_stage_scores(self, positions: list[int]) -> Values | None:
        return self._given[positions] if self.has_scores else None

    def keep_first_stage(self) -> None:
        """Keep the order given, with the hits' own scores where those agree with it."""
        given = self.first_stage_scores(self.order)
        usable = given is not None and (given >= 0).all() and (np.diff(given) <= 0).all()
        self._scores[self.order] = given if usable else 1 / np.arange(1, len(self.order) + 1)

    def reorder(self, parts: Parts, given: Values | None, *, above: bool = False) -> None:
        """Sort the first hits by the sum of their parts. Ties keep the input's order.

        :param given: the first stage's scores of all the hits, in their present order.
        :param above: lift these hits' scores over the others', and do not lower the others'.
        """
        head = self.order[: len(next(iter(parts.values())))]
        if self.candidates.weight != 0:
            parts = constrained(parts, head, self._identifiers, given)
        self._parts.append((head, parts))
        total, positions = np.add.reduce(list(parts.values())), np.array(head)
        scores, rest = sigmoid(total), self.order[len(head) :]
        if above:
            scores += self._scores.max() if self.skipped else 1
        elif rest and (highest := self._scores[rest].max()) > 0:
            self._scores[rest] *= min(1, _BELOW * scores.min() / highest)
        self._scores[positions] = scores
        best_first = np.lexsort((positions, -total))
        self.order[: len(head)] = positions[best_first].tolist()
        self.latest = {name: values[best_first] for name, values in parts.items()}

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
        if own.boosts is None or own.weight == 0:
            return order
        if np.isnan(text_scores := self._given).any():
            return order
        boosted = own.boosts.order(order, text_scores)
        self._scores[boosted] = self._scores[order]
        return boosted

    def _hit_maker(self) -> Callable[[int], RankedHit]:
        read, scores, relevance = self.candidates.hits, self._scores.tolist(), self.relevance
        sortings = [
            (dict(zip(head, itertools.count())), {n: own.tolist() for n, own in parts.items()})
            for head, parts in reversed(self._parts)
        ]

        def make(at: int) -> RankedHit:
            hit, key, text, given = read[at]
            for places, columns in sortings:
                if (place := places.get(at)) is not None:
                    parts = {name: own[place] for name, own in columns.items()}
                    return RankedHit(at, key, text, hit, scores[at], relevance[at], given, parts)
            return RankedHit(at, key, text, hit, scores[at], relevance[at], given, {})

        return make
