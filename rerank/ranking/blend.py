"""Mixing a model's logits with the scores of the stage before it."""

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]

# Standardising alone would blow up any gap among a few close scores.
_LEAST_SPREAD_SHARE = 0.1


def sigmoid(logits: Values) -> Values:
    return np.exp(-np.logaddexp(0, -logits))


def blend(logits: Values, earlier: Values, weight: float) -> tuple[Values, Values]:
    """Return the model's part and the earlier stage's part of each blended logit.

    The earlier scores are centred and given the logits' spread, so their own scale is moot.
    """
    spread = max(earlier.std(), _LEAST_SPREAD_SHARE * abs(earlier.mean()), 1e-12)
    standardised = (earlier - earlier.mean()) / spread
    return (1 - weight) * logits, weight * max(logits.std(), 1e-3) * standardised
