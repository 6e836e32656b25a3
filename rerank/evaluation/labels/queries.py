"""Files of queries: a log with no labels, or topics with ids."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from rerank.errors import InputError
from rerank.evaluation.labels import columns
from rerank.evaluation.labels.columns import LabelledRow, read_labelled_rows
from rerank.indexer.readers import read_rows

IDS = (*columns.ID, *columns.QUERY_ID)
TEXTS = (*columns.QUERY, "text")
_TOPIC = re.compile(r"([^\s]+)\t([^\t]+)")


def read_query_log(log: str | os.PathLike[str] | Iterable[str] | None) -> list[str]:
    if log is None:
        return []
    name = "`queries`"
    if isinstance(log, str | os.PathLike):
        name, log = os.fspath(log), [row.text(TEXTS) for row in query_rows(Path(log))]
    lines = list(log)
    if not all(isinstance(line, str) for line in lines) or not any(map(str.strip, lines)):
        raise InputError(f"{name} holds no queries. Give strings, or a file with one a line.")
    return list(dict.fromkeys(filter(None, map(str.strip, lines))))


def logged_queries(path: Path, context: columns.Names, notices: list[str]) -> list[tuple[str, str]]:
    """Return each different search of a log: its question, and its context as JSON."""
    rows = [row for row in query_rows(path) if row.has(TEXTS) or "outcome" not in row.data]
    for row in (row for row in rows if "outcome" not in row.data):  # which marks our own log
        if ratings := row.unread_labels(context, columns.LIKE_A_RATING):
            raise InputError(
                f"{row.where} has {ratings[0]!r}, which looks like people's ratings, and no "
                "`doc_id` for them. Give a row for each rating, with `query`, `doc_id` and "
                "`label`; or remove that column, to have a model judge."
            )
    if asked := dict.fromkeys(filter(None, (row.asked(TEXTS, context, notices) for row in rows))):
        return list(asked)
    raise InputError(f"{path} holds no queries. Give a file with one a line.")


def read_topics(path: Path) -> dict[str, LabelledRow]:
    """Only a judged query needs a text, so the rows are not checked for one here."""
    topics: dict[str, LabelledRow] = {}
    for row in query_rows(path):
        earlier = topics.setdefault(row.filled(IDS), row)
        if earlier.get(TEXTS) != row.get(TEXTS):
            raise InputError(
                f"{row.where} has the id {row.filled(IDS)!r}, as another query does in "
                f"{earlier.where}. Give each query an id of its own."
            )
    return topics


def query_rows(path: Path) -> Iterator[LabelledRow]:
    if is_lines(path):
        for data, where in read_rows(path, format="lines"):
            topic = _TOPIC.fullmatch(data["text"])
            yield LabelledRow({"id": topic[1], "text": topic[2]} if topic else data, where)
    elif ".tsv" in path.suffixes and not _header(path).has((*IDS, *TEXTS)):  # as MS MARCO's
        yield from read_labelled_rows(path, ("id", "query"))
    else:
        yield from read_labelled_rows(path)


def is_lines(path: Path) -> bool:
    """A text file may still hold JSON, or a table with a header."""
    if not {".txt", ".log"}.intersection(path.suffixes) or _first_line(path).startswith(("{", "[")):
        return False
    header = _header(path)
    return len(header.data) < 2 or not header.has((*IDS, *TEXTS, *columns.TEXT))


def _header(path: Path) -> LabelledRow:
    return LabelledRow(dict.fromkeys(re.split(r"\s*[\t,;]\s*", _first_line(path)), ""), "")


def _first_line(path: Path) -> str:
    return next((row.data["text"] for row in read_rows(path, format="lines")), "").replace('"', "")
