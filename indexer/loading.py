"""Rows into an index, in batches, with an account of every row."""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rerank.errors import BackendError, InputError
from rerank.indexer.columns import MissingColumnError, RecordBuilder
from rerank.indexer.encoding import Bar, TextEncoder
from rerank.indexer.limits import MAX_SPLIT_CHARACTERS
from rerank.indexer.protocol import Index, Writer
from rerank.indexer.readers.files import files_under, read_rows
from rerank.indexer.records import Record
from rerank.indexer.seen import SeenIds
from rerank.indexer.stamp import is_like
from rerank.indexer.vectors import Encoding
from rerank.progress import progress_bar

# Records with distinct ids, and those of the ids that an earlier batch had.
RecordBatch = tuple[list[Record], list[str]]
# From an index's encoding and some of its records, to the encoder that the load should use.
EncoderFor = Callable[[Encoding | None, Sequence[Record]], TextEncoder | None]

_RECORDS_PER_BATCH = _SAMPLE = 2_000
_RECORDS_CARRIED_AT_ONCE = 500
_CHARACTERS_PER_BATCH = 4_000_000
_RECORDS_PREVIEWED = 5
_ERRORS_KEPT = 100
_ERRORS_QUOTED = 5
_REPEATS_NAMED = 10
_NOTES_KEPT = 30
# So many rows without the wanted column, before any with it, are a wrong flag and not bad rows.
_ROWS_WITHOUT_COLUMN = 100
_NO_VECTOR_SEARCH = (
    "This server has no dense_vector search, so the vectors will score BM25's hits, and will not "
    "find others."
)
_TOO_HEAVY = (
    "with its title and metadata on every sentence it passes the limit of "
    f"{MAX_SPLIT_CHARACTERS:,} characters; shorten those, or load it unsplit"
)


@dataclass
class LoadReport:
    """What `Searcher.add` returns, so these names are public."""

    stored: int = 0  # records added or updated
    empty: int = 0  # rows skipped for having no text
    repeated: int = 0  # rows that replaced an earlier row with the same id
    failed: int = 0
    errors: list[str] = field(default_factory=list)  # the first hundred, each with its place
    notices: list[str] = field(default_factory=list)  # what was detected, skipped or repeated
    preview: list[dict[str, Any]] = field(default_factory=list)  # a dry run's first records
    created: bool = False  # there was no index before
    encoder: str | None = None  # of the index's vectors
    encoded: int = 0  # texts that had no vector yet
    rebuilt: int = 0  # records that were copied, to change the index's vectors or format


class IncompleteLoadError(InputError):
    """Some rows were bad, or a replacement had no records."""

    report: LoadReport


@dataclass
class Files:
    """Files, folders or "-" to load, and who hears of the load while it runs."""

    paths: Sequence[str | os.PathLike[str]]
    on_message: Callable[[str], None] = lambda _: None  # gets each of the errors and notices
    on_bytes: Callable[[int], None] = lambda _: None
    bar: Bar = progress_bar  # for each batch that is encoded

    def size(self) -> int | None:
        """Return the bytes to read, or None for a pipe. Raise InputError for a wrong path."""
        named = [Path(path) for path in self.paths if os.fspath(path) != "-"]
        found = [file for path in named for file in files_under(path)]
        known = len(named) == len(self.paths) and all(file.is_file() for file in found)
        return sum(file.stat().st_size for file in found) if known else None


class Loader:
    """One run of `Searcher.add`."""

    def __init__(
        self,
        fields: Sequence[str] = (),
        title_field: str | None = None,
        id_field: str | None = None,
        *,
        split: bool = False,
    ) -> None:
        self.report = LoadReport()
        self._builder = RecordBuilder(
            fields, title_field, id_field, split=split, on_note=self._note
        )
        self._expected = [*fields, *filter(None, [title_field])]
        self._split = split
        self._tell: Callable[[str], None] = lambda _: None
        self._bar: Bar = progress_bar
        self._noted: set[str] = set()

    def read(self, files: Files, **options: Any) -> Iterator[tuple[Any, str]]:
        """`read_rows` of each path, with bad rows and notes going to the report."""
        files.size()  # so that a wrong path is found before anything is loaded
        self._tell, self._bar = files.on_message, files.bar
        options |= {"on_error": self._fail, "on_note": self._note, "on_bytes": files.on_bytes}
        for path in files.paths:
            yield from read_rows(path, questions=False, expect=self._expected, **options)

    def batches(self, rows: Iterable[tuple[Any, str]]) -> Iterator[RecordBatch]:
        """An error that ends the reading is raised after the records before it are yielded."""
        seen = SeenIds()
        batch: dict[str, Record] = {}
        size = 0
        try:
            for record in self._records(rows):
                if (weight := self._weight(record)) > MAX_SPLIT_CHARACTERS:
                    self._fail(f"{record.where}: {_TOO_HEAVY}")
                    continue
                if record.id in batch:
                    self._count_repeat(record)
                batch[record.id] = record
                size += weight
                if len(batch) == _RECORDS_PER_BATCH or size > _CHARACTERS_PER_BATCH:
                    yield self._counted(batch, seen)
                    batch, size = {}, 0
        except InputError:
            if batch:
                yield self._counted(batch, seen)
            raise
        if batch:
            yield self._counted(batch, seen)

    def store(
        self,
        index: Index,
        rows: Iterable[tuple[Any, str]],
        encoder_for: EncoderFor,
        *,
        replace: bool,
        allow_errors: bool,
        upgrade: bool,
    ) -> None:
        """Store the good rows. A replacement is swapped in only if whole, or `allow_errors`.

        An index whose vectors are to change is built again aside, with its own records first.
        `upgrade` asks for that too if its format is not the latest.
        """
        batches = self.batches(rows)
        first = list(itertools.islice(batches, 1))
        if not first and (replace or not upgrade):  # before any writer: no empty index may appear
            return
        stamp = index.stamp()
        sample = [*first[0][0]] if first else []
        if upgrade and (not first or (stamp and not replace)):
            sample += itertools.islice(index.records(), _SAMPLE)
        encoder = encoder_for(Encoding.of(stamp or {}), sample)
        if encoder:
            encoder.bar = self._bar
        rebuild = bool(stamp and upgrade and not replace) and not is_like(
            stamp or {}, encoder.encoding if encoder else None
        )
        if not (first or rebuild):
            return
        with index.writer(
            replace=replace or rebuild, split=self._split, on_refused=self._refused, encoder=encoder
        ) as writer:
            if writer.stamp.get("vector_search") is False:
                self._notice(_NO_VECTOR_SEARCH)
            if rebuild:
                self._carry_over(index, writer)
            batches = itertools.chain(first, batches)
            self._write(writer, batches, replace=replace, allow_errors=allow_errors, over=rebuild)
        self.report.created = not stamp
        self.report.encoder = encoder.encoding.encoder if encoder else None
        if encoder:
            self.report.encoded = encoder.encoded
            if not (replace and self.report.failed and not allow_errors):
                encoder.forget()

    def _carry_over(self, index: Index, writer: Writer) -> None:
        records = index.records()
        while some := list(itertools.islice(records, _RECORDS_CARRIED_AT_ONCE)):
            writer.write(some, ())
            self.report.rebuilt += len(some)
        writer.flush()

    def _write(
        self,
        writer: Writer,
        batches: Iterable[RecordBatch],
        *,
        replace: bool,
        allow_errors: bool,
        over: bool,
    ) -> None:
        """`over` says that any record may be one that the writer has had already."""
        report, broken = self.report, None
        try:
            for records, repeated in batches:
                writer.write(records, [record.id for record in records] if over else repeated)
        except InputError as error:
            broken = error
        writer.flush()
        whole = report.stored and not broken and (allow_errors or not report.failed)
        if whole or not replace:
            writer.commit()
        if broken:
            kept = f"The {report.stored:,} record(s) before that were stored."
            raise InputError(f"{broken} {'Nothing was replaced.' if replace else kept}")

    def dry_run(self, rows: Iterable[tuple[Any, str]]) -> None:
        """Check and count every row, and keep the first records to show."""
        for records, _ in self.batches(rows):
            wanted = _RECORDS_PREVIEWED - len(self.report.preview)
            self.report.preview += [record.to_dict() for record in records[:wanted]]

    def checked_report(self, *, replace: bool, allow_errors: bool, dry_run: bool) -> LoadReport:
        report = self.report
        if report.failed and not allow_errors:
            stored = 0 if dry_run else report.stored
            outcome = "Nothing was replaced" if replace else f"{stored:,} were stored"
            error = IncompleteLoadError(
                f"{report.failed:,} of the records could not be loaded. {outcome}. Mend them, or "
                "pass allow_errors=True.\n" + "\n".join(report.errors[:_ERRORS_QUOTED])
            )
        elif replace and not report.stored:
            error = IncompleteLoadError(
                "There are no records, so nothing was replaced. To empty it, delete()."
            )
        else:
            return report
        error.report = report
        raise error

    def _records(self, rows: Iterable[tuple[Any, str]]) -> Iterator[Record]:
        """Turn (row, place) pairs into records, counting the rows that give none."""
        any_good = False
        held: list[str] = []
        for row, where in rows:
            try:
                record = self._builder.record(row, where)
            except InputError as error:
                if any_good or not isinstance(error, MissingColumnError):
                    self._fail(f"{where}: {error}")
                    continue
                held.append(f"{where}: {error}")
                if len(held) == _ROWS_WITHOUT_COLUMN:
                    break
                continue
            if record is None:
                self.report.empty += 1
                continue
            any_good = True
            while held:
                self._fail(held.pop(0))
            yield record
        if held:
            raise InputError(f"{held[0]}. If a table has no header row, give --columns.")

    def _weight(self, record: Record) -> int:
        """About how many characters the record takes: each sentence repeats title and metadata."""
        shared = len(record.title) + (len(repr(record.metadata)) if record.metadata else 0)
        copies = 1 + sum(map(record.text.count, ".?!。？！\n")) if self._split else 1
        return len(record.text) + copies * shared

    def _counted(self, batch: dict[str, Record], seen: SeenIds) -> RecordBatch:
        repeated = seen.add(list(batch))
        for identifier in repeated:
            self._count_repeat(batch[identifier])
        self.report.stored += len(batch) - len(repeated)
        return list(batch.values()), repeated

    def _count_repeat(self, record: Record) -> None:
        self.report.repeated += 1
        if self.report.repeated <= _REPEATS_NAMED:
            self._notice(
                f"{record.where}: duplicate id {record.id!r}; this row replaces the earlier one"
            )

    def _note(self, message: str) -> None:
        """A folder's thousand files would otherwise say the same thing a thousand times."""
        fact = message.partition(": ")[2] or message
        if fact not in self._noted and len(self._noted) < _NOTES_KEPT:
            self._noted.add(fact)
            self._notice(message)

    def _notice(self, message: str) -> None:
        self.report.notices.append(message)
        self._tell(message)

    def _fail(self, message: str) -> None:
        self.report.failed += 1
        if self.report.failed <= _ERRORS_KEPT:
            self.report.errors.append(message)
            self._tell(message)

    def _refused(self, record: Record, cause: str) -> None:
        if record.split is not None:  # it is being carried over, and a swap would lose it
            raise BackendError(f"Cannot copy the record {record.id!r}: {cause}. Nothing changed.")
        self.report.stored -= 1
        self._fail(f"{record.where}: {cause}")
