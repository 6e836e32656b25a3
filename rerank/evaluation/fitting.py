"""Fitting the signals' weights to judged rankings, pulled toward those that made them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

# How many questions' worth of evidence it takes to move a weight far.
_PULL = 4.0
_STEPS, _HALVINGS, _LEAST_FALL = 50, 16, 1e-9


class Lists(NamedTuple):
    """Q questions, padded to H hits, with S signals."""

    signals: np.ndarray  # (Q, H, S)
    present: np.ndarray  # (Q, H)
    targets: np.ndarray  # (Q, H): each question's add up to how much it counts

    @classmethod
    def of(cls, signals: Sequence[np.ndarray], gains: Sequence[np.ndarray]) -> "Lists":
        """Take each question's (hits, S) and (hits,). On average a question counts once."""
        shape = len(gains), max(map(len, gains))
        lists = cls(np.zeros((*shape, signals[0].shape[1])), np.zeros(shape, bool), np.zeros(shape))
        for row, (own, gain) in enumerate(zip(signals, gains, strict=True)):
            lists.signals[row, : len(gain)] = own - own.mean(0)
            lists.present[row, : len(gain)], lists.targets[row, : len(gain)] = True, gain
        lists.targets[:] *= len(gains) / lists.targets.sum()
        return lists


class Fit(NamedTuple):
    weights: np.ndarray
    loss: float


def fitted(lists: Lists, start: np.ndarray, least: np.ndarray) -> Fit:
    """Return the weights, none below `least`, that best predict the targets by a softmax.

    A softmax's best scale says nothing about the order. So it is found first, for `start`, and is
    taken out again at the end.
    """
    summed = lists._replace(signals=lists.signals @ start[:, None])
    scale = max(0.2, minimum(summed, np.ones(1), np.ones(1), np.zeros(1)).weights[0])
    # A signal that is mostly 0, as the memory is, is large where it is not.
    sizes = np.sqrt((lists.signals**2).sum(1) / lists.present.sum(1)[:, None]).mean(0)
    weights, loss = minimum(lists, scale * start, _PULL * sizes**2 + 0.01, scale * least)
    return Fit(weights / scale, loss)


def minimum(lists: Lists, prior: np.ndarray, pull: np.ndarray, least: np.ndarray) -> Fit:
    """Newton's method, with halved steps where a whole one does not help."""
    signals, present, targets = lists
    counts = targets.sum(1)

    def loss_and_shares(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits = np.where(present, signals @ weights, -1e9)
        logs = logits - np.logaddexp.reduce(logits, 1, keepdims=True)
        return pull @ (weights - prior) ** 2 / 2 - (targets * logs).sum(), np.exp(logs)

    weights = prior
    for _ in range(_STEPS):
        loss, shares = loss_and_shares(weights)
        errors = counts[:, None] * shares - targets
        slope = np.einsum("qh,qhs->s", errors, signals) + pull * (weights - prior)
        apart = signals - np.einsum("qh,qhs->qs", shares, signals)[:, None]
        flat = (apart * np.sqrt(counts[:, None] * shares)[..., None]).reshape(-1, len(prior))
        free, step = (weights > least) | (slope < 0), np.zeros_like(prior)
        step[free] = np.linalg.solve((flat.T @ flat + np.diag(pull))[free][:, free], slope[free])
        if slope @ step < _LEAST_FALL:
            break
        tried = (np.maximum(weights - step / 2**halved, least) for halved in range(_HALVINGS))
        better = next((own for own in tried if loss_and_shares(own)[0] < loss), None)
        if better is None:
            break
        weights = better
    return Fit(weights, loss)
