"""A hit's number or date, such as its popularity or its age, as a signal."""

import math
import time
from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime
from typing import Any, Literal, NamedTuple

import numpy as np

from rerank.fields import values_at

Kind = Literal["number", "date"]

_MOST_SPREADS = 3  # so that one outlier cannot outweigh the text
_SECONDS_PER_DAY = 86_400


class FieldScale(NamedTuple):
    """Counts are skewed, and a day matters more to a new text, so both go by their logarithm."""

    kind: Kind
    mean: float
    spread: float

    @classmethod
    def of(cls, values: Sequence[Any]) -> "FieldScale | None":
        """None if the values are not numbers or dates that differ."""
        kinds: tuple[Kind, Kind] = ("number", "date")
        each = {kind: _logarithms(values, kind) for kind in kinds}
        kind = max(kinds, key=lambda kind: np.isfinite(each[kind]).sum())
        known = each[kind][np.isfinite(each[kind])]
        return cls(kind, float(known.mean()), float(known.std())) if len(set(known)) > 1 else None

    def signal(self, values: Sequence[Any]) -> np.ndarray:
        """In standard deviations. A hit with no value counts as average."""
        standard = (_logarithms(values, self.kind) - self.mean) / self.spread
        return np.nan_to_num(standard).clip(-_MOST_SPREADS, _MOST_SPREADS)


def value_of(hit: Any, path: str) -> Any:
    """Look where a search puts fields, and where our own indexes keep a record's metadata."""
    if not isinstance(hit, dict | Mapping):
        hit = hit.to_dict() if hasattr(hit, "to_dict") else {}  # as elasticsearch.dsl's
    source = hit.get("_source")
    inner = (source, hit.get("fields"), hit, hit.get("metadata"))
    for container in (*inner, source.get("metadata") if isinstance(source, dict) else None):
        if container and (found := values_at(container, path)):
            return next(iter(found[0]), None) if isinstance(found[0], list) else found[0]
    return None


def _logarithms(values: Sequence[Any], kind: Kind) -> np.ndarray:
    sizes = np.array([_size(value, kind) for value in values], np.float64)
    if kind == "date":  # so that newer is higher
        return -np.log1p(np.maximum(time.time() - sizes, 0) / _SECONDS_PER_DAY)
    return np.sign(sizes) * np.log1p(np.abs(sizes))


def _size(value: Any, kind: Kind) -> float:
    try:
        if kind == "number":
            return number if math.isfinite(number := float(value)) else math.nan
        moment = datetime.fromisoformat(value.isoformat() if isinstance(value, date) else value)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (TypeError, ValueError, OverflowError):
        return math.nan
