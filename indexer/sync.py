"""Which of an index's passages a load of documents keeps, replaces or leaves without a file."""

import functools
import itertools
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote_to_bytes

from rerank.indexer.columns import content_id
from rerank.indexer.protocol import Index
from rerank.indexer.readers.files import Found, full_path
from rerank.indexer.readers.formats import SUFFIXES, suffix_of
from rerank.indexer.readers.rows import PassageData
from rerank.indexer.records import Record
from rerank.indexer.values import clean_text


class _Held(NamedTuple):
    """A passage that the index has."""

    id: str
    document: str
    path: str  # empty if it is from release 1, or from standard input
    top_heading: str
    content: int  # a hash of all that is stored


class Sync:
    """A passage's id is a hash of its content and its document's name. If another file has that
    name, the path is hashed too. So a folder that has only moved keeps its ids.
    """

    def __init__(
        self, index: Index | None, files: Sequence[Found], folders: Sequence[Path], *, split: bool
    ) -> None:
        self._split, self._folders = split, [_real(str(folder)) for folder in folders]
        self._has_index = index is not None
        self._real_path = functools.cache(_real)
        self._is_gone = functools.cache(_is_gone)
        self._by_name: dict[str, list[_Held]] = defaultdict(list)
        self._by_file: dict[str, list[_Held]] = defaultdict(list)
        self._paths_of: dict[str, set[str]] = defaultdict(set)  # by name, here or in the index
        self._loaded: set[tuple[str, str]] = set()
        self._current: set[str] = set()  # the id of every passage of this load
        self._unchanged: set[str] = set()
        self._stale: dict[str, str] = {}  # each id, with the document that no longer has it
        self._refused: set[str] = set()
        self._own: dict[str, _Held] = {}  # of the file that is being read, as are the headings
        self._headings: set[str] = set()
        self._present = {self._place(_path_of(found)) for found in files if found.path}
        self._ids: set[str] = set()
        self._replaced: set[str] = set()
        for held in _passages(index):
            self._ids.add(held.id)
            self._by_name[held.document].append(held)
            if held.path:
                self._by_file[self._place(held.path)].append(held)
                self._paths_of[held.document].add(held.path)

    def passages(self, found: Found, records: Iterable[Record]) -> Iterator[Record]:
        """Give a file's passages their ids. Rows of data pass through."""
        if found.path is None:
            yield from records
            return
        path, name = _path_of(found), clean_text(found.document)
        self._own = own = {held.id: held for held in self._earlier(path, name)}
        self._headings = set()
        is_repeat = (self._place(path), name) in self._loaded
        self._loaded.add((self._place(path), name))
        is_shared = any(
            self._real_path(other) != self._real_path(path) and not self._is_gone(other)
            for other in self._paths_of[name]
        )
        for record in records:
            if record.kind == "row":
                yield record
                continue
            self._paths_of[name].add(path)
            self._headings.add(_top_heading(record))
            if (placed := _placed_id(record.id, path)) in own or (
                is_shared and record.id not in own
            ):
                record.id = placed
            if record.kind == "line" and self._has_index and not own:
                self._stale[content_id("", record.text, {})] = name  # its id in earlier releases
            if is_repeat or record.id in self._current:
                continue
            self._current.add(record.id)
            if record.id in own and own[record.id].content == _content(record, self._split):
                self._unchanged.add(record.id)
            yield record
        if is_repeat:
            self._own = {}

    def finish(self, found: Found) -> None:
        """Call it after `passages`, if the whole file could be read."""
        if found.path is None:
            return
        name = clean_text(found.document)
        # Release 1 did not store the folder, so a top heading must agree as well as the name.
        unplaced = [
            held.id
            for held in self._by_name.get(name, ())
            if not held.path and held.top_heading in self._headings and held.id not in self._current
        ]
        self._replaced.update(self._own, unplaced)
        self._stale |= dict.fromkeys([*self._own, *unplaced], name)

    def is_unchanged(self, record: Record) -> bool:
        return record.id in self._unchanged

    def refused(self, record: Record) -> None:
        """Its document keeps the passages that it had."""
        if record.kind != "row":
            self._refused.add(str(record.metadata.get("document")))

    def has_stale(self) -> bool:
        return not self._stale.keys() <= self._current

    def take_stale(self) -> list[str]:
        """Return the old passages of the documents that have been read since the last call."""
        stale, self._stale = self._stale, {}
        return [
            i for i, name in stale.items() if i not in self._current and name not in self._refused
        ]

    def is_held(self, identifier: str) -> bool:
        return identifier in self._ids

    def settle(self, *, prune: bool) -> Iterator[str]:
        """After the last file, yield notices of the passages that have none."""
        names = {name for _, name in self._loaded}
        deleted, unplaced = list[_Held](), list[_Held]()
        for held in itertools.chain(*self._by_name.values()):
            if held.id in self._current or held.id in self._replaced:
                continue
            if not held.path:
                unplaced += [held] * (prune or held.document in names)
            elif (place := self._place(held.path)) not in self._present and self._is_gone(place):
                deleted += [held] * any(Path(place).is_relative_to(one) for one in self._folders)
        if deleted:
            files = {held.path for held in deleted}
            yield (
                f"{len(deleted):,} passage(s) are from {len(files):,} deleted file(s), such as "
                f"{min(files)}." + " To remove them, give --prune." * (not prune)
            )
        if prune:
            self._stale |= {held.id: "" for held in deleted}
        if unplaced:
            yield (
                f"{len(unplaced):,} passage(s) were kept because release 1 did not store their "
                f"folder, such as those of {unplaced[0].document}. If they are out of date, load "
                "everything with --replace."
            )

    def _earlier(self, path: str, name: str) -> Iterator[_Held]:
        yield from self._by_file.get(self._place(path), ())
        for held in self._by_name.get(name, ()):  # release 2 stored a link's target
            if held.path and self._real_path(held.path) == self._real_path(path):
                yield held

    def _place(self, path: str) -> str:
        """One spelling for a file, by whichever links its folder is reached."""
        return os.path.join(self._real_path(str(Path(path).parent)), Path(path).name)  # noqa: PTH118


def _passages(index: Index | None) -> Iterator[_Held]:
    """Only what a reader made: a user's own record may have a `document` and a `source` too."""
    for record in index.of_documents() if index else ():
        metadata = record.metadata
        path = _source_path(str(metadata.get("source", "")))
        rest = {key: metadata[key] for key in metadata if key not in PassageData.PLACE_KEYS}
        plain = content_id(record.title, record.text, rest)
        name = metadata.get("document")
        is_ours = record.id in (plain, _placed_id(plain, path)) and rest.keys() == {"document"}
        is_a_file = isinstance(name, str) and (path or suffix_of(name) in SUFFIXES)
        if is_ours and is_a_file:
            content = _content(record, bool(record.split))
            yield _Held(record.id, str(name), path, _top_heading(record), content)


def _path_of(found: Found) -> str:
    return _spelt(os.fsencode(full_path(found.path))) if found.path else ""


def _source_path(source: str) -> str:
    if not source.startswith("file://"):
        return re.sub(r":\d+$", "", source)
    address = (
        source.removeprefix("file:")
        .partition("#")[0]
        .removeprefix("///" if os.name == "nt" else "//")
    )
    return str(Path(_spelt(unquote_to_bytes(address))))


def _spelt(path: bytes) -> str:
    """As a stored `source` spells it."""
    return clean_text(path.decode(errors="replace"))


def _real(path: str) -> str:
    return clean_text(os.path.realpath(path.replace("\0", "")))


def _is_gone(path: str) -> bool:
    """A file that only cannot be reached, or a link to nothing, is still there."""
    try:
        os.lstat(path)
    except (OSError, ValueError) as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


def _placed_id(plain: str, path: str) -> str:
    return content_id(plain, path, {})


def _top_heading(record: Record) -> str:
    """Only its letters, as release 1 kept Markdown's signs."""
    return re.sub(r"[\W_]", "", record.title.partition(" > ")[0])


def _content(record: Record, split: bool) -> int:
    return hash((record.title, record.text, repr(sorted(record.metadata.items())), split))
