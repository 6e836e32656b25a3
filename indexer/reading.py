"""Files and rows as records, with an account of every row that gives none."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

from rerank.errors import InputError
from rerank.indexer.columns import MissingColumnError, RecordBuilder, content_id
from rerank.indexer.limits import MAX_SPLIT_CHARACTERS
from rerank.indexer.notices import Account
from rerank.indexer.readers.ahead import read_files
from rerank.indexer.readers.files import Found, document_name
from rerank.indexer.readers.rows import InputFile
from rerank.indexer.records import Record
from rerank.indexer.sources import Options

_FILE_OPTIONS = ("format", "encoding", "delimiter", "columns", "sheet", "quotes", "keep_drafts")
# So many rows without the wanted column, before any with it, are a wrong flag and not bad rows.
_ROWS_WITHOUT_COLUMN = 100
_TOO_HEAVY = (
    "with its title and metadata on every sentence it passes the limit of "
    f"{MAX_SPLIT_CHARACTERS:,} characters; shorten those, or load it unsplit"
)


@dataclass(eq=False)
class File:
    """One input of a load. A pipe, or a program's own records, has no source."""

    found: Found
    options: Options
    location: Path = Path()  # under its source's root
    bytes_hash: str = ""
    size: int = 0
    source: str = ""
    path: str = ""  # as an `Origin` spells it
    version: str = ""
    count: int = 0  # of its records
    has_failed: bool = False  # in any of its rows
    damage: InputError | None = None  # what ended its reading
    headings: set[str] = field(default_factory=set)


class Reader:
    def __init__(self, account: Account) -> None:
        self._account = account
        self._builder = functools.cache(functools.partial(RecordBuilder, on_note=account.note))
        self._file = File(Found(None, ""), {})

    def files(
        self, files: Sequence[File], on_bytes: Callable[[int], None] = lambda _: None
    ) -> Iterator[tuple[File, Iterator[Record]]]:
        """Take each file's records before the next file."""
        note = self._account.note
        hooks = InputFile(
            "", on_error=self._fail, on_note=note, on_skip=self._skip, on_bytes=on_bytes
        )
        for how, run in itertools.groupby(files, lambda file: _how_to_read(file.options)):
            alike = list(run)
            every = read_files([file.found for file in alike], replace(hooks, **how))
            with closing(every):  # type: ignore[type-var]
                for file, (_, rows) in zip(alike, every, strict=True):
                    yield file, self._until_damage(file, rows)

    def records(self, file: File, rows: Iterable[tuple[Any, str]]) -> Iterator[Record]:
        """Turn (row, place) pairs into records, counting the rows that give none."""
        self._file, options = file, file.options
        names = tuple(options.get("field", ())), options.get("title_field"), options.get("id_field")
        builder = self._builder(*names, split=bool(options.get("split")))
        any_good = False
        held: list[str] = []
        for row, where in rows:
            try:
                if (record := builder.record(row, where)) is None:
                    self._account.report.empty += 1
                    continue
                _apply(options, record)
            except InputError as error:
                if any_good or not isinstance(error, MissingColumnError):
                    self._fail(f"{where}: {error}")
                    continue
                held.append(f"{where}: {error}")
                if len(held) == _ROWS_WITHOUT_COLUMN:
                    break
                continue
            any_good = True
            while held:
                self._fail(held.pop(0))
            yield record
        if held:
            raise InputError(f"{held[0]}. If a table has no header row, give --columns.")

    def _until_damage(self, file: File, rows: Iterable[tuple[Any, str]]) -> Iterator[Record]:
        try:
            yield from self.records(file, rows)
        except InputError as error:
            file.has_failed, file.damage = True, error

    def _skip(self, *_: str) -> None:
        self._account.report.left_out += 1

    def _fail(self, message: str) -> None:
        self._file.has_failed = True
        self._account.fail(message)


def weight(record: Record) -> int:
    """About how many characters the record takes: each sentence repeats title and metadata."""
    shared = len(record.title) + (len(repr(record.metadata)) if record.metadata else 0)
    copies = 1 + sum(map(record.text.count, ".?!。？！\n")) if record.split else 1
    return len(record.text) + copies * shared


def has_own_id(record: Record) -> bool:
    is_like_a_hash = len(record.id) == 20
    return not is_like_a_hash or record.id != content_id(record.title, record.text, record.metadata)


def _how_to_read(options: Options) -> Options:
    expect = [*options.get("field", ()), *filter(None, [options.get("title_field")])]
    given = {key: options[key] for key in _FILE_OPTIONS if key in options}
    return given | {"questions": False, "expect": expect}


def _apply(options: Options, record: Record) -> None:
    record.split = bool(options.get("split"))
    if record.kind != "row" and options.get("url_path"):
        record.metadata["source"] = _link(options["base_url"], options["url_path"], record.metadata)
    if metadata := options.get("metadata"):
        needs_id = record.kind == "row" and not has_own_id(record)
        record.metadata |= {key: metadata[key] for key in metadata if key not in record.metadata}
        if needs_id:  # the same words about two products are two records
            record.id = content_id(record.title, record.text, record.metadata)
    if record.split and weight(record) > MAX_SPLIT_CHARACTERS:
        raise InputError(_TOO_HEAVY)


def _link(base_url: str, path: str, place: dict[str, Any]) -> str:
    path = quote(document_name(path))
    if "{stem}" in base_url:
        url = base_url.replace("{stem}", path.removesuffix(Path(path).suffix))
    else:
        url = f"{base_url.removesuffix('/')}/{path}"
    fragment = f"page={place['page']}" if "page" in place else quote(place.get("anchor", ""))
    return f"{url}#{fragment}" if fragment else url
