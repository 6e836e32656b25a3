"""Rows into an index, in batches, with an account of every row."""

import dataclasses
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rerank.errors import BackendError, InputError
from rerank.indexer.columns import MissingColumnError, RecordBuilder
from rerank.indexer.encoding import TextEncoder
from rerank.indexer.limits import MAX_SPLIT_CHARACTERS
from rerank.indexer.notices import Notes
from rerank.indexer.protocol import Index, Writer
from rerank.indexer.readers.files import Found, checked_options, files_under, read_file
from rerank.indexer.readers.rows import InputFile
from rerank.indexer.readers.worker import Worker
from rerank.indexer.records import Record
from rerank.indexer.seen import SeenIds
from rerank.indexer.stamp import is_like
from rerank.indexer.sync import Sync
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
    unchanged: int = 0  # of those stored, the passages that the index had just so
    removed: int = 0  # old passages of edited documents, and with `prune` of deleted ones


class IncompleteLoadError(InputError):
    """Some rows were bad, or a replacement had no records."""

    report: LoadReport


@dataclass
class Files:
    """Files, folders or "-" to load, and who hears of the load while it runs."""

    paths: Sequence[str | os.PathLike[str]]
    on_message: Callable[[str], None] | None = None  # gets each of the errors and notices
    required: bool = False  # it is a failure if they hold no record


@dataclass
class _Reading:
    files: list[Found]
    folders: list[Path]
    options: InputFile


Rows = Iterable[tuple[Any, str]] | _Reading


class Loader:
    """One run of `Searcher.add`."""

    def __init__(
        self,
        fields: Sequence[str] = (),
        title_field: str | None = None,
        id_field: str | None = None,
        *,
        split: bool = False,
        prune: bool = False,
    ) -> None:
        self.report = LoadReport()
        self._notes = Notes(self._notice)
        self._sync, self._prune = Sync(None, (), (), split=split), prune
        self._builder = RecordBuilder(
            fields, title_field, id_field, split=split, on_note=self._notes.add
        )
        self._expected = [*fields, *filter(None, [title_field])]
        self._split, self._replaces = split, False
        self._files = Files(())

    def read(self, files: Files, **options: Any) -> _Reading:
        """Find the files, whose bad rows and notes will go to the report."""
        self._files = files
        options |= {"on_error": self._fail, "on_note": self._notes.add}
        folders = [
            Path(path) for path in files.paths if os.fspath(path) != "-" and Path(path).is_dir()
        ]
        found = [
            one
            for path in files.paths
            for one in files_under(path, self._notes.add, may_be_empty=self._prune)
        ]
        return _Reading(
            found, folders, checked_options(questions=False, expect=self._expected, **options)
        )

    def batches(self, rows: Rows, index: Index | None = None) -> Iterator[RecordBatch]:
        """An error that ends the reading is raised after the records before it are yielded.

        `index` is the one to bring up to date.
        """
        if self._prune and not (isinstance(rows, _Reading) and rows.folders):
            raise InputError("Only the passages of a folder can be pruned. Give the folder's path.")
        records = self._of_files(rows, index) if isinstance(rows, _Reading) else self._records(rows)
        seen = SeenIds()
        batch: dict[str, Record] = {}
        size = 0
        try:
            for record in records:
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
        rows: Rows,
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
        stamp, self._replaces = index.stamp(), replace
        batches = self.batches(rows, index if stamp and not replace else None)
        first = list(itertools.islice(batches, 1))
        changes = bool(first) or self._sync.has_stale()
        if not changes and (replace or not upgrade):  # before any writer: no empty index may appear
            return
        sample = [*first[0][0]] if first else []
        if upgrade and (not first or (stamp and not replace)):
            sample += itertools.islice(index.records(), _SAMPLE)
        encoder = encoder_for(Encoding.of(stamp or {}), sample)
        rebuild = bool(stamp and upgrade and not replace) and not is_like(
            stamp or {}, encoder.encoding if encoder else None
        )
        if not (changes or rebuild):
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
            for notice in dict.fromkeys(encoder.notices):
                self._notice(notice)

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
                new = [record for record in records if not self._sync.is_unchanged(record)]
                report.unchanged += len(records) - len(new)
                writer.write(new, [record.id for record in new] if over else repeated)
                self._remove_stale(writer)
        except InputError as error:
            broken = error
        self._remove_stale(writer)
        writer.flush()
        whole = report.stored and not broken and (allow_errors or not report.failed)
        if whole or not replace:
            writer.commit()
        if broken:
            kept = f"The {report.stored:,} record(s) before that were stored."
            raise InputError(f"{broken} {'Nothing was replaced.' if replace else kept}")

    def _remove_stale(self, writer: Writer) -> None:
        if self._sync.has_stale():
            writer.flush()  # a document whose new passages are refused keeps its old ones
            writer.remove(self._take_stale())

    def _take_stale(self) -> list[str]:
        stale = self._sync.take_stale()
        self.report.removed += sum(map(self._sync.is_held, stale))
        return stale

    def dry_run(self, rows: Rows, index: Index | None = None) -> None:
        """Check and count every row, and keep the first records to show."""
        asks = self._prune and index and index.stamp()  # or else it needs no server
        for records, _ in self.batches(rows, index if asks else None):
            wanted = _RECORDS_PREVIEWED - len(self.report.preview)
            self.report.preview += [record.to_dict() for record in records[:wanted]]
        self._take_stale()

    def checked_report(self, *, replace: bool, allow_errors: bool, dry_run: bool) -> LoadReport:
        """The one place that decides whether a load failed."""
        report = self.report
        is_required = self._files.required and self._files.paths
        if report.failed and not allow_errors:
            stored = 0 if dry_run else report.stored
            outcome = "Nothing was replaced" if replace else f"{stored:,} were stored"
            cause = (
                f"{report.failed:,} of the records could not be loaded. {outcome}. Mend them, or "
                "give --allow-errors (allow_errors=True)."
            )
            quoted = () if self._files.on_message else report.errors[:_ERRORS_QUOTED]
            error = IncompleteLoadError("\n".join([cause, *quoted]))
        elif (replace or is_required) and not (report.stored or report.removed):
            error = IncompleteLoadError("There are no records, so the index is unchanged.")
        else:
            return report
        error.report = report
        raise error

    def _of_files(self, reading: _Reading, index: Index | None) -> Iterator[Record]:
        self._sync = sync = Sync(index, reading.files, reading.folders, split=self._split)
        total = sum(f.path.stat().st_size for f in reading.files if f.path and f.path.is_file())
        with closing(Worker()) as worker, progress_bar("Indexing", total or None) as advance:
            options = dataclasses.replace(reading.options, on_bytes=advance)
            for found in reading.files:
                failed = self.report.failed
                try:
                    rows = read_file(found, options, worker)
                    yield from sync.passages(found, self._records(rows))
                except InputError as error:
                    # Half of a file that was named must never replace an index.
                    if not found.in_folder and (self._replaces or len(reading.files) == 1):
                        raise
                    self._fail(str(error))
                if self.report.failed == failed:
                    sync.finish(found)
        self._notes.finish()
        for notice in sync.settle(prune=self._prune):
            self._notice(notice)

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

    def _notice(self, message: str) -> None:
        self.report.notices.append(message)
        self._tell(message)

    def _tell(self, message: str) -> None:
        if self._files.on_message:
            self._files.on_message(message)

    def _fail(self, message: str) -> None:
        self.report.failed += 1
        if self.report.failed <= _ERRORS_KEPT:
            self.report.errors.append(message)
            self._tell(message)

    def _refused(self, record: Record, cause: str) -> None:
        if record.split is not None:  # it is being carried over, and a swap would lose it
            raise BackendError(f"Cannot copy the record {record.id!r}: {cause}. Nothing changed.")
        self.report.stored -= 1
        self._sync.refused(record)
        self._fail(f"{record.where}: {cause}")
