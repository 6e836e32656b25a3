"""JSON Lines, JSON documents, and the wrappers that SQuAD and Elasticsearch put around rows."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from rerank.errors import InputError
from rerank.indexer.limits import MAX_NESTING, MAX_RECORD_CHARACTERS
from rerank.indexer.names import folded
from rerank.indexer.readers.decoding import UNDECODABLE, Text
from rerank.indexer.readers.rows import TOO_LONG, Reading, Row

Values = Iterator[tuple[Any, str]]  # each with its place

# The standard parser keeps long integers exact and accepts NaN; faster ones do neither.
_DECODER = json.JSONDecoder(strict=False)
_BLANKS = re.compile("[ \t\n\ufeff\x1a]*")
_TOO_DEEP = f"it is nested deeper than the limit of {MAX_NESTING} levels"
_UNREADABLE = object()
_BULK_ORDERS = {"index", "create", "update", "delete"}
# Lists under these keys are streamed. Under any other, the whole object must fit in a record.
_LIST_KEYS = {
    "articles", "corpus", "data", "docs", "documents", "entries", "faq", "faqs", "hits", "items",
    "records", "results", "rows",
}  # fmt: skip


def read_json_lines(text: Text, reading: Reading) -> Iterator[Row]:
    return _rows(_line_values(text, reading), reading)


def read_json(text: Text, reading: Reading) -> Iterator[Row]:
    return _rows(_Document(text, reading).values(), reading)


def is_json(line: str) -> bool:
    try:
        _DECODER.decode(line)
    except (ValueError, RecursionError):
        return False
    return True


def is_record(line: str, reading: Reading) -> bool:
    """Whether a line is an object with a text of its own, and so no wrapper around records."""
    value = _DECODER.decode(line) if is_json(line) else None
    return isinstance(value, dict) and any(
        isinstance(inner, str) and folded(key) in reading.text_names()
        for key, inner in value.items()
    )


def _line_values(text: Text, reading: Reading) -> Values:
    for number, line in enumerate(text.lines(), 1):
        # Files that were joined end to end have byte-order marks in the middle.
        if not (stripped := line.lstrip("\ufeff").strip().removesuffix(",")):
            continue
        where, value = reading.line(number), _UNREADABLE
        if UNDECODABLE in line:
            reading.fail(where, text.undecodable())
        else:
            try:
                value = _DECODER.decode(stripped)
            except (ValueError, RecursionError) as error:
                reading.fail(where, _cause(error, column=True))
        yield value, where


def _cause(error: Exception, *, column: bool = False) -> str:
    if isinstance(error, RecursionError):
        return _TOO_DEEP
    if not isinstance(error, json.JSONDecodeError):
        return "it has a number with thousands of digits; write that as a string"
    at = f" at column {error.colno}" if column else ""
    return f"it is not valid JSON ({error.msg.removesuffix(' at')}{at})"


def _rows(values: Values, reading: Reading) -> Iterator[Row]:
    for value, where in values:
        if type(value) is dict and _is_bulk_order(value):
            yield from _bulk_row(value, where, values, reading)
        elif type(value) is dict and not ("_source" in value or "paragraphs" in value):
            yield Row(value, where)
        else:
            yield from _unwrapped(value, where, reading)


def _is_bulk_order(value: dict[str, Any]) -> bool:
    if len(value) != 1:
        return False
    [(order, details)] = value.items()
    return order in _BULK_ORDERS and isinstance(details, dict)


def _bulk_row(order: dict[str, Any], where: str, values: Values, reading: Reading) -> Iterator[Row]:
    [(verb, details)] = order.items()
    if verb == "delete":
        reading.fail(where, "it is a bulk order to delete; use rerank delete --id")
        return
    source, source_place = next(values, (None, where))
    if source is _UNREADABLE:
        return
    if verb == "update":
        if not (isinstance(source, dict) and source.get("doc_as_upsert")):
            reading.fail(
                where, "it is a partial update; give the whole record after an index order"
            )
            return
        source = source.get("doc")
    if not isinstance(source, dict) or _is_bulk_order(source):
        raise InputError(f"{where}: no document follows this bulk order, so the lines do not pair.")
    yield Row(_with_id(details, source), source_place)


def _with_id(envelope: dict[str, Any], source: dict[str, Any]) -> dict[str, Any]:
    return {"_id": envelope["_id"], **source} if "_id" in envelope else source


def _unwrapped(value: Any, where: str, reading: Reading) -> Iterator[Row]:
    if isinstance(value, str):
        yield Row({"text": value}, where)
    elif not isinstance(value, dict):
        if value is not _UNREADABLE:
            kind = "an array" if isinstance(value, list) else json.dumps(value)[:40]
            reading.fail(where, f"it is {kind}, not an object or a string")
    elif isinstance(value.get("_source"), dict):
        yield Row(_with_id(value, value["_source"]), where)
    elif _is_objects(paragraphs := value.get("paragraphs", ())) and "context" in paragraphs[0]:
        title = str(value.get("title") or "")
        for number, paragraph in enumerate(paragraphs, 1):
            row = {"title": title.replace("_", " "), "text": paragraph.get("context")}
            row |= {"document": title} if title else {}
            row |= {"qas": paragraph.get("qas", [])} if reading.questions else {}
            yield Row(row, f"{where}, paragraph {number}")
    else:
        yield Row(value, where)


def _is_objects(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(type(item) is dict for item in value)


def _is_by_columns(whole: dict[str, Any]) -> bool:
    """Lists of one length, or pandas' objects by row number."""
    columns = list(whole.values())
    if all(isinstance(column, list) for column in columns):
        return len({len(column) for column in columns}) == 1 and len(columns[0]) > 1
    return all(isinstance(column, dict) and "0" in column for column in columns)


class _Document:
    """Steps over a document's outer brackets, and has the standard parser read each item."""

    def __init__(self, text: Text, reading: Reading) -> None:
        self._text, self._reading = text, reading
        self._text_names = reading.text_names()
        self._chunks = text.chunks()
        self._buffer, self._at = "", 0
        self._line, self._counted_to = 1, 0
        self._last_size = 0

    def values(self) -> Values:
        while mark := self._peek():
            if mark == "[":
                yield from self._items()
            elif mark == "{":
                yield from self._object(depth=0)
            else:
                raise self._broken("it is not valid JSON (Expecting '[' or '{')")

    def _items(self) -> Values:
        for number, _ in enumerate(self._members("]"), 1):
            where = f"{self._place()}, item {number}"
            value, intact = self._value()
            if not intact:
                self._reading.fail(where, self._text.undecodable())
            yield (value if intact else _UNREADABLE), where

    def _object(self, depth: int) -> Values:
        """Yield the items of the list that this object wraps, or else the object itself."""
        where = self._place()
        kept: dict[str, Any] = {}
        size, streamed, has_text = 0, False, False
        for _ in self._members("}"):
            key, _intact = self._value()
            if not isinstance(key, str) or self._peek() != ":":
                raise self._broken("it is not valid JSON (Expecting a name and ':')")
            self._at += 1
            wraps = folded(key) in _LIST_KEYS and not has_text and not streamed
            if wraps and self._peek() == "[":
                self._reading.note(f"records from the list {key!r}")
                yield from self._items()
                streamed = True
            elif wraps and self._peek() == "{" and depth < 2 and key in ("hits", "data"):
                yield from self._object(depth + 1)
                streamed = True
            else:
                kept[key], intact = self._value()
                size += len(key) + self._last_size
                if not intact or size > MAX_RECORD_CHARACTERS:
                    raise self._broken(TOO_LONG if intact else self._text.undecodable())
                has_text |= folded(key) in self._text_names and not _is_objects(kept[key])
        if streamed:
            self._passed_over(kept, where)
        elif has_text and _is_by_columns(kept):
            raise InputError(
                f"{where}: this object looks like a table by columns. Save it with a record for "
                'each row, as orient="records" does in pandas. If it is one record, put it in an '
                "array."
            )
        elif has_text or "paragraphs" in kept or "_source" in kept:
            yield kept, where
        else:
            yield from self._inside(kept, where)

    def _passed_over(self, kept: dict[str, Any], where: str) -> None:
        for key, value in kept.items():
            if folded(key) in self._text_names and isinstance(value, str):
                raise InputError(
                    f"{where}: this object has both {key!r} and a list of records. "
                    "If it is one record, put it in an array."
                )
            if _is_objects(value):
                self._reading.note(f"the list {key!r} was not read")

    def _inside(self, whole: dict[str, Any], where: str) -> Iterable[tuple[Any, str]]:
        lists = [key for key, value in whole.items() if _is_objects(value)]
        if len(lists) == 1:
            self._reading.note(f"records from the list {lists[0]!r}")
            return ((item, f"{where}, item {n}") for n, item in enumerate(whole[lists[0]], 1))
        if whole and all(isinstance(value, dict) for value in whole.values()):
            if _is_bulk_order(whole):
                return [(whole, where)]
            self._reading.note("one record for each key, with the key as its id")
            return (({"id": key, **value}, f"{where}, key {key!r}") for key, value in whole.items())
        return [(whole, where)]

    def _members(self, closer: str) -> Iterator[None]:
        """Stand before each member in turn. A comma after the last is harmless."""
        self._at += 1
        while self._peek() != closer:
            yield
            if self._peek() == ",":
                self._at += 1
            elif self._peek() != closer:
                raise self._broken(f"it is not valid JSON (Expecting ',' or '{closer}')")
        self._at += 1

    def _value(self) -> tuple[Any, bool]:
        """Return the next value, and whether all its bytes could be decoded."""
        self._peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._buffer, self._at)
                # A number at the buffer's end, such as `1.` or `1e`, may go on in the next chunk.
                if end + 2 < len(self._buffer) or not self._read_more():
                    break
            except json.JSONDecodeError as error:
                cut_short = "Unterminated" in error.msg or error.pos + 16 > len(self._buffer)
                if cut_short and len(self._buffer) - self._at > MAX_RECORD_CHARACTERS:
                    raise self._broken(TOO_LONG) from None
                if not (cut_short and self._read_more()):
                    self._at = error.pos
                    raise self._broken(_cause(error)) from None
            except (ValueError, RecursionError) as error:
                raise self._broken(_cause(error)) from None
        start, self._at = self._at, end
        self._last_size = end - start
        return value, self._buffer.find(UNDECODABLE, start, end) < 0

    def _peek(self) -> str:
        while True:
            self._at = _BLANKS.match(self._buffer, self._at).end()  # type: ignore[union-attr]
            if self._at < len(self._buffer) or not self._read_more():
                return self._buffer[self._at : self._at + 1]

    def _read_more(self) -> bool:
        """At least double what is unread, so that parsing a long value again stays linear."""
        more, size = [], 0
        for chunk in self._chunks:
            more.append(chunk)
            size += len(chunk)
            if size > len(self._buffer) - self._at:
                break
        if size:
            self._place()
            self._buffer = self._buffer[self._at :] + "".join(more)
            self._at = self._counted_to = 0
        return size > 0

    def _place(self) -> str:
        self._line += self._buffer.count("\n", self._counted_to, self._at)
        self._counted_to = self._at
        return self._reading.line(self._line)

    def _broken(self, cause: str) -> InputError:
        return InputError(f"{self._place()}: {cause}. The rest of the file cannot be read.")
