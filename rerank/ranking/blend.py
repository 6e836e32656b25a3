"""Mixing a model's logits with what the stage before it knows."""

import math
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]
Tiers = NDArray[np.intp]  # for each hit, the number of cliffs above it
FirstStageKind = Literal["bm25", "vector", "hybrid"]

# After BM25 the model advises its own weight. An embedding knows more than BM25 does.
WEIGHT_AFTER: dict[FirstStageKind, float] = {"vector": 0.7, "hybrid": 0.7}
# BM25 alone seldom falls this many times from one hit to the next, and a boost usually does.
CLIFF = 6
# Standardising alone would blow up any gap among a few close BM25 scores.
_LEAST_SPREAD_SHARE = 0.1
GAP = 0.1  # in log-odds, between hits that a rule keeps apart
# The weights of a model's logit and of a similarity, and the similarity that adds nothing. See
# benchmarks.vectors. The small encoders that read Chinese rank less well, so they count for less.
_BESIDE_VECTORS, _BESIDE_CHINESE_VECTORS = (0.37, 4.4, 0.55), (0.75, 2.3, 0.8)


def sigmoid(logits: Values) -> Values:
    return np.exp(-np.logaddexp(0, -logits))


def with_similarities(
    logits: Values, similarities: Values, *, chinese: bool
) -> tuple[Values, Values]:
    """Return the model's part and the vectors' part of each logit. NaN is a hit with no vector."""
    missing = np.isnan(similarities)
    share, weight, neutral = _BESIDE_CHINESE_VECTORS if chinese else _BESIDE_VECTORS
    own = weight * (similarities - neutral)
    return np.where(missing, 1, share) * logits, np.where(missing, 0, own)


def blend(
    logits: Values, earlier: Values, weight: float, kind: FirstStageKind = "bm25"
) -> tuple[Values, Values]:
    """Return the model's part and the earlier stage's part of each blended logit.

    The earlier scores are centred and given the logits' spread, so their own scale is moot.
    """
    mean, spread = _mean_and_spread(earlier)
    least = _LEAST_SPREAD_SHARE * abs(mean) if kind == "bm25" else 0
    scale = weight * max(_mean_and_spread(logits)[1], 1e-3) / max(spread, least, 1e-12)
    return (1 - weight) * logits, scale * (earlier - mean)


def _mean_and_spread(values: Values) -> tuple[float, float]:
    """On a call's few values, NumPy's `mean` and `std` take several times as long."""
    mean = math.fsum(own := values.tolist()) / len(own)
    return mean, math.dist(own, [mean] * len(own)) / math.sqrt(len(own))


def tiers_of(scores: Values) -> Tiers | None:
    """Cut wherever a positive score is a cliff below the next higher one. None means no cut."""
    if (lowest := min(own := scores.tolist(), default=0)) > 0 and max(own) < CLIFF * lowest:
        return None
    rising = np.sort(scores)
    edges = rising[:-1][(rising[:-1] > 0) & (rising[1:] >= CLIFF * rising[:-1])]
    return len(edges) - np.searchsorted(edges, scores) if len(edges) else None


def lifts(logits: Values, tiers: Tiers) -> Values:
    """Return the least that must be added to each logit for every tier to stay above the next."""
    added, highest = np.zeros_like(logits), -np.inf
    for tier in np.unique(tiers)[::-1]:
        own = logits[tiers == tier]
        added[tiers == tier] = lift = max(0, highest + GAP - own.min())
        highest = own.max() + lift
    return added
