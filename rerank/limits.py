"""Limits on one ranking call. docs/reference/limits.md lists these, and all the others."""

import numbers
import os
import sys

from rerank.errors import InputError

MAX_QUERY_CHARACTERS = 100_000
MAX_HITS = 100_000
MAX_TEXT_CHARACTERS = 16_000_000
# Of one request to the service.
MAX_DOCUMENTS = 1_000
MAX_FIELDS = 100


def check_range(name: str, value: float | None, *, most: float = float("inf")) -> None:
    if value is not None and not (isinstance(value, numbers.Real) and 0 <= value <= most):
        allowed = "0 or more" if most == float("inf") else f"from 0 to {most}"
        raise InputError(f"{name} must be a number, {allowed}, not {value!r}.")


def check_count(name: str, value: object, *, least: int, optional: bool = False) -> None:
    if value is None and optional:
        return
    if not isinstance(value, numbers.Integral) or isinstance(value, bool) or int(value) < least:
        raise InputError(f"{name} must be a whole number, {least} or more, not {value!r}.")


def usable_cores() -> int:
    """A container or `taskset` may allow fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
