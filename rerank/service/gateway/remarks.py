"""What a reply says of its searches, beyond their outcomes."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import quote

from fastapi import Response

from rerank.proxy.wire import dump
from rerank.service.gateway.batch import Batch

AMBIGUOUS = "The query has several texts. Name the user's with rerank_query, or name its fields."

_QUERY_HEADER_BYTES = 1_000  # well within the header buffer of a reverse proxy
_CUT_ESCAPE = re.compile("%.?$")
_NOT_CUT = '299 rerank "The search was not re-ranked, so rerank_min_relevance was not applied."'


def questions_header(batch: Batch) -> str:
    room, plans = _QUERY_HEADER_BYTES // len(batch.searches), batch.plans
    texts = (plans[key].text[:room] if key in plans else "" for key in range(len(batch.searches)))
    quoted = (quote(text, safe=" ", errors="replace")[:room] for text in texts)
    return ",".join(_CUT_ESCAPE.sub("", text).strip() for text in quoted)


def mark_uncut(response: Response, reasons: Mapping[int, str], count: int) -> None:
    """Say in the body, whatever `filter_path` left of it, which of `count` searches had no cut-off.

    The official clients log a `Warning` header, or raise it as a warning.
    """
    response.headers.append("Warning", _NOT_CUT)
    with suppress(ValueError):
        content = json.loads(bytes(response.body))
        each = content.get("responses", ())
        for key, why in reasons.items():
            result = each[key] if len(each) == count else content
            result["_rerank"] = {"min_relevance_applied": False, "reason": why}
        response.body = dump(content)
        response.headers["Content-Length"] = str(len(response.body))
