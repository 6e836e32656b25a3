"""The signals, each a number for every hit in log-odds, and their weighted sum."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

from rerank.ranking.candidates import Candidates
from rerank.ranking.field_signals import value_of
from rerank.ranking.hits import ReadHit
from rerank.ranking.profile import FIELD, Profile
from rerank.ranking.values import Values, added, mean_and_spread, scaled

Parts = dict[str, Values]  # by the name of a signal or a constraint

# Standardising alone would blow up any gap among a few close BM25 scores.
_LEAST_SPREAD_SHARE = 0.1


class Measured(NamedTuple):
    """The hits that are being put in order, and what has been measured for each."""

    query: str  # as it was typed
    candidates: Candidates
    positions: list[int]  # among the candidates
    profile: Profile
    logits: Values  # the model's
    first_stage: Values  # its scores, or if it gave none, its order as numbers
    is_bm25: bool
    similarities: Values | None
    encoder: str  # which made them

    @property
    def read(self) -> list[ReadHit]:
        return [self.candidates.hits[at] for at in self.positions]


def model(hits: Measured) -> Values:
    if hits.similarities is None:
        return hits.logits
    weight = hits.profile.of_encoder(hits.encoder).model
    both = zip(hits.logits, hits.similarities, strict=True)
    return [logit if math.isnan(cosine) else weight * logit for logit, cosine in both]


def vector(hits: Measured) -> Values | None:
    if hits.similarities is None:
        return None
    _, weight, neutral = hits.profile.of_encoder(hits.encoder)
    return [0.0 if math.isnan(own) else weight * (own - neutral) for own in hits.similarities]


def first_stage(hits: Measured) -> Values:
    return standardised(hits.first_stage, pair_logits(hits), hits.is_bm25)


def memory(hits: Measured) -> Values | None:
    known = hits.profile.memory
    return (
        known.likeness(hits.query, hits.read, hits.candidates.searched).tolist() if known else None
    )


def repeat(hits: Measured) -> Values | None:
    known = hits.profile.memory
    return known.repeated(hits.query, hits.read, hits.candidates.searched) if known else None


def field(hits: Measured, path: str) -> Values:
    return hits.profile.scales[path].signal([value_of(own.hit, path) for own in hits.read]).tolist()


SIGNALS: dict[str, Callable[[Measured], Values | None]] = {
    signal.__name__: signal for signal in (model, vector, first_stage, memory, repeat)
}


def weighted(hits: Measured, first: float) -> Parts:
    """`first` is the first stage's weight against the model and vectors. At 1 it ranks alone."""
    factors, parts = {"first_stage": first, "model": 1 - first, "vector": 1 - first}, {}
    for name, weight in hits.profile.weights.items():
        if name in SIGNALS:
            values = SIGNALS[name](hits)
        else:  # the cross-encoder's logit is added later
            values = field(hits, name.removeprefix(FIELD)) if name.startswith(FIELD) else None
        if values is not None:
            parts[name] = scaled(values, weight * factors.get(name, first < 1))
    return parts


def pair_logits(hits: Measured) -> Values:
    """What is known from the question and each text alone. Its sigmoid is the relevance."""
    return model(hits) if (more := vector(hits)) is None else added(model(hits), more)


def standardised(scores: Values, logits: Values, is_bm25: bool = True) -> Values:
    """Centre the scores and give them the logits' spread, so that their own scale is moot."""
    mean, spread = mean_and_spread(scores)
    spread = max(spread, is_bm25 * _LEAST_SPREAD_SHARE * abs(mean), 1e-12)
    return scaled(scores, max(mean_and_spread(logits)[1], 1e-3) / spread, mean)


def summed(parts: Parts) -> Values:
    return functools.reduce(added, parts.values())
