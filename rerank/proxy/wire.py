"""JSON as a cluster reads and writes it."""

import json
import math
from contextlib import suppress
from typing import Any, NamedTuple

import orjson

from rerank.errors import RerankError

MAX_NESTING = 128  # Elasticsearch's own limit of 30 nested bool queries takes 90
_DIGITS_AS_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
_PAST_64_BITS = b"0" * 19


class Search(NamedTuple):
    parameters: dict[str, str]
    body: dict[str, Any]


class RefusedError(RerankError):
    """A request cannot be taken. The message names the cause and the remedy."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def dump(value: Any, *, pretty: bool = False) -> bytes:
    """Not orjson, which refuses two things that documents hold: huge integers, lone surrogates."""
    layout: dict[str, Any] = {"indent": 2} if pretty else {"separators": (",", ":")}
    text = json.dumps(value, ensure_ascii=False, allow_nan=False, **layout)
    return text.encode(errors="backslashreplace")


def parse_reply(body: bytes) -> Any:
    """orjson is the faster, but it rounds huge integers and refuses lone surrogates."""
    with suppress(orjson.JSONDecodeError):
        if _PAST_64_BITS not in body.translate(_DIGITS_AS_ZERO):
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


def _branches(values: list[Any]) -> list[Any]:
    return [value for value in values if isinstance(value, dict | list)]


def _finite(literal: str) -> float:
    if not math.isfinite(number := float(literal)):
        raise ValueError(f"{literal[:20]} is not a finite number")
    return number
