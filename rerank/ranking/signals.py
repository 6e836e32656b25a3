"""The signals, each a number for every hit in log-odds, and their weighted sum."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rerank.ranking.candidates import Candidates, Values
from rerank.ranking.field_signals import value_of
from rerank.ranking.hits import ReadHit
from rerank.ranking.profile import FIELD, Profile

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
    return np.where(np.isnan(hits.similarities), 1, weight) * hits.logits


def vector(hits: Measured) -> Values | None:
    if hits.similarities is None:
        return None
    _, weight, neutral = hits.profile.of_encoder(hits.encoder)
    return np.nan_to_num(weight * (hits.similarities - neutral))


def first_stage(hits: Measured) -> Values:
    return standardised(hits.first_stage, pair_logits(hits), hits.is_bm25)


def memory(hits: Measured) -> Values | None:
    known = hits.profile.memory
    return known.likeness(hits.query, hits.read, hits.candidates.searched) if known else None


def repeat(hits: Measured) -> Values | None:
    known = hits.profile.memory
    return known.repeated(hits.query, hits.read, hits.candidates.searched) if known else None


def field(hits: Measured, path: str) -> Values:
    return hits.profile.scales[path].signal([value_of(own.hit, path) for own in hits.read])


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
            parts[name] = weight * factors.get(name, first < 1) * values
    return parts


def pair_logits(hits: Measured) -> Values:
    """What is known from the question and each text alone. Its sigmoid is the relevance."""
    return model(hits) if (more := vector(hits)) is None else model(hits) + more


def standardised(scores: Values, logits: Values, is_bm25: bool = True) -> Values:
    """Centre the scores and give them the logits' spread, so that their own scale is moot."""
    mean, spread = mean_and_spread(scores)
    spread = max(spread, is_bm25 * _LEAST_SPREAD_SHARE * abs(mean), 1e-12)
    return max(mean_and_spread(logits)[1], 1e-3) / spread * (scores - mean)


def sigmoid(logits: Values) -> Values:
    return np.exp(-np.logaddexp(0, -logits))


def mean_and_spread(values: Values) -> tuple[float, float]:
    """On a call's few values, NumPy's `mean` and `std` take several times as long."""
    mean = math.fsum(own := values.tolist()) / len(own)
    return mean, math.dist(own, [mean] * len(own)) / math.sqrt(len(own))
