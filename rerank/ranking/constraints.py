"""What outranks any sum of signals: exact identifiers, score gaps and boosts."""

import operator
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rerank.ranking.identifiers import IdentifierMatches
from rerank.ranking.signals import Parts, summed
from rerank.ranking.values import Values, scaled

# BM25 alone seldom falls this many times from one hit to the next, and a boost usually does.
SCORE_GAP = 6
_MARGIN = 0.1  # in log-odds, between hits that a constraint keeps apart
_TINY = 1e-12


class Boosts(NamedTuple):
    """What a search does to its text scores, such as adding to them or multiplying them."""

    scores: Sequence[float]  # with the boosts. The hits' own are then those of the text alone
    mode: str = "multiply"  # or "sum", "max", "min", or "linear" for both a sum and a product
    alone: Sequence[float] = ()  # for the last three, each hit's score without its text's

    def order(self, ranked: list[int], given: Values) -> list[int]:
        """Give each hit the text score that belongs to its new rank, and then its own boost back.

        So a boost meets scores of the size that it was tuned on. No hit crosses a place where the
        cluster's scores, or the factors, differ by a score gap.
        """
        scores, text_scores, earned = np.array(self.scores), np.array(given), np.empty(len(given))
        earned[ranked] = np.sort(text_scores)[::-1]
        cuts = _is_gap(scores[:-1], scores[1:])
        if self.mode in ("max", "min"):
            new = (np.maximum if self.mode == "max" else np.minimum)(earned, self.alone)
        elif self.mode == "sum":
            new = scores - text_scores + earned
        else:
            added = np.array(self.alone) if self.mode == "linear" else 0
            factors = (scores - added + _TINY) / (text_scores + _TINY)
            new = added + factors * earned
            cuts |= _is_gap(factors[:-1], factors[1:]) | _is_gap(factors[1:], factors[:-1])
        stretch, new = np.cumsum([0, *cuts]).tolist(), new.tolist()
        # Scores come in single precision, so hits with equal boosts differ by rounding.
        return sorted(ranked, key=lambda at: (stretch[at], -float(f"{new[at]:.5g}")))


def constrained(
    parts: Parts,
    positions: Sequence[int],
    codes: IdentifierMatches,
    first_stage_scores: Values | None,
) -> Parts:
    """Put exact identifiers before similar ones, then keep each hit on its side of every score gap.

    The scores are those of all the hits in their order, of which `positions` are the first.
    """
    parts = dict(parts)

    def add(name: str, values: np.ndarray) -> None:
        parts[name] = (values + parts.get(name, 0)).tolist()

    for exact, near in codes.exact_and_similar(positions):
        total = np.array(summed(parts))
        if (excess := total[near].max() + _MARGIN - total[exact].max()) > 0:
            add("near_miss", -excess * near)
    if first_stage_scores is not None and (tiers := _tiers(first_stage_scores)) is not None:
        lifts = _lifts(np.array(summed(parts)), tiers[: len(positions)])
        if lifts.any():
            add("first_stage", lifts)
    return parts


def _is_gap(higher: np.ndarray, lower: np.ndarray) -> np.ndarray:
    """A score of 0 marks a hit that BM25 did not find, not one that was pushed down."""
    return (lower > 0) & (higher >= SCORE_GAP * lower)


def _tiers(scores: Values) -> np.ndarray | None:
    """Return the number of score gaps above each hit, or None if there are none."""
    own = sorted(scores)
    if own[0] > 0 and not any(map(operator.ge, own[1:], scaled(own, SCORE_GAP))):
        return None
    rising = np.array(own)
    edges = rising[:-1][_is_gap(rising[1:], rising[:-1])]
    return len(edges) - np.searchsorted(edges, scores) if len(edges) else None


def _lifts(logits: np.ndarray, tiers: np.ndarray) -> np.ndarray:
    """Return the least that must be added to each logit for every tier to stay above the next."""
    added, highest = np.zeros_like(logits), -np.inf
    for tier in np.unique(tiers)[::-1]:
        own = logits[tiers == tier]
        added[tiers == tier] = lift = max(0, highest + _MARGIN - own.min())
        highest = own.max() + lift
    return added
