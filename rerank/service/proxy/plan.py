"""From a caller's search to the wider one that is sent, or to the reason for leaving it alone."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from rerank.limits import MAX_QUERY_CHARACTERS
from rerank.service.bodies import parse_json
from rerank.service.config import MAX_DOCUMENTS
from rerank.service.proxy.hit_text import TextFields
from rerank.service.proxy.query_text import QueryText, find_query_text
from rerank.service.replies import RefusalError
from rerank.settings import Settings

OWN_PARAMETERS = ("rerank_query", "rerank_field", "rerank_depth")

_OTHER_FORMATS = ("yaml", "cbor", "smile")
_BY_SCORE = ["_score", "_score:desc", {"_score": {}}] + [
    {"_score": way} for order in ("desc", "DESC") for way in (order, {"order": order})
]
# These are applied to the re-ranked page, and not by the server.
_APPLIED_HERE = ("from", "size", "filter_path", "pretty")


class LeaveAloneError(Exception):
    """The search cannot be re-ranked. The argument is the reason that its header gives."""


@dataclass
class Plan:
    text: str
    fields: TextFields
    depth: int
    page: slice
    parameters: dict[str, str]
    body: dict[str, Any]


def plan_search(
    parameters: Mapping[str, str], headers: Mapping[str, str], raw: bytes, settings: Settings
) -> Plan:
    depth = _depth(parameters, settings.depth)
    body = _json_body(parameters, headers, raw)
    start, size = _count("from", parameters, body, 0), _count("size", parameters, body, 10)
    found, sort = _query_text(parameters, body), parameters.get("sort", body.get("sort"))
    reasons = {
        "disabled": depth == 0,
        "scroll": "scroll" in parameters,
        # With a point in time any sort gives cursors for `search_after`, in the cluster's order.
        "sort": sort and ("pit" in body or not _is_by_score(sort)),
        "search-after": "search_after" in body,
        "rescore": body.get("rescore"),
        "no-hits": size == 0,
        "no-query-text": not found.text.strip(),
        "query-too-long": len(found.text) > MAX_QUERY_CHARACTERS,
        "past-depth": start >= depth,
    }
    for reason, applies in reasons.items():
        if applies:
            raise LeaveAloneError(reason)
    named = [name.strip() for name in parameters.get("rerank_field", "").split(",") if name.strip()]
    fields = TextFields(named or settings.field, found.fields, parameters, body)
    wider = body | {"from": 0, "size": max(depth, start + size)}
    kept = {k: v for k, v in parameters.items() if k not in OWN_PARAMETERS + _APPLIED_HERE}
    return Plan(found.text, fields, depth, slice(start, start + size), kept, wider)


def _depth(parameters: Mapping[str, str], default: int) -> int:
    for name in parameters:
        if name.startswith("rerank_") and name not in OWN_PARAMETERS:
            raise RefusalError(400, f"{name} is unknown. Use {', '.join(OWN_PARAMETERS)}.")
    given, most = parameters.get("rerank_depth", str(default)), max(default, MAX_DOCUMENTS)
    if not (_is_count(given) and int(given) <= most):
        raise RefusalError(422, f"rerank_depth must be from 0 to {most:,}, not {given[:20]!r}.")
    return int(given)


def _json_body(
    parameters: Mapping[str, str], headers: Mapping[str, str], raw: bytes
) -> dict[str, Any]:
    wanted = parameters.get("format") or headers.get("accept", "")
    if "source" in parameters or any(name in wanted for name in _OTHER_FORMATS):
        raise LeaveAloneError("not-json")
    try:
        body = parse_json(raw) if raw else {}
    except ValueError:
        raise LeaveAloneError("not-json") from None
    if not isinstance(body, dict) or (raw and "json" not in headers.get("content-type", "")):
        raise LeaveAloneError("not-json")
    if not isinstance(body.get("fields", []), list):
        raise LeaveAloneError("invalid")
    return body


def _count(name: str, parameters: Mapping[str, str], body: dict[str, Any], default: int) -> int:
    given = str(parameters.get(name, body.get(name, default)))
    if not _is_count(given):
        raise LeaveAloneError("invalid")
    return int(given)


def _is_count(text: str) -> bool:
    return text.isascii() and text.isdigit() and len(text) < 10


def _is_by_score(sort: Any) -> bool:
    keys = sort if isinstance(sort, list) else [sort]
    return len(keys) == 1 and keys[0] in _BY_SCORE


def _query_text(parameters: Mapping[str, str], body: dict[str, Any]) -> QueryText:
    query = body.get("query")
    if "q" in parameters:
        query = {"query_string": {"query": parameters["q"], "default_field": parameters.get("df")}}
    found = find_query_text(query)
    return found._replace(text=parameters.get("rerank_query", found.text))
