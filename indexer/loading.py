"""Rows into an index, in batches, with an account of every row."""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from rerank.errors import InputError
from rerank.indexer.columns import Columns, MissingColumnError
from rerank.indexer.limits import MAX_SPLIT_CHARACTERS
from rerank.indexer.protocol import Index
from rerank.indexer.records import Record
from rerank.indexer.seen import SeenIds

# Records with distinct ids, and those of the ids that an earlier batch had.
Batch = tuple[list[Record], list[str]]

_BATCH_RECORDS = 2_000
_BATCH_CHARACTERS = 4_000_000
_ERRORS_KEPT = 100
_CLASHES_KEPT = 10
_NOTES_KEPT = 30
# So many rows without the wanted column, before any with it, are a wrong flag and not bad rows.
_HOPELESS_ROWS = 100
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


class Load:
    """One run of `rerank index` or `Searcher.add`. `tell` hears what the report keeps, at once."""

    def __init__(
        self,
        fields: Sequence[str] = (),
        title_field: str | None = None,
        id_field: str | None = None,
        *,
        split: bool = False,
        tell: Callable[[str], None] = lambda _: None,
    ) -> None:
        self.report = LoadReport()
        self.committed = False
        self._columns = Columns(fields, title_field, id_field, split=split, on_note=self._note)
        self._expected = [*fields, *filter(None, [title_field])]
        self._split, self._tell = split, tell
        self._gists: set[str] = set()

    def read(self, path: str | os.PathLike[str], **options: Any) -> Iterator[tuple[Any, str]]:
        """`read_rows`, with its bad rows and its notes going to the report."""
        from rerank.indexer.readers import read_rows

        return read_rows(
            path,
            questions=False,
            expect=self._expected,
            on_error=self._fail,
            on_note=self._note,
            **options,
        )

    def batches(self, rows: Iterable[tuple[Any, str]]) -> Iterator[Batch]:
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
                    self._clash(record)
                batch[record.id] = record
                size += weight
                if len(batch) == _BATCH_RECORDS or size > _BATCH_CHARACTERS:
                    yield self._counted(batch, seen)
                    batch, size = {}, 0
        except InputError:
            if batch:
                yield self._counted(batch, seen)
            raise
        if batch:
            yield self._counted(batch, seen)

    def into(
        self,
        index: Index,
        rows: Iterable[tuple[Any, str]],
        *,
        replace: bool = False,
        allow_errors: bool = False,
    ) -> LoadReport:
        """Store the good rows. A replacement is swapped in only if whole, or with leave."""
        batches = self.batches(rows)
        first = next(batches, None)
        if first is None:  # before any writer, so that no empty index appears
            return self.report
        report, broken = self.report, None
        with index.writer(replace=replace, split=self._split, on_refused=self._refused) as writer:
            try:
                for records, repeated in itertools.chain([first], batches):
                    writer.write(records, repeated)
            except InputError as error:
                broken = error
            writer.flush()
            whole = report.stored and not broken and (allow_errors or not report.failed)
            if whole or not replace:
                writer.commit()
                self.committed = True
        if broken:
            kept = f"The {report.stored:,} record(s) before that were stored."
            raise InputError(f"{broken} {'Nothing was replaced.' if replace else kept}")
        return report

    def _records(self, rows: Iterable[tuple[Any, str]]) -> Iterator[Record]:
        """Turn (row, place) pairs into records, counting the rows that give none."""
        any_good = False
        held: list[str] = []
        for row, where in rows:
            try:
                record = self._columns.record(row, where)
            except InputError as error:
                if any_good or not isinstance(error, MissingColumnError):
                    self._fail(f"{where}: {error}")
                    continue
                held.append(f"{where}: {error}")
                if len(held) == _HOPELESS_ROWS:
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

    def _counted(self, batch: dict[str, Record], seen: SeenIds) -> Batch:
        repeated = seen.add(list(batch))
        for identifier in repeated:
            self._clash(batch[identifier])
        self.report.stored += len(batch) - len(repeated)
        return list(batch.values()), repeated

    def _clash(self, record: Record) -> None:
        self.report.repeated += 1
        if self.report.repeated <= _CLASHES_KEPT:
            self._notice(
                f"{record.where}: duplicate id {record.id!r}; this row replaces the earlier one"
            )

    def _note(self, message: str) -> None:
        """A folder's thousand files would otherwise say the same thing a thousand times."""
        gist = message.partition(": ")[2] or message
        if gist not in self._gists and len(self._gists) < _NOTES_KEPT:
            self._gists.add(gist)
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
        self.report.stored -= 1
        self._fail(f"{record.where}: {cause}")
