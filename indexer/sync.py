"""Bringing an index up to date with files: which to read again, and which records are stale.

Each record carries its `Origin`. A file is up to date when the index has every record of its
present version, so whatever a killed load or another writer left is mended by the next sync.
"""

import hashlib
import json
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from urllib.parse import quote

import rerank
from rerank.errors import InputError
from rerank.indexer.holdings import HeldFile, Holdings, is_passage, spelt, top_heading
from rerank.indexer.notices import Account
from rerank.indexer.protocol import Index
from rerank.indexer.readers.files import Found, document_name, files_under, full_path
from rerank.indexer.reading import File, has_own_id
from rerank.indexer.records import Origin, Record
from rerank.indexer.renames import Renames
from rerank.indexer.sources import Options, Sources, as_typed, is_empty_folder, is_gone

_GONE_SOURCES_TRIED = 100  # the latest: a program may load and delete thousands of files
_FEW = 10  # so many files or rows can go without a question, whatever their share


@dataclass(frozen=True)
class Policy:
    """The arguments of `Searcher.add` that say what a load may change. None is remembered."""

    replace: bool = False
    prune: bool = False
    force: bool = False
    overwrite: bool = False
    forget: bool = False
    allow_errors: bool = False
    dry_run: bool = False


class Sync:
    """Make it under the index's lock. It raises before any write if a removal needs `force`."""

    def __init__(
        self,
        index: Index | None,
        paths: Sequence[str | os.PathLike[str]],
        given: Options,
        policy: Policy,
        account: Account,
    ) -> None:
        self.policy, self._account = policy, account
        self._saved = index.sources() if index else ""
        self.sources = Sources(self._saved)
        self.has_sources = not all(map(_is_stream, paths))
        if policy.prune and not self.has_sources:
            raise InputError("Only files can be pruned. Give the path of a folder or a file.")
        self.holdings = Holdings(index if self.has_sources else None, self.sources)
        self._renames = Renames(self.holdings, self.sources, given)
        self.earlier: dict[File, list[HeldFile]] = defaultdict(list)  # what each file replaces
        self.successors: dict[HeldFile, File] = {}  # the same, the other way round
        self.pruned: set[HeldFile] = set()
        self.emptied: set[str] = set()  # the sources that will have no record
        self._own_sources: set[str] = set()
        self._deleted: set[HeldFile] = set()
        listings = {path: self._listed(path, given) for path in paths}
        tops = {as_typed(Path(path)): own for path, own in listings.items() if not _is_stream(path)}
        gone = [
            source
            for source, root in (self.sources.roots.items() if tops else ())
            if is_gone(root) or is_empty_folder(root)
        ][-_GONE_SOURCES_TRIED:]
        for top, files in tops.items():
            self._follow_moves(top, files, gone)
            self.sources.claim(top)
        for top, files in tops.items():
            self._place(top, files)
        # A file that was given twice is read once.
        distinct = {
            self.sources.place(file.location) if file.source else file: file
            for own in listings.values()
            for file in own
            if file.source or not file.location.parts
        }
        self.files = list(distinct.values())
        held = {top: self._held_under(top) for top in tops}
        self._match({file for own in held.values() for file in own})
        for top, files in tops.items():
            self._remember(top, files, given)
            self._check_deletions(top, held[top])
        for file in filter(lambda file: file.source, self.files):
            file.options = self.sources.options_of(file.location)
            file.version = f"{file.bytes_hash}.{_settings_hash(file)}"
        # To overwrite, every file is read, so that the last one's rows win.
        reads_all = policy.dry_run or policy.overwrite
        self.to_read = [file for file in self.files if reads_all or not self._is_current(file)]

    def with_origins(self, file: File, records: Iterable[Record]) -> Iterator[Record]:
        """Number a file's records. The last says so, if all could be read as they were hashed."""
        if not file.source:
            yield from records
            return
        previous, passages = None, set()
        for record in records:
            kind: Literal["passage", "row", "id"] = "passage"
            if record.kind != "row":
                if record.id in passages:
                    continue
                passages.add(record.id)
                file.headings.add(top_heading(record))
            elif is_passage(record):  # from an export: it belongs to its document
                yield record
                continue
            else:
                kind = "id" if has_own_id(record) else "row"
            record.origin = Origin(file.source, file.path, kind, file.version, file.count, False)
            file.count += 1
            if previous:
                yield previous
            previous = record
        if previous and previous.origin:
            is_whole = not file.has_failed and _hash_and_size(file.found)[0] == file.bytes_hash
            previous.origin = previous.origin._replace(is_last=is_whole)
            yield previous

    def is_remembered(self) -> bool:
        return not self.has_sources or self.sources.saved(without=self.emptied) == self._saved

    def keep_split(self, file: File) -> None:
        """Earlier releases did not remember `split`, so their records have to show it."""
        if "split" not in file.options and not self.policy.forget:
            file.options["split"] = "sentences"
            self.sources.remember(*self._source_of(file.location), {"split": "sentences"})

    def stale(self, written: set[str]) -> list[str]:
        """Call it last. `written` has the ids of held records that this load wrote again."""
        stale: dict[File | None, list[str]] = defaultdict(list)
        kept, orphans = Counter[File](), 0
        for identifier, held in self.holdings.records.items():
            file = self.successors.get(held.file)
            if identifier in written or (file and file.has_failed):
                continue
            if file is None:
                orphans += held.file in self._deleted
                stale[None] += [identifier] * (held.file in self.pruned)
            elif (held.file.source, held.version) == (file.source, file.version):
                continue
            elif held.has_own_id and not self.policy.prune:  # the file may hold only updates
                kept[file] += 1
            else:
                stale[file].append(identifier)
        ids = [
            key for file in stale if not (file and self._has_shrunk(file)) for key in stale[file]
        ]
        for file, count in kept.items():
            self._account.notice(
                f"{file.found.path} no longer has {count:,} row(s) that were loaded from it. "
                "To remove them, give --prune."
            )
        if orphans:
            advice = "" if self.policy.prune else " To remove them, give --prune."
            self._account.notice(
                f"{orphans:,} record(s) are from {len(self._deleted):,} deleted file(s), such as "
                f"{min(map(self.holdings.location, self._deleted))}.{advice}"
            )
        staying = self.holdings.records.keys() - written - set(ids)
        self.emptied = self.holdings.sources_read - {
            *(self.holdings.records[key].file.source for key in staying),
            *(own for own in self._own_sources if not is_gone(self.sources.roots[own])),
        }
        return [*ids, *self._unplaced(written)]

    def _listed(self, path: str | os.PathLike[str], given: Options) -> list[File]:
        top, depth, prune = as_typed(Path(path)), len(Path(path).parts), self.policy.prune
        if _is_stream(path):
            return [File(found, given) for found in files_under(path)]
        if prune and is_gone(top) and self.sources.containing(top):
            return []
        return [
            File(found, given, top.joinpath(*found.path.parts[depth:]), *_hash_and_size(found))
            for found in files_under(path, self._account.note, may_be_empty=prune)
            if found.path
        ]

    def _follow_moves(self, top: Path, files: list[File], gone: list[str]) -> None:
        self.holdings.read(gone if files else ())
        for source in gone[::-1] if files else ():
            root, is_file = self.sources.roots[source], "" in self.holdings.files[source]
            if is_file or root.is_relative_to(top) or not (is_gone(root) or is_empty_folder(root)):
                continue
            if new := self._renames.new_root(source, top, files):
                self._account.notice(f"{root} has moved to {new}.")
                self.sources.move(root, new)

    def _place(self, top: Path, files: list[File]) -> None:
        """Give each its source, and its name there."""
        source, above = self._source_of(top)
        for file in files:
            inner = "/".join([*above.parts, *file.location.parts[len(top.parts) :]])
            file.source, file.path = source, quote(os.fsencode(inner))
            file.location = self.sources.roots[source] / inner
            if inner:
                file.found = file.found._replace(document=document_name(inner), in_folder=True)

    def _source_of(self, path: Path) -> tuple[str, Path]:
        found = self.sources.containing(path)
        assert found, "every path of the load was claimed"
        return found

    def _held_under(self, top: Path) -> list[HeldFile]:
        """Also read the rest of its source, where a file may have been before."""
        source, inner = self._source_of(top)
        root = self.sources.roots[source]
        if top.is_file() and source in self._own_sources:
            return []
        self._own_sources.add(source)
        held = self.holdings.read(other for other, _ in self.sources.inside(root))
        location, top = self.holdings.location, root / inner
        return [file for file in held if top == root or location(file).is_relative_to(top)]

    def _match(self, under: set[HeldFile]) -> None:
        """Find what the index has of each file, under its path or under one that is gone."""
        location, files = self.holdings.location, [file for file in self.files if file.source]
        by_place = {spelt(self.sources.place(file.location)): file for file in files}
        by_inode, gone = {_inode(file.location): file for file in files}, []
        for held in [held for own in self.holdings.files.values() for held in own.values()]:
            file = by_place.get(spelt(self.sources.place(path := location(held))))
            if not file and held in under and (inode := _inode(path)):
                file = by_inode.get(inode)  # the same file, through a link or in other capitals
            if file:
                self.successors[held] = file
            elif is_gone(path) or os.path.isdir(path):  # noqa: PTH112  it never raises
                self._deleted.update([held] * (held in under))
                is_alone = len(self.holdings.files[held.source]) == 1 or (
                    "" in held.counts and "/" not in held.path
                )
                gone += [held] * (held in under or held.source in self._own_sources or is_alone)
        known = set(self.successors.values())
        new = [file for file in files if file.bytes_hash and file not in known]
        for number, (file, held) in enumerate(self._renames.pairs(gone, new).items()):
            was = location(held) if number < _FEW else "another file, which is gone"
            self._account.note(f"{file.found.path}: takes the place of {was}")
            self.sources.move(*self._renamed_part(location(held), file))
            self.successors[held] = file
            self._deleted.discard(held)
        for held, file in self.successors.items():
            self.earlier[file].append(held)

    def _renamed_part(self, old: Path, file: File) -> tuple[Path, Path]:
        """It may be a whole subfolder, whose options then go with it."""
        new, root = file.location, self.sources.roots[file.source]
        while old.name == new.name and is_gone(old.parent):
            if root not in old.parent.parents or root not in new.parent.parents:
                break
            old, new = old.parent, new.parent
        return old, new

    def _remember(self, top: Path, files: list[File], given: Options) -> None:
        older = [held for file in files for held in self.earlier[file] if "" in held.counts]
        if older and all(held.was_split for held in older) and not self.policy.forget:
            given = {"split": "sentences"} | given
        self.sources.remember(*self._source_of(top), given, forget=self.policy.forget)

    def _check_deletions(self, top: Path, held: list[HeldFile]) -> None:
        deleted = [file for file in held if file in self._deleted]
        if not (self.policy.prune and deleted):
            return
        self.pruned.update(deleted)
        parents = {file.location.parent for file in self.files}
        filled = {folder for parent in parents for folder in (parent, *parent.parents)}
        folders = sorted({self.holdings.location(file).parent for file in deleted})
        nearest = (next(at for at in (one, *one.parents) if not is_gone(at)) for one in folders)
        if is_gone(top):
            cause = f"{top} is not there"
        elif empty := next((folder for folder in nearest if folder not in filled), None):
            cause = f"{empty} is empty, like a share that is not mounted"
        elif len(deleted) > max(_FEW, len(held) / 2):
            cause = f"most of the files of {top} are gone"
        else:
            return
        if not self.policy.force:
            raise InputError(
                f"Pruning would remove the records of {len(deleted):,} file(s), and {cause}. "
                "Nothing was changed. If that is meant, add --force (force=True)."
            )

    def _is_current(self, file: File) -> bool:
        for held in self.earlier[file] if file.bytes_hash else ():
            total = held.totals.get(file.version)
            if (held.source, held.counts[file.version]) == (file.source, total):
                file.count = held.counts[file.version]
                self._account.report.stored += file.count
                self._account.report.unchanged += file.count
                return True
        return False

    def _has_shrunk(self, file: File) -> bool:
        """A failed export or copy leaves no bytes, or few of its rows. Report that."""
        had = max(count for held in self.earlier[file] for count in held.counts.values())
        has_rows = any(held.has_rows for held in self.earlier[file])
        few_rows = has_rows and (not file.count or had - file.count > max(_FEW, file.count))
        if self.policy.force or not (few_rows or not file.size):
            return False
        self._account.fail(
            f"{file.found.path}: it has {file.count:,} record(s) where it had {had:,}, so the old "
            "ones were kept. If that is meant, add --force (force=True)"
        )
        return True

    def _unplaced(self, written: set[str]) -> Iterator[str]:
        """Release 1 stored no folder, so the document's name and a top heading must agree."""
        files = {file.found.document: file for file in self.files if file.source}
        kept = Counter[str]()
        for (name, heading), ids in self.holdings.unplaced.items():
            old = [identifier for identifier in ids if identifier not in written]
            if name in files and heading in files[name].headings and not files[name].has_failed:
                yield from old
            elif old and (self.policy.prune or name in files):
                kept[name] += len(old)
        if kept:
            self._account.notice(
                f"{kept.total():,} passage(s) were kept because the index does not know their "
                f"folder, such as those of {min(kept)}. `rerank export` shows their ids."
            )


def _is_stream(path: str | os.PathLike[str]) -> bool:
    """Its path says nothing of what it holds."""
    if os.fspath(path) in ("-", "/dev/stdin") or Path(path).is_relative_to("/dev/fd"):
        return True
    return Path(path).exists() and not (Path(path).is_file() or Path(path).is_dir())


def _hash_and_size(found: Found) -> tuple[str, int]:
    """Times and sizes can stay as they were through an edit, so the bytes are read."""
    with suppress(OSError):
        if found.path and found.path.is_file():
            with found.path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()[:20], file.tell()
    return "", 0


def _settings_hash(file: File) -> str:
    """Of all but its bytes that decides a file's records."""
    assert file.found.path
    facts = [rerank.__version__, str(full_path(file.found.path)), file.path, file.options]
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:10]


def _inode(path: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        if (status := path.stat()).st_ino:  # some network file systems have none
            return status.st_ino, status.st_dev
    return None
