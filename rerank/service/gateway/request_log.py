"""The request log: a line of JSON for each search that has a question, to join with clicks."""

import logging
import sys
from collections.abc import Mapping
from datetime import UTC, datetime
from logging.handlers import WatchedFileHandler
from typing import Any

from rerank.errors import ConfigError
from rerank.limits import MAX_QUERY_CHARACTERS
from rerank.proxy.planning import offset_of, question_of
from rerank.proxy.wire import dump
from rerank.service.gateway.batch import Batch
from rerank.service.gateway.reranking import Outcome
from rerank.service.trace import current_trace


class _Strict(logging.Handler):
    def handleError(self, record: logging.LogRecord) -> None:
        raise  # to `write`, and not onto stderr for every search


class _File(_Strict, WatchedFileHandler):
    """Appends each line in one write, so workers can share it, and follows a rotation."""


class _Output(_Strict, logging.StreamHandler):  # type: ignore[type-arg]
    pass


class RequestLog:
    def __init__(self, path: str) -> None:
        try:
            self._handler = _Output(sys.stdout) if path == "-" else _File(path, encoding="utf-8")
        except OSError as error:
            raise ConfigError(
                f"Cannot write the request log {path}: {error.strerror}. Name another file."
            ) from None

    def write(
        self,
        batch: Batch,
        questions: Mapping[int, str],
        outcomes: Mapping[int, Outcome],
        reply: dict[str, Any] | None,
        **about: str,
    ) -> None:
        """`reply` is the caller's, before its `filter_path`."""
        trace, now = current_trace.get(), datetime.now(UTC).isoformat(timespec="milliseconds")
        results = (reply or {}).get("responses") if batch.route.kind == "msearch" else [reply]
        by_key = dict(enumerate(results if isinstance(results, list) else ()))
        for key, question in questions.items():
            asked, outcome = batch.searches[key], outcomes[key]
            offset = outcome.offset
            line = {"time": now, **about, "search": key, "index": asked.index, "query": question}
            line |= trace.names._asdict() | {
                "outcome": outcome.skipped or "reranked",
                "from": offset_of(asked.parameters, asked.body or {}) if offset is None else offset,
                "ids": _ids(by_key.get(key)),
            }
            try:
                self._handler.handle(logging.makeLogRecord({"msg": dump(line).decode()}))
            except (OSError, ValueError):  # a full disk must not cost a caller its search
                trace.fallbacks.append(("request log", "write-failed"))


def questions_of(batch: Batch) -> dict[int, str]:
    """A scroll is an export, and shows nothing to a user."""
    return {
        key: question[:MAX_QUERY_CHARACTERS]
        for key, one in enumerate(batch.searches)
        if one.body is not None and "scroll" not in one.parameters
        if (question := question_of(one.parameters, one.body).text).strip()
    }


def _ids(result: Any) -> list[Any]:
    try:
        return [hit["_id"] for hit in result["hits"]["hits"]]
    except (KeyError, TypeError):  # an error, or hits without ids
        return []
