"""Any value of a row, made plain JSON that both backends store and give back unchanged."""

import datetime
import decimal
import math
import uuid
from collections.abc import Mapping
from typing import Any

from rerank.errors import InputError
from rerank.indexer.limits import MAX_NESTING, TOO_DEEP
from rerank.text.unicode import SURROGATE, normalised


def clean_text(text: str) -> str:
    """Compose accents, and replace half an emoji, which UTF-8 cannot hold."""
    return text if text.isascii() else SURROGATE.sub("\ufffd", normalised("NFC", text))


def plain(value: Any, depth: int = 0) -> Any:
    if isinstance(value, str):
        return clean_text(str.__str__(value))
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, int):
        return int(value) if -(2**63) <= value < 2**63 else str(value)  # keeps every digit
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None  # pandas writes NaN for "missing"
    if depth >= MAX_NESTING:
        raise InputError(TOO_DEEP)
    if isinstance(value, dict | Mapping):
        return {clean_text(str(key)): plain(inner, depth + 1) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [plain(inner, depth + 1) for inner in value]
    return _from_python(value, depth)


def _from_python(value: Any, depth: int) -> Any:
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, decimal.Decimal | uuid.UUID):
        return str(value)
    if hasattr(value, "tolist"):  # numpy
        return plain(value.tolist(), depth + 1)
    raise InputError(f"a value of type {type(value).__name__} is not JSON; convert it first")


def as_text(value: Any) -> str:
    """Read a string, a number or a list of them. Raises TypeError for an object."""
    if isinstance(value, str):
        return value
    if isinstance(value, list):
        return "\n".join(filter(None, map(as_text, value)))
    if isinstance(value, dict) and "rendered" in value:  # as WordPress gives a title or a body
        return as_text(value["rendered"])
    if isinstance(value, dict):
        raise TypeError(next(iter(value), "key"))
    if isinstance(value, bool):
        return "true" if value else "false"
    return "" if value is None else str(value)
