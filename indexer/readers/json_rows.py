"""JSON Lines, JSON documents, and the wrappers that SQuAD and Elasticsearch put around rows."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from rerank.errors import InputError
from rerank.fields import squeezed
from rerank.indexer.limits import MAX_RECORD_CHARACTERS, TOO_LONG
from rerank.indexer.readers.decoding import UNDECODABLE, DecodedText
from rerank.indexer.readers.json_stream import DECODER, JsonStream, cause_of
from rerank.indexer.readers.rows import InputFile, Row

PlacedValues = Iterator[tuple[Any, str]]  # each with its place

_UNREADABLE = object()
_BULK_ORDERS = {"index", "create", "update", "delete"}
# Lists under these keys are streamed. Under any other, the whole object must fit in a record.
_LIST_KEYS = {
    "articles", "corpus", "data", "docs", "documents", "entries", "faq", "faqs", "hits", "items",
    "posts", "products", "records", "results", "rows",
}  # fmt: skip


def read_json_lines(text: DecodedText, file: InputFile) -> Iterator[Row]:
    return _rows(_line_values(text, file), file)


def read_json(text: DecodedText, file: InputFile) -> Iterator[Row]:
    return _rows(_Document(text, file).values(), file)


def _line_values(text: DecodedText, file: InputFile) -> PlacedValues:
    for number, line in text.lines():
        # Files that were joined end to end have byte-order marks in the middle.
        if not (stripped := line.lstrip("\ufeff").strip().removesuffix(",")):
            continue
        where, value = file.line(number), _UNREADABLE
        if UNDECODABLE in line:
            file.fail(where, text.undecodable())
        else:
            try:
                value = DECODER.decode(stripped)
            except (ValueError, RecursionError) as error:
                file.fail(where, cause_of(error))
        yield value, where


def _rows(values: PlacedValues, file: InputFile) -> Iterator[Row]:
    for value, where in values:
        if type(value) is dict and _is_bulk_order(value):
            yield from _bulk_row(value, where, values, file)
        elif type(value) is dict and not ("_source" in value or "paragraphs" in value):
            yield Row(value, where)
        else:
            yield from _unwrapped(value, where, file)


def _is_bulk_order(value: dict[str, Any]) -> bool:
    return len(value) == 1 and any(isinstance(value.get(verb), dict) for verb in _BULK_ORDERS)


def _bulk_row(
    order: dict[str, Any], where: str, values: PlacedValues, file: InputFile
) -> Iterator[Row]:
    [(verb, details)] = order.items()
    if verb == "delete":
        file.fail(where, "it is a bulk order to delete; use rerank delete --id")
        return
    source, source_place = next(values, (None, where))
    if source is _UNREADABLE:
        return
    if verb == "update":
        if not (isinstance(source, dict) and source.get("doc_as_upsert")):
            file.fail(where, "it is a partial update; give the whole record after an index order")
            return
        source = source.get("doc")
    if not isinstance(source, dict) or _is_bulk_order(source):
        raise InputError(f"{where}: no document follows this bulk order, so the lines do not pair.")
    yield Row(_with_id(details, source), source_place)


def _with_id(envelope: dict[str, Any], source: dict[str, Any]) -> dict[str, Any]:
    return {"_id": envelope["_id"], **source} if "_id" in envelope else source


def _unwrapped(value: Any, where: str, file: InputFile) -> Iterator[Row]:
    if isinstance(value, str):
        yield Row({"text": value}, where)
    elif not isinstance(value, dict):
        if value is not _UNREADABLE:
            kind = "an array" if isinstance(value, list) else json.dumps(value)[:40]
            file.fail(where, f"it is {kind}, not an object or a string")
    elif isinstance(value.get("_source"), dict):
        yield Row(_with_id(value, value["_source"]), where)
    elif _is_objects(paragraphs := value.get("paragraphs", ())) and "context" in paragraphs[0]:
        title = str(value.get("title") or "")
        for number, paragraph in enumerate(paragraphs, 1):
            row = {"title": title.replace("_", " "), "text": paragraph.get("context")}
            row |= {"document": title} if title else {}
            row |= {"qas": paragraph.get("qas", [])} if file.questions else {}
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
    """Finds the records in a JSON document, and holds only one of them at a time."""

    def __init__(self, text: DecodedText, file: InputFile) -> None:
        self._text, self._file = text, file
        self._text_names = file.text_names()
        self._json = JsonStream(text, file)

    def values(self) -> PlacedValues:
        while first := self._json.peek():
            yield from self._items() if first == "[" else self._object(depth=0)

    def _items(self) -> PlacedValues:
        for number, _ in enumerate(self._json.members("[]"), 1):
            where = f"{self._json.place()}, item {number}"
            value, source = self._json.value()
            if UNDECODABLE in source:
                self._file.fail(where, self._text.undecodable())
                value = _UNREADABLE
            yield value, where

    def _object(self, depth: int) -> PlacedValues:
        """Yield the items of the list that this object wraps, or else the object itself."""
        where = self._json.place()
        kept: dict[str, Any] = {}
        size, streamed, has_text = 0, False, False
        for _ in self._json.members("{}"):
            key = str(self._json.value()[0])
            self._json.expect(":")
            wraps = squeezed(key) in _LIST_KEYS and not has_text and not streamed
            if wraps and self._json.peek() == "[":
                self._file.note(f"records from the list {key!r}")
                yield from self._items()
                streamed = True
            elif wraps and self._json.peek() == "{" and depth < 2 and key in ("hits", "data"):
                yield from self._object(depth + 1)
                streamed = True
            else:
                kept[key], source = self._json.value()
                if UNDECODABLE in source:
                    raise self._json.broken(self._text.undecodable())
                if (size := size + len(source)) > MAX_RECORD_CHARACTERS:
                    raise self._json.broken(TOO_LONG)
                has_text |= squeezed(key) in self._text_names and not _is_objects(kept[key])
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
            if squeezed(key) in self._text_names and isinstance(value, str):
                raise InputError(
                    f"{where}: this object has both {key!r} and a list of records. "
                    "If it is one record, put it in an array."
                )
            if _is_objects(value):
                self._file.note(f"the list {key!r} was not read")

    def _inside(self, whole: dict[str, Any], where: str) -> Iterable[tuple[Any, str]]:
        lists = [key for key, value in whole.items() if _is_objects(value)]
        if len(lists) == 1:
            self._file.note(f"records from the list {lists[0]!r}")
            return ((item, f"{where}, item {n}") for n, item in enumerate(whole[lists[0]], 1))
        if whole and all(isinstance(value, dict) for value in whole.values()):
            if _is_bulk_order(whole):
                return [(whole, where)]
            self._file.note("one record for each key, with the key as its id")
            return (({"id": key, **value}, f"{where}, key {key!r}") for key, value in whole.items())
        return [(whole, where)]
