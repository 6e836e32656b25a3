"""JSON as a cluster reads and writes it."""

import itertools
import json
import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import orjson

from rerank.errors import RerankError

MAX_NESTING = 128  # Elasticsearch's own limit of 30 nested bool queries takes 90
_DIGITS_AS_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
_PAST_64_BITS = 19  # digits


class Search(NamedTuple):
    parameters: dict[str, str]
    body: dict[str, Any]


class RefusedError(RerankError):
    """A request cannot be taken. The message names the cause and the remedy."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def dump(value: Any, *, pretty: bool = False) -> bytes:
    """orjson is the faster, but it refuses huge integers and lone surrogates, and nulls a NaN."""
    with suppress(orjson.JSONEncodeError):
        if not pretty and b"null" not in (written := orjson.dumps(value)):
            return written
    layout: dict[str, Any] = {"indent": 2} if pretty else {"separators": (",", ":")}
    text = json.dumps(value, ensure_ascii=False, allow_nan=False, **layout)
    return text.encode(errors="backslashreplace")


def parse_reply(body: bytes) -> Any:
    """orjson is the faster, but it rounds huge integers and refuses lone surrogates."""
    with suppress(orjson.JSONDecodeError):
        # Every third byte is enough to rule a long number out.
        if not _has_digits(body[::3], _PAST_64_BITS // 3) or not _has_digits(body, _PAST_64_BITS):
            return orjson.loads(body)
    return json.loads(body)


def parse_json(body: bytes) -> Any:
    """Raises ValueError if it is not JSON."""
    too_deep = RefusedError(422, f"The body nests over {MAX_NESTING} levels deep. Flatten it.")
    try:
        value = json.loads(body, parse_float=_finite, parse_constant=_finite)
    except RecursionError:
        raise too_deep from None
    level = [value] if body.count(b"{") + body.count(b"[") > MAX_NESTING else []
    for _ in range(MAX_NESTING):
        if not level:
            break
        members = (item.values() if isinstance(item, dict) else item for item in _branches(level))
        level = [member for each in members for member in each]
    if _branches(level):
        raise too_deep
    return value


def json_object(raw: bytes) -> dict[str, Any] | None:
    try:
        body = parse_json(raw) if raw else {}
    except ValueError:
        return None
    return body if isinstance(body, dict) else None


def column(hits: list[dict[str, Any]], key: str, default: Any = None) -> Iterator[Any]:
    """Yield each hit's value for a key, with no loop in Python."""
    return map(dict.get, hits, itertools.repeat(key), itertools.repeat(default))


def _has_digits(text: bytes, in_a_row: int) -> bool:
    return b"0" * in_a_row in text.translate(_DIGITS_AS_ZERO)


def _branches(values: list[Any]) -> list[Any]:
    return [value for value in values if isinstance(value, dict | list)]


def _finite(literal: str) -> float:
    if not math.isfinite(number := float(literal)):
        raise ValueError(f"{literal[:20]} is not a finite number")
    return number
