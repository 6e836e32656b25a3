"""Whether `relevance` means what it says, and where to draw the line for "no answer"."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rerank.evaluation.fitting import Lists, minimum

_BINS = 10
_KEPT_SHARE = 0.9
_FEWEST_UNANSWERABLE = 5
_LEAST_SCALE = 0.01


class Verdict(NamedTuple):
    """What answer triggering needs to know of one question."""

    confidence: float  # the highest relevance among its hits
    correct: bool  # its first hit is relevant
    answerable: bool  # some document is relevant, retrieved or not


@dataclass(frozen=True)
class Triggering:
    """Answer triggering (Yang et al., 2015): a right answer is a relevant first hit, given."""

    threshold: float
    precision: float  # right answers, of the questions answered
    recall: float  # right answers, of the questions that have one
    f1: float


def calibration(relevance: ArrayLike, labels: ArrayLike) -> dict[str, Any]:
    """Return the expected calibration error over ten equal bins, the Brier score and the bins."""
    said, relevant = np.asarray(relevance, np.float64), np.asarray(labels) > 0
    places = np.minimum((said * _BINS).astype(int), _BINS - 1)
    bins = [
        {
            "pairs": int(inside.sum()),
            "relevance": float(said[inside].mean()),
            "relevant": float(relevant[inside].mean()),
        }
        for inside in (places == place for place in np.unique(places))
    ]
    error = sum(one["pairs"] * abs(one["relevance"] - one["relevant"]) for one in bins) / len(said)
    return {"ece": error, "brier": float(((said - relevant) ** 2).mean()), "bins": bins}


def triggering(verdicts: list[Verdict], threshold: float) -> Triggering:
    answered = [verdict for verdict in verdicts if verdict.confidence >= threshold]
    right = sum(verdict.correct for verdict in answered)
    answerable = sum(verdict.answerable for verdict in verdicts)
    f1 = 2 * right / max(1, len(answered) + answerable)
    return Triggering(threshold, right / max(1, len(answered)), right / max(1, answerable), f1)


def suggest_threshold(verdicts: list[Verdict]) -> tuple[float, str]:
    """Return a threshold, and the rule that chose it.

    With next to no unanswerable questions, F1 would favour answering anything at all.
    """
    ranked = sorted((v for v in verdicts if v.confidence >= 0), reverse=True)
    confidence = np.array([verdict.confidence for verdict in ranked] + [0.0])
    if sum(not verdict.answerable for verdict in verdicts) < _FEWEST_UNANSWERABLE or not ranked:
        own = [verdict.confidence for verdict in ranked if verdict.answerable] or [0.0]
        lowest = own[int(np.ceil(_KEPT_SHARE * len(own))) - 1]
        return _short(0.9 * lowest, lowest), f"answers {_KEPT_SHARE:.0%} of answerable questions"
    right = np.cumsum([verdict.correct for verdict in ranked])
    f1 = right / (np.arange(1, len(ranked) + 1) + sum(v.answerable for v in verdicts))
    f1[:-1][confidence[:-2] == confidence[1:-1]] = -1  # no threshold parts equal confidences
    last = int(f1.argmax())
    return _short(confidence[last + 1], confidence[last]), "gives the best F1"


def _short(low: float, high: float) -> float:
    """Return a number of few digits between the two, so that it can be copied from a table."""
    roundings = (round(float(low + high) / 2, digits) for digits in range(2, 17))
    return next((number for number in roundings if low < number <= high), float(high))


def platt_scaling(logits: ArrayLike, labels: ArrayLike) -> tuple[float, float]:
    """Fit sigmoid(scale * logit + shift) to the labels. Few pairs leave it near (1, 0)."""
    values, relevant = np.asarray(logits, np.float64), np.asarray(labels) > 0
    # A sigmoid is a softmax over a pair and a rival whose signals are 0.
    signals = np.zeros((len(values), 2, 2))
    signals[:, 0] = np.stack([values, np.ones_like(values)], 1)
    lists = Lists(signals, np.ones((len(values), 2), bool), np.stack([relevant, ~relevant], 1))
    scale, shift = minimum(lists, np.array([1.0, 0]), np.ones(2), np.full(2, -np.inf)).weights
    return max(_LEAST_SCALE, float(scale)), float(shift)
