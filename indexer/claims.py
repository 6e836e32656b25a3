"""Which input has each id, so that no file's record overwrites another's."""

from collections.abc import Sequence

from rerank.indexer.columns import content_id
from rerank.indexer.holdings import content_of, placed_id, spelt
from rerank.indexer.notices import Account
from rerank.indexer.protocol import Index
from rerank.indexer.readers.files import full_path
from rerank.indexer.reading import File
from rerank.indexer.records import Record
from rerank.indexer.seen import SeenIds
from rerank.indexer.sync import Sync

# Records with distinct ids, and those of the ids that an earlier batch had.
RecordBatch = tuple[list[Record], list[str]]

_REPEATS_NAMED = 10
_CONTENTS = 2**40  # a mark is an input's number, and below that a hash of the record's content


class Claims:
    def __init__(self, index: Index | None, sync: Sync, account: Account) -> None:
        self._index, self._sync, self._account = index, sync, account
        self._held = sync.holdings.records
        self._inputs = {file: number for number, file in enumerate(sync.to_read)}
        self._seen = SeenIds()
        self._written: set[str] = set()  # every passage, and the rows that the index had
        # Records without an origin that this load's stand for: under the same id, and another.
        self._adopted, self._older = set[str](), set[str]()

    def stale(self) -> list[str]:
        """After the last batch, return the ids to remove."""
        return [*self._sync.stale(self._written), *self._older - self._adopted - self._written]

    def granted(self, batch: Sequence[tuple[File, Record]]) -> RecordBatch:
        """Return the records to write, and count them."""
        holders, free = self._holders(batch), []
        for file, record in batch:
            if record.origin and record.kind != "row":
                self._place(file, record, holders)
            elif other := record.origin and self._other_file(file, record, holders):
                self._refuse(file, record, other)
                continue
            free.append((file, record))
        return self._distinct(free)

    def _holders(self, batch: Sequence[tuple[File, Record]]) -> dict[str, Record]:
        """Look up the ids that are not of this load's sources."""
        if not self._index:
            return {}
        ids = {one.id: file for file, one in batch if one.origin and one.id not in self._held}
        older = {
            key: file
            for file, record in batch
            if record.origin and not self._sync.earlier[file]
            for key in _older_ids(file, record)
        }
        found = {one.id: one for one in self._index.find(ids=ids | older)}
        for key, one in found.items():
            if not one.origin:
                (self._adopted if key in ids else self._older).add(key)
                if one.split:
                    self._sync.keep_split(ids.get(key) or older[key])
        for file, record in batch:
            record.split = bool(file.options.get("split"))
        roots = self._sync.sources.roots
        return {key: one for key, one in found.items() if one.origin and one.origin.source in roots}

    def _place(self, file: File, record: Record, holders: dict[str, Record]) -> None:
        """A passage's id is a hash of its content and its document's name: a move keeps it."""
        assert file.found.path
        held, own = self._held.get(record.id), self._sync.earlier[file]
        is_taken = held and held.file not in own and held.file not in self._sync.pruned
        if is_taken or record.id in holders or record.id in self._written:
            record.id = placed_id(record.id, spelt(full_path(file.found.path)))
            self._account.note(f"{file.found.path}: another source has the same passages")
        self._written.add(record.id)

    def _other_file(self, file: File, record: Record, holders: dict[str, Record]) -> object:
        """Return the file whose different row has this id, unless this load settles that."""
        sync = self._sync
        if held := self._held.get(record.id):
            now = sync.successors.get(held.file)
            is_outdated = now in self._inputs or (now and now.version != held.version)
            if is_outdated or held.file in sync.pruned:
                return None
            other, content = sync.holdings.location(held.file), held.content
        elif (holder := holders.get(record.id)) and holder.origin:
            other, content = sync.holdings.location(holder.origin), content_of(holder)
        else:
            return None
        is_free = sync.policy.overwrite or other == file.location or content == content_of(record)
        return None if is_free else other

    def _distinct(self, batch: list[tuple[File, Record]]) -> RecordBatch:
        report, several = self._account.report, len(self._inputs) > 1
        marks = [
            self._inputs[file] * _CONTENTS + content_of(record) % _CONTENTS if several else 0
            for file, record in batch
        ]
        firsts = self._seen.add([record.id for _, record in batch], marks)
        records: dict[str, Record] = {}
        repeated = []
        for (file, record), mark, first in zip(batch, marks, firsts, strict=True):
            if first is None:
                report.stored += 1
            elif self._is_clash(first, mark):
                other = self._sync.to_read[first // _CONTENTS].found
                self._refuse(file, record, other.path or other.document)
                continue
            else:
                repeated += [record.id] * (record.id not in records)
                report.repeated += 1
                if report.repeated <= _REPEATS_NAMED:
                    self._account.notice(
                        f"{record.where}: duplicate id {record.id!r}; this row replaces the "
                        "earlier one"
                    )
            if held := self._held.get(record.id):
                self._written.add(record.id)
                report.unchanged += first is None and held.content == content_of(record)
            records[record.id] = record
        return list(records.values()), repeated

    def _is_clash(self, first: int, mark: int) -> bool:
        differs = first // _CONTENTS != mark // _CONTENTS and (first - mark) % _CONTENTS != 0
        return differs and not self._sync.policy.overwrite

    def _refuse(self, file: File, record: Record, other: object) -> None:
        file.has_failed = True
        self._account.fail(
            f"{record.where}: another row has the id {record.id!r}, in {other}. Give the files "
            "different ids or indexes. If this row is that one's update, give --overwrite"
        )


def _older_ids(file: File, record: Record) -> list[str]:
    """Earlier releases gave no metadata, took no title from a `name`, and gave a line no file."""
    if record.kind == "line":
        return [content_id("", record.text, {})]
    if not record.origin or record.origin.kind != "row":
        return []
    given = file.options.get("metadata", {})
    own = {key: value for key, value in record.metadata.items() if value is not given.get(key, ...)}
    return [content_id(title, record.text, own) for title in {record.title, ""}]
