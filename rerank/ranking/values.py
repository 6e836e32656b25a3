"""Arithmetic on a number for each hit.

They are lists, since after a pause each call to NumPy costs as much as scoring a hit. Where a
compiler built them, the same functions in C take the place of these.
"""

import contextlib
import math
import operator
from typing import Any, TypeVar

T = TypeVar("T")

Values = list[float]

_LEAST_LOGIT = -700  # of which the exponent still fits a float


def picked(items: list[T], positions: list[int]) -> list[T]:
    return [items[at] for at in positions]


def place(items: list[Any], positions: list[int], new: list[Any]) -> None:
    for at, item in zip(positions, new, strict=True):
        items[at] = item


def scaled(values: Values, factor: float, centre: float = 0) -> Values:
    return [float(factor * (value - centre)) for value in values]


def added(first: Values, second: Values) -> Values:
    return [float(one + other) for one, other in zip(first, second, strict=True)]


def dot(first: Values, second: Values) -> float:
    return sum(map(operator.mul, first, second))


def sigmoid(logits: Values) -> Values:
    return [1 / (1 + math.exp(-max(logit, _LEAST_LOGIT))) for logit in logits]


def mean_and_spread(values: Values) -> tuple[float, float]:
    """From the first, so that equal values have no spread at all."""
    mean = values[0] + sum(scaled(values, 1, values[0])) / len(values)
    return mean, math.dist(values, [mean] * len(values)) / math.sqrt(len(values))


with contextlib.suppress(ImportError):
    from rerank.ranking._shortcuts import (  # type: ignore[attr-defined,no-redef]  # noqa: F401
        added,
        dot,
        mean_and_spread,
        picked,
        place,
        scaled,
        sigmoid,
    )
