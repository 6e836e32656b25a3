"""From a row with any keys to a record."""

import functools
import hashlib
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import orjson

from rerank.errors import InputError
from rerank.fields import (
    DESCRIPTION_NAMES,
    ID_NAMES,
    PRODUCT_NAMES,
    QUESTION_NAMES,
    TEXT_NAMES,
    TITLE_NAMES,
    folded,
    is_detail,
    key_named,
    listed,
    squeezed,
    values_at,
)
from rerank.indexer.limits import MAX_ID_BYTES, MAX_RECORD_CHARACTERS, TOO_LONG
from rerank.indexer.readers.rows import PassageData
from rerank.indexer.records import Record
from rerank.indexer.values import as_text, plain

_SENTENCE_SUFFIX_BYTES = 10
_ROUNDED_BY_EXCEL = re.compile(r"\d(?:[.,]\d+)?E\+\d\d")
_NO_OPTION = "Default Title"  # Shopify's, for a product without variants


class MissingColumnError(InputError):
    """A row has none of the keys that a part of the record could come from."""


@dataclass(frozen=True)
class _ColumnRoles:
    """Where the parts are in rows with certain keys."""

    id: str | None
    title: str | None
    text: tuple[str, ...]
    details: tuple[str, ...]  # of a product. They follow its text, and are metadata too
    rest: tuple[str, ...]

    def describe(self) -> str:
        parts = [
            f"id from {self.id!r}" if self.id else "ids made from the content",
            *([f"title from {self.title!r}"] if self.title else []),
            f"text from {', '.join(map(repr, self.text + self.details))}",
        ]
        if self.rest:
            parts.append(f"metadata from {_listed(self.rest)}")
        note = f"Taking {'; '.join(parts)}."
        if unsearched := [key for key in self.rest if folded(key) in TEXT_NAMES + TITLE_NAMES]:
            note += f" To search {unsearched[0]!r} too, name the text's columns with --field."
        return note


class RecordBuilder:
    """Finds each part by its usual names, or by the name that the user gave."""

    def __init__(
        self,
        fields: Sequence[str] = (),
        title_field: str | None = None,
        id_field: str | None = None,
        *,
        split: bool = False,
        on_note: Callable[[str], None] = lambda _: None,
    ) -> None:
        self._fields, self._title_field, self._id_field = tuple(fields), title_field, id_field
        self._id_bytes = MAX_ID_BYTES - (_SENTENCE_SUFFIX_BYTES if split else 0)
        self._on_note = on_note
        self._described: set[tuple[object, ...]] = set()
        self._roles_of = functools.lru_cache(maxsize=256)(self._find_roles)

    def record(self, row: Any, where: str) -> Record | None:
        """Return None for a row with no text. Raise InputError, with the cause, for a bad one."""
        if isinstance(row, str):
            row = {self._fields[0] if self._fields else "text": row}
        elif not isinstance(row, dict | Mapping):
            raise InputError(f"it is of type {type(row).__name__}, not an object with a text")
        if isinstance(row, PassageData):
            metadata = plain(row)
            title, text = metadata.pop("title"), metadata.pop("text")
            identifier = content_id(title, text, {"document": metadata["document"]})
            return Record(identifier, title, text, metadata, where, kind=row.kind)
        row = plain(row)
        roles = self._roles_of(tuple(row))
        # A `name` that is an object, as a person's may be, is no title.
        is_object = roles.title in roles.rest and isinstance(row[roles.title], dict | list)
        title = _text(row, roles.title) if roles.title and not is_object else ""
        text = "\n\n".join(filter(None, [_text(row, path) for path in roles.text]))
        # A title can be found and read alone. A question without its answer is of no use.
        blank = not text or text.isspace()
        if blank and (not title.strip() or folded(roles.title or "") in QUESTION_NAMES):
            return None
        if details := [own for key in roles.details if (own := _detail(row[key]))]:
            text = f"{text}\n\n{', '.join(details)}".lstrip()
        if len(title) + len(text) > MAX_RECORD_CHARACTERS:
            raise InputError(TOO_LONG)
        metadata = _metadata(row, roles.rest) if roles.rest else {}
        identifier = self._id(row, roles.id) if roles.id else ""
        return Record(identifier or content_id(title, text, metadata), title, text, metadata, where)

    def _id(self, row: dict[str, Any], path: str) -> str:
        value = row[path] if path in row else next(iter(values_at(row, path)), None)
        if _ROUNDED_BY_EXCEL.fullmatch(value := id_text(value)):
            raise InputError(
                f"a spreadsheet has rounded its id to {value}; export it with the ids as text, "
                "or choose another column with --id-field"
            )
        if len(value) * 4 > self._id_bytes and (size := len(value.encode())) > self._id_bytes:
            raise InputError(
                f"its id has {size:,} bytes and the limit is {self._id_bytes}; "
                "shorten it, or choose another column with --id-field"
            )
        return str(value)

    def _find_roles(self, keys: tuple[str, ...]) -> _ColumnRoles:
        text = tuple(filter(None, (_named(keys, path) for path in self._fields)))
        if self._title_field:
            title = _named(keys, self._title_field)
        else:
            title = key_named([key for key in keys if key not in text], TITLE_NAMES)
        details: tuple[str, ...] = ()
        others = [key for key in keys if key != title]
        if not self._fields and (usual := key_named(others, TEXT_NAMES)):
            text = (usual,)
        elif not self._fields:  # a catalogue, or an export that calls its text a description
            text = _spelt(others, DESCRIPTION_NAMES)
            details = tuple(sorted(filter(is_detail, others)))
        identifier = _named(keys, self._id_field) if self._id_field else key_named(keys, ID_NAMES)
        rest = tuple(key for key in keys if key not in (identifier, title, *text))
        if not (title or self._title_field):  # it stays in the metadata too, for filters
            title = next(iter(_spelt(rest, PRODUCT_NAMES)), None)
        if not text and (rest or (self._fields and title)):
            wanted = _listed(self._fields or ("text", "answer", "content", "body"))
            raise MissingColumnError(
                f"it has no text under {wanted}; name one of {_listed(keys)} with --field"
            )
        for flag, wanted_key, found in (
            ("--id-field", self._id_field, identifier),
            # Once a row has had a title, the flag is right, and other rows may do without.
            ("--title-field", None if self._described else self._title_field, title),
        ):
            if wanted_key and not found and text:
                raise MissingColumnError(
                    f"it has no {wanted_key!r}; name one of {_listed(keys)} with {flag}"
                )
        roles = _ColumnRoles(identifier, title, text, details, rest)
        if text and (chosen := (identifier, title, text)) not in self._described:
            self._described.add(chosen)
            absent = [path for path in self._fields if not _named(keys, path)]
            self._on_note(roles.describe() + (f" There is no {_listed(absent)}." if absent else ""))
        return roles


def _named(keys: Sequence[str], path: str) -> str | None:
    if path in keys or any(path.startswith(f"{key}.") for key in keys):
        return path
    return key_named(keys, [folded(path)])


def _spelt(keys: Sequence[str], names: Sequence[str]) -> tuple[str, ...]:
    return tuple(key for name in names for key in keys if squeezed(key) == name)


def _detail(value: Any) -> str:
    return str(value) if isinstance(value, str | int) and value != _NO_OPTION else ""


def _text(row: dict[str, Any], path: str) -> str:
    value = row.get(path)
    if type(value) is str:
        return value
    found = values_at(row, path)
    if not found:
        raise MissingColumnError(f"it has nothing at {path!r}; check --field")
    try:
        return as_text(found)
    except TypeError as error:
        raise InputError(
            f"{path!r} holds an object, not text; name a path such as --field {path}.{error}"
        ) from None


def id_text(value: Any) -> str:
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, dict) and value.keys() == {"$oid"}:  # mongoexport
        value = value["$oid"]
    if isinstance(value, dict | list | bool):
        raise InputError("its id is not a string or a number; choose another with --id-field")
    if isinstance(value, float) and value.is_integer():
        if abs(value) >= 2**53:
            raise InputError(f"its id, {value}, has lost digits; write it as a string")
        value = int(value)
    return "" if value is None else str(value).strip()


def _metadata(row: dict[str, Any], keys: Sequence[str]) -> dict[str, Any]:
    """BEIR and `rerank export` nest it under "metadata"; other files leave it beside the text."""
    metadata = {key: row[key] for key in keys}
    nested = metadata.get("metadata")
    if isinstance(nested, dict) and not (nested.keys() & metadata.keys()) - {"metadata"}:
        del metadata["metadata"]
        return nested | metadata
    return metadata


def content_id(title: str, text: str, metadata: dict[str, Any]) -> str:
    content = orjson.dumps([title, text, metadata], option=orjson.OPT_SORT_KEYS)
    return hashlib.blake2b(content, digest_size=10).hexdigest()


def _listed(keys: Sequence[str]) -> str:
    return listed([repr(key[:60]) for key in keys])
