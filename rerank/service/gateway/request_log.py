"""The request log: a line of JSON for each search that has a question, to join with clicks."""

import logging
import sys
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from logging.handlers import WatchedFileHandler
from pathlib import Path
from typing import Any

from rerank.errors import ConfigError
from rerank.fields import without_boosts
from rerank.limits import MAX_QUERY_CHARACTERS
from rerank.private_files import private
from rerank.proxy.planning import offset_of, question_of
from rerank.proxy.wire import dump
from rerank.service.gateway.batch import Batch
from rerank.service.gateway.reranking import Outcome
from rerank.service.trace import Names, current_trace
from rerank.text.controls import escaped

Lines = dict[int, dict[str, Any]]  # by the search's place in its request


class _Strict(logging.Handler):
    def handleError(self, record: logging.LogRecord) -> None:
        raise  # to `write`, and not onto stderr for every search


class _File(_Strict, WatchedFileHandler):
    """Appends each line in one write, so workers can share it, and follows a rotation."""

    def _open(self) -> Any:
        if (path := Path(self.baseFilename)).parent.is_dir():  # a wrong folder stays an error
            private(path)
        return super()._open()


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

    def write(self, lines: Lines, shadowed: Mapping[int, Outcome]) -> None:
        """`shadowed` has what re-ranking would have shown."""
        for key, line in lines.items():
            if key in shadowed and not shadowed[key].skipped:
                line["reranked_ids"] = _ids(shadowed[key].result)
            try:
                self._handler.handle(logging.makeLogRecord({"msg": escaped(dump(line).decode())}))
            except (OSError, ValueError):  # a full disk must not cost a caller its search
                current_trace.get().fallbacks.append(("request log", "write-failed"))


def lines_of(
    batch: Batch,
    questions: Mapping[int, str],
    outcomes: Mapping[int, Outcome],
    names: Sequence[Names],
    reply: dict[str, Any] | None,
    **about: str | None,
) -> Lines:
    """`reply` is the caller's, before its `filter_path`."""
    now, is_many = datetime.now(UTC), batch.route.kind == "msearch"
    results = (reply or {}).get("responses") if is_many else [reply]
    by_key, lines = dict(enumerate(results if isinstance(results, list) else ())), Lines()
    for key, question in questions.items():
        asked, (skipped, _, offset, *_) = batch.searches[key], outcomes[key]
        lines[key] = {
            "time": now.isoformat(timespec="milliseconds"),
            "search_id": f"{about['request_id']}{f'-{key}' * is_many}",
            **about,
            "search": key,
            "index": asked.index,
            "query": question,
            **names[key]._asdict(),
            "outcome": skipped or "reranked",
            "from": offset_of(asked.parameters, asked.body or {}) if offset is None else offset,
            "ids": _ids(by_key.get(key)),
        }
    return lines


def questions_of(batch: Batch) -> dict[int, str]:
    """A scroll is an export, and shows nothing to a user."""
    questions = {key: plan.text for key, plan in batch.plans.items()}
    for key in batch.reasons:
        one, named = batch.searches[key], without_boosts(batch.setups[key].settings.field)
        if one.body is not None and "scroll" not in one.parameters:
            found = question_of(one.parameters, one.body, named)
            if found.text.strip() and not found.is_ambiguous:
                questions[key] = found.text[:MAX_QUERY_CHARACTERS]
    return dict(sorted(questions.items()))


def _ids(result: Any) -> list[Any]:
    try:
        return [hit["_id"] for hit in result["hits"]["hits"]]
    except (KeyError, TypeError):  # an error, or hits without ids
        return []
