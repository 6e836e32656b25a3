"""Ranking metrics as trec_eval defines them, a classifier's metrics, and a paired bootstrap."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rerank.errors import InputError
from rerank.evaluation.labels.groups import Group

METRICS = ("map", "mrr", "ndcg@10", "p@1")
_DISCOUNTS = 1 / np.log2(np.arange(10) + 2)
_RESAMPLES = 2000


class Interval(NamedTuple):
    mean: float
    low: float
    high: float


def relevant_grades(group: Group) -> list[float]:
    """Return the grade of every relevant document, retrieved or not."""
    retrieved = Counter(label for label in group.labels if label > 0)
    return list((retrieved | Counter(g for g in group.grades if g > 0)).elements())


def missed_grades(group: Group) -> list[float]:
    """Return the grades of the relevant documents that are not among the candidates."""
    return list((Counter(relevant_grades(group)) - Counter(group.labels)).elements())


def ranked_order(group: Group, scores: ArrayLike) -> list[int]:
    """Return the texts' positions, best first.

    Data sets leak labels through their order and their ids, so a hash of the pair breaks ties.
    Among equal texts the worse label goes first.
    """
    values = np.asarray(scores, np.float64)
    if values.shape != (len(group.texts),) or np.isnan(values).any():
        raise InputError(f"Give one number for each of the texts of {group.query!r}.")
    hashes = [_pair_hash(group.query, text) for text in group.texts]
    return np.lexsort((np.array(group.labels or hashes), np.array(hashes), -values)).tolist()


def _pair_hash(query: str, text: str) -> int:
    pair = f"{query}\0{text}".encode(errors="replace")
    return int.from_bytes(hashlib.blake2b(pair, digest_size=7).digest())


def question_metrics(groups: Sequence[Group], scores: Sequence[ArrayLike]) -> dict[str, np.ndarray]:
    """Return each of `METRICS` for each group. A group with nothing relevant scores 0."""
    rows = [_metrics_of(group, own) for group, own in zip(groups, scores, strict=True)]
    return dict(zip(METRICS, np.array(rows, np.float64).reshape(-1, len(METRICS)).T, strict=True))


def _metrics_of(group: Group, scores: ArrayLike) -> tuple[float, ...]:
    """Tests hold these to trec_eval's, whose Python binding has no wheel for Linux on Arm."""
    labels = [max(0, label) for label in group.labels]
    grades = np.array(labels)[ranked_order(group, scores)] if labels else np.zeros(0)
    if not len(ranks := 1 + np.flatnonzero(grades)):
        return (0,) * len(METRICS)
    ideal = np.sort([*labels, *missed_grades(group)])[::-1]
    precisions = np.arange(1, len(ranks) + 1) / ranks
    gain, best = (own[:10] @ _DISCOUNTS[: len(own)] for own in (grades, ideal))
    average = precisions.sum() / np.count_nonzero(ideal)
    return average, 1 / ranks[0], float(gain / best), ranks[0] == 1


def answerable(groups: Sequence[Group]) -> list[int]:
    """Return the positions of the questions that have a relevant document, retrieved or not."""
    if found := [number for number, group in enumerate(groups) if relevant_grades(group)]:
        return found
    raise InputError("No question has a relevant text. Label at least one above 0.")


def mean_metrics(groups: Sequence[Group], scores: Sequence[ArrayLike]) -> dict[str, float]:
    """Average `METRICS` over the answerable questions."""
    counted, each = answerable(groups), question_metrics(groups, scores)
    return {name: float(values[counted].mean()) for name, values in each.items()}


def first_stage_recall(group: Group) -> float:
    """Return the share of the relevant documents that are among the candidates."""
    return sum(label > 0 for label in group.labels) / max(1, len(relevant_grades(group)))


def classification_metrics(truth: NDArray[np.str_], said: NDArray[np.str_]) -> dict[str, float]:
    """Return accuracy, the F1 of each class in `truth`, and the mean of those."""
    f1 = {}
    for label in np.unique(truth):
        wanted, given = truth == label, said == label
        f1[f"f1:{label}"] = float(2 * (wanted & given).sum() / (wanted.sum() + given.sum()))
    return {"accuracy": float((truth == said).mean()), "macro_f1": sum(f1.values()) / len(f1), **f1}


def paired_bootstrap(values: ArrayLike, baseline: ArrayLike) -> Interval:
    """Return the mean gain over `baseline` and its 95% interval, by resampling questions."""
    gains = np.asarray(values, np.float64) - np.asarray(baseline, np.float64)
    low, high = np.quantile(_resampled_means(gains), [0.025, 0.975])
    return Interval(float(gains.mean()), float(low), float(high))


def chance_of_gain(values: np.ndarray, baseline: np.ndarray) -> float:
    """Return the share of resamples in which the mean is above `baseline`'s."""
    return float((_resampled_means(values - baseline) > 0).mean())


def _resampled_means(gains: np.ndarray) -> np.ndarray:
    random = np.random.default_rng(0)
    draws = (random.integers(len(gains), size=len(gains)) for _ in range(_RESAMPLES))
    return np.array([gains[draw].mean() for draw in draws])
