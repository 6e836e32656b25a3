"""Rows into an index, in batches, with an account of every row."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from rerank.errors import InputError
from rerank.indexer.backends.protocol import Index
from rerank.indexer.columns import Columns, MissingColumnError
from rerank.indexer.limits import MAX_SPLIT_CHARACTERS
from rerank.indexer.records import Record
from rerank.indexer.seen import SeenIds

# Records with distinct ids, and those of the ids that an earlier batch had.
Batch = tuple[list[Record], list[str]]

_BATCH_RECORDS = 2_000
_BATCH_CHARACTERS = 4_000_000
_MESSAGES_KEPT = 100
# So many rows without the wanted column, before any with it, are a wrong flag and not bad rows.
_HOPELESS_ROWS = 100
_TOO_HEAVY = (
    "with its title and metadata on every sentence it passes the limit of "
    f"{MAX_SPLIT_CHARACTERS:,} characters; shorten those, or load it unsplit"
)


@dataclass
class LoadReport:
    stored: int = 0  # records added or updated
    empty: int = 0  # rows skipped for having no text
    repeated: int = 0  # rows that replaced an earlier row with the same id
    failed: int = 0
    committed: bool = False
    errors: list[str] = field(default_factory=list)  # the first hundred, each with its place
    clashes: list[str] = field(default_factory=list)  # likewise, for `repeated`


class Load:
    """One run of `rerank index` or `Searcher.add`."""

    def __init__(self, columns: Columns, on_error: Callable[[str], None] | None = None) -> None:
        self.report = LoadReport()
        self._columns = columns
        self._on_error = on_error

    def fail(self, message: str) -> None:
        self.report.failed += 1
        if len(self.report.errors) < _MESSAGES_KEPT:
            self.report.errors.append(message)
            if self._on_error:
                self._on_error(message)

    def batches(self, rows: Iterable[tuple[Any, str]]) -> Iterator[Batch]:
        """An error that ends the reading is raised after the records before it are yielded."""
        seen = SeenIds()
        batch: dict[str, Record] = {}
        size = 0
        try:
            for record in self._records(rows):
                if (weight := self._weight(record)) > MAX_SPLIT_CHARACTERS:
                    self.fail(f"{record.where}: {_TOO_HEAVY}")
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
        with index.writer(
            replace=replace, split=self._columns.split, on_refused=self._refused
        ) as writer:
            try:
                for records, repeated in itertools.chain([first], batches):
                    writer.write(records, repeated)
            except InputError as error:
                broken = error
            writer.flush()
            whole = report.stored and not broken and (allow_errors or not report.failed)
            if whole or not replace:
                writer.commit()
                report.committed = True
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
                    self.fail(f"{where}: {error}")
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
                self.fail(held.pop(0))
            yield record
        if held:
            raise InputError(f"{held[0]}. If a table has no header row, give --columns.")

    def _weight(self, record: Record) -> int:
        """About how many characters the record takes: each sentence repeats title and metadata."""
        shared = len(record.title) + (len(repr(record.metadata)) if record.metadata else 0)
        copies = 1 + sum(map(record.text.count, ".?!。？！\n")) if self._columns.split else 1
        return len(record.text) + copies * shared

    def _counted(self, batch: dict[str, Record], seen: SeenIds) -> Batch:
        repeated = seen.add(list(batch))
        for identifier in repeated:
            self._clash(batch[identifier])
        self.report.stored += len(batch) - len(repeated)
        return list(batch.values()), repeated

    def _clash(self, record: Record) -> None:
        self.report.repeated += 1
        if len(self.report.clashes) < _MESSAGES_KEPT:
            self.report.clashes.append(
                f"{record.where}: duplicate id {record.id!r}; this row replaces the earlier one"
            )

    def _refused(self, record: Record, cause: str) -> None:
        self.report.stored -= 1
        self.fail(f"{record.where}: {cause}")
