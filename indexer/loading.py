"""Rows into an index, in batches, with an account of every row."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from rerank.errors import InputError
from rerank.indexer.backends.protocol import Index
from rerank.indexer.columns import Columns, MissingColumnError
from rerank.indexer.records import Record
from rerank.indexer.seen import SeenIds

_BATCH_RECORDS = 2_000
_BATCH_CHARACTERS = 4_000_000
_MESSAGES_KEPT = 100
# So many rows without the wanted column, before any with it, are a wrong flag and not bad rows.
_HOPELESS_ROWS = 100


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

    def records(self, rows: Iterable[tuple[Any, str]]) -> Iterator[Record]:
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

    def into(
        self,
        index: Index,
        rows: Iterable[tuple[Any, str]],
        *,
        replace: bool = False,
        split: bool = False,
        allow_errors: bool = False,
    ) -> LoadReport:
        """Store the good rows. A replacement is swapped in only if whole, or with leave."""
        batches = self._batches(self.records(rows))
        first = next(batches, None)
        if first is None:  # before any writer, so that no empty index appears
            return self.report
        seen = SeenIds()
        with index.writer(replace=replace, split=split, on_refused=self._refused) as writer:
            for batch in itertools.chain([first], batches):
                repeated = seen.add(list(batch))
                for identifier in repeated:
                    self._clash(batch[identifier])
                self.report.stored += len(batch) - len(repeated)
                writer.write(list(batch.values()), repeated)
            writer.flush()
            acceptable = self.report.stored > 0 and (allow_errors or not self.report.failed)
            if acceptable or not replace:
                writer.commit()
                self.report.committed = True
        return self.report

    def _batches(self, records: Iterable[Record]) -> Iterator[dict[str, Record]]:
        batch: dict[str, Record] = {}
        size = 0
        for record in records:
            if record.id in batch:
                self._clash(record)
            batch[record.id] = record
            size += len(record.title) + len(record.text)
            if record.metadata:
                size += len(repr(record.metadata))
            if len(batch) == _BATCH_RECORDS or size > _BATCH_CHARACTERS:
                yield batch
                batch, size = {}, 0
        if batch:
            yield batch

    def _clash(self, record: Record) -> None:
        self.report.repeated += 1
        if len(self.report.clashes) < _MESSAGES_KEPT:
            self.report.clashes.append(
                f"{record.where}: duplicate id {record.id!r}; this row replaces the earlier one"
            )

    def _refused(self, record: Record, cause: str) -> None:
        self.report.stored -= 1
        self.fail(f"{record.where}: {cause}")
