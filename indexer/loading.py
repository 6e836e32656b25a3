"""Rows into an index, in batches, and whether that failed."""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rerank.errors import BackendError, InputError
from rerank.indexer.claims import Claims, RecordBatch
from rerank.indexer.notices import Account, LoadReport
from rerank.indexer.protocol import Check, Index, Writer
from rerank.indexer.readers.files import FORMATS, Found, files_under
from rerank.indexer.reading import File, Reader, weight
from rerank.indexer.records import Record
from rerank.indexer.sources import Options
from rerank.indexer.stamp import is_like, new_stamp
from rerank.indexer.sync import Policy, Sync
from rerank.indexer.vectors import Encoding, TextEncoder
from rerank.indexer.word_forms import languages_of
from rerank.progress import progress_bar

# From an index's encoding and some of its records, to the encoder that the load should use.
EncoderFor = Callable[[Encoding | None, Sequence[Record]], TextEncoder | None]

_RECORDS_PER_BATCH = _SAMPLE = 2_000
_RECORDS_CARRIED_AT_ONCE = 500
_CHARACTERS_PER_BATCH = 4_000_000
_RECORDS_PREVIEWED = _ERRORS_QUOTED = 5
_NO_VECTOR_SEARCH = (
    "This server cannot search vectors, so they will score BM25's hits, and will not find others."
)


class IncompleteLoadError(InputError):
    """Some rows were bad, or a replacement had no records."""

    report: LoadReport


@dataclass
class Files:
    """Files, folders or "-" to load, and who hears of the load while it runs."""

    paths: Sequence[str | os.PathLike[str]]
    on_message: Callable[[str], None] | None = None  # gets each of the errors and notices
    required: bool = False  # it is a failure if they hold no record


Rows = Iterable[tuple[Any, str]] | Files


class Loader:
    """One run of `Searcher.add`. Its options are those of `add` that the index remembers."""

    def __init__(
        self,
        field: Sequence[str] = (),
        title_field: str | None = None,
        id_field: str | None = None,
        policy: Policy = Policy(),  # noqa: B008
        **options: Any,
    ) -> None:
        self._account, self._policy = Account(), policy
        self.report = self._account.report
        self._files = Files(())
        self._given: Options = {}
        self.read(self._files, field=field, title_field=title_field, id_field=id_field, **options)

    def read(self, files: Files, **options: Any) -> Files:
        """Check the paths and the options, before anything is locked."""
        self._files, self._account.on_message = files, files.on_message
        self._given |= {key: value for key, value in options.items() if value or value is False}
        if (format := options.get("format")) and format not in FORMATS:
            raise InputError(
                f"There is no format {format!r}. The formats are: {', '.join(FORMATS)}."
            )
        for path in files.paths:
            if not (self._policy.prune or Path(path).exists()):
                files_under(path)  # which raises, unless it is standard input
        return files

    def batches(self, rows: Rows, index: Index | None = None) -> Iterator[RecordBatch]:
        """An error that ends the reading is raised after the records before it are yielded.

        `index` is the one to bring up to date.
        """
        self._sync = sync = Sync(index, self._files.paths, self._given, self._policy, self._account)
        if not isinstance(rows, Files):
            sync.to_read = [File(Found(None, ""), self._given)]
        claims = Claims(index if sync.has_sources else None, sync, self._account)
        batch: list[tuple[File, Record]] = []
        size = 0
        try:
            for file, record in self._records(rows):
                batch.append((file, record))
                size += weight(record)
                if len(batch) == _RECORDS_PER_BATCH or size > _CHARACTERS_PER_BATCH:
                    yield claims.granted(batch)
                    batch, size = [], 0
        except InputError:
            if batch:
                yield claims.granted(batch)
            raise
        if batch:
            yield claims.granted(batch)
        self._account.sum_up_notes()
        self._claims = claims

    def run(
        self, index: Index, rows: Rows, encoder_for: EncoderFor, *, upgrade: bool
    ) -> LoadReport:
        """Store the good rows. A replacement is swapped in only if whole, or `allow_errors`.

        An index whose vectors are to change is built again aside, with its own records first.
        `upgrade` asks for that too if its format is not the latest.
        """
        if self._policy.dry_run:
            self._dry_run(index, rows)
            return self._checked_report()
        syncs = upgrade or any(os.fspath(path) != "-" for path in self._files.paths)
        waiting = "Waiting for another load of this index."
        with index.locked(lambda: self._account.notice(waiting), syncs=syncs) as check:
            self._store(index, rows, encoder_for, check, upgrade=upgrade)
        return self._checked_report()

    def _records(self, rows: Rows) -> Iterator[tuple[File, Record]]:
        reader, files = Reader(self._account), self._sync.to_read
        if not isinstance(rows, Files):
            yield from ((files[0], record) for record in reader.records(files[0], rows))
            return
        with progress_bar("Indexing", sum(file.size for file in files) or None) as advance:
            for file, records in reader.files(files, advance):
                yield from ((file, one) for one in self._sync.with_origins(file, records))
                # Half of a file that was named must never replace an index.
                is_fatal = self._policy.replace or len(self._sync.files) == 1
                if file.damage and is_fatal and not file.found.in_folder:
                    raise file.damage
                if file.damage:
                    self._account.fail(str(file.damage))

    def _store(
        self, index: Index, rows: Rows, encoder_for: EncoderFor, check: Check, *, upgrade: bool
    ) -> None:
        stamp, replace = index.stamp(), self._policy.replace
        updates = bool(stamp) and not replace
        batches = self.batches(rows, index if updates else None)
        first = list(itertools.islice(batches, 1))
        stale = [] if first else self._stale_ids()
        sample = [*first[0][0]] if first else []
        is_remembered = not updates or self._sync.is_remembered() or self.report.failed
        changes = bool(first or stale) or not is_remembered
        if not changes and (replace or not upgrade):  # before any writer: no empty index may appear
            return
        if upgrade and (not first or updates):
            sample += itertools.islice(index.records(), _SAMPLE)
        encoder = encoder_for(Encoding.of(stamp or {}), sample)
        # A nightly load with --vectors must not build the index again because its sample differs.
        stems = stamp.get("stems") if stamp and updates and (first or self._files.paths) else None
        if stems is None and (upgrade or not updates):
            stems = languages_of([f"{one.title} {one.text}" for one in sample])
        new = new_stamp(encoder.encoding if encoder else None, stems or ())
        rebuild = updates and upgrade and not is_like(stamp or {}, new)
        if not (changes or rebuild):
            return
        with index.writer(
            new, replace=replace or rebuild, on_refused=self._refused, encoder=encoder
        ) as writer:
            if writer.stamp.get("vector_search") is False:
                self._account.notice(_NO_VECTOR_SEARCH)
            if remembers := self._sync.has_sources or rebuild:
                writer.remember(self._sync.sources.saved())  # before a record names its source
            if rebuild:
                self._carry_over(index, writer)
            self._write(writer, itertools.chain(first, batches), check, over=rebuild)
            writer.remove(self._stale_ids() if first else stale)
            if remembers:
                writer.remember(self._sync.sources.saved(without=self._sync.emptied))
            whole = self.report.stored and (self._policy.allow_errors or not self.report.failed)
            if whole or not replace:
                writer.commit()
        self.report.created = not stamp
        if encoder:
            self._count_encoded(encoder)

    def _count_encoded(self, encoder: TextEncoder) -> None:
        self.report.encoder, self.report.encoded = encoder.encoding.encoder, encoder.encoded
        for notice in dict.fromkeys(encoder.notices):
            self._account.notice(notice)

    def _carry_over(self, index: Index, writer: Writer) -> None:
        records = index.records()
        while some := list(itertools.islice(records, _RECORDS_CARRIED_AT_ONCE)):
            writer.write(some, ())
            self.report.rebuilt += len(some)

    def _write(
        self, writer: Writer, batches: Iterable[RecordBatch], check: Check, *, over: bool
    ) -> None:
        """With `over`, the writer may have had any record already."""
        try:
            for records, repeated in batches:
                check()
                writer.write(records, [record.id for record in records] if over else repeated)
        except InputError as error:
            if self._policy.replace:
                raise InputError(f"{error} Nothing was replaced.") from None
            writer.commit()
            kept = f"The {self.report.stored:,} record(s) before that were stored."
            raise InputError(f"{error} {kept}") from None
        writer.flush()  # a file whose new records are refused keeps its old ones
        check()

    def _stale_ids(self) -> list[str]:
        stale = self._claims.stale()
        self.report.removed = len(stale)
        return stale

    def _dry_run(self, index: Index, rows: Rows) -> None:
        """Check and count every row, and keep the first records to show."""
        stamp = None
        with suppress(*() if self._policy.prune else (BackendError,)):  # or else it needs no server
            stamp = self._files.paths and not self._policy.replace and index.stamp()
        for records, _ in self.batches(rows, index if stamp else None):
            wanted = _RECORDS_PREVIEWED - len(self.report.preview)
            self.report.preview += [record.to_dict() for record in records[:wanted]]
        self._stale_ids()

    def _checked_report(self) -> LoadReport:
        """The one place that decides whether a load failed."""
        report, policy = self.report, self._policy
        is_required = policy.replace or (self._files.required and self._files.paths)
        if report.failed and not policy.allow_errors:
            stored = 0 if policy.dry_run else report.stored
            outcome = "Nothing was replaced" if policy.replace else f"{stored:,} were stored"
            cause = (
                f"{report.failed:,} of the records could not be loaded. {outcome}. Mend them, or "
                "give --allow-errors (allow_errors=True)."
            )
            quoted = () if self._files.on_message else report.errors[:_ERRORS_QUOTED]
            error = IncompleteLoadError("\n".join([cause, *quoted]))
        elif is_required and not (report.stored or report.removed):
            error = IncompleteLoadError("There are no records, so the index is unchanged.")
        else:
            return report
        error.report = report
        raise error

    def _refused(self, record: Record, cause: str) -> None:
        if not record.where:  # it is being carried over, and a swap would lose it
            raise BackendError(f"Cannot copy the record {record.id!r}: {cause}. Nothing changed.")
        self.report.stored -= 1
        for file in self._sync.to_read if record.origin else ():
            file.has_failed |= record.origin is not None and record.origin.version == file.version
        self._account.fail(f"{record.where}: {cause}")
