"""What an index holds of each file, read from the records themselves.

Nothing else says what is in the index, so no killed load can leave an account that is untrue.
"""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote_to_bytes

from rerank.indexer.analysis import source_term
from rerank.indexer.columns import content_id
from rerank.indexer.protocol import Index
from rerank.indexer.readers.files import document_name
from rerank.indexer.readers.formats import SUFFIXES, suffix_of
from rerank.indexer.records import Origin, Record
from rerank.indexer.sources import Sources
from rerank.indexer.values import clean_text


@dataclass(eq=False)
class HeldFile:
    source: str
    path: str  # as an `Origin` spells it
    has_rows: bool
    counts: Counter[str] = field(default_factory=Counter)  # of its records, by their version
    totals: dict[str, int] = field(default_factory=dict)  # how many a version has when whole
    was_split: bool = False  # by an earlier release, which did not remember that


class Held(NamedTuple):
    file: HeldFile
    version: str
    content: int
    has_own_id: bool


class Holdings:
    def __init__(self, index: Index | None, sources: Sources) -> None:
        self._index, self._sources = index, sources
        self.records: dict[str, Held] = {}
        self.files: dict[str, dict[str, HeldFile]] = defaultdict(dict)  # by source, then by path
        self.sources_read: set[str] = set()
        # Passages that do not say where their file is: their ids, by document and top heading.
        self.unplaced: dict[tuple[str, str], list[str]] = defaultdict(list)
        for record in self._older_passages():
            if record.origin:
                self._add(record).was_split = bool(record.split)
            else:
                self.unplaced[record.metadata["document"], top_heading(record)].append(record.id)

    def read(self, sources: Iterable[str]) -> list[HeldFile]:
        """Return the files of these sources."""
        sources = list(dict.fromkeys(sources))
        for record in self._of(set(sources) - self.sources_read):
            self._add(record)
        self.sources_read.update(sources)
        return [file for source in sources for file in self.files[source].values()]

    def records_of(self, files: set[HeldFile]) -> Iterator[tuple[HeldFile, Record]]:
        """Read the index again, as no text is kept here."""
        older = self._older_passages() if any("" in file.counts for file in files) else ()
        for records in (self._of({file.source for file in files}), older):
            for record in records:
                if (held := self.records.get(record.id)) and held.file in files:
                    yield held.file, record

    def location(self, file: HeldFile | Origin) -> Path:
        return self._sources.roots[file.source] / os.fsdecode(unquote_to_bytes(file.path))

    def _of(self, sources: set[str]) -> Iterable[Record]:
        terms = list(map(source_term, sources))
        return self._index.find(terms=terms) if self._index and terms else ()

    def _add(self, record: Record) -> HeldFile:
        origin = record.origin
        assert origin
        files = self.files[origin.source]
        if origin.path not in files:
            files[origin.path] = HeldFile(origin.source, origin.path, origin.kind != "passage")
        file = files[origin.path]
        file.counts[origin.version] += 1
        if origin.is_last:
            file.totals[origin.version] = origin.number + 1
        self.records[record.id] = Held(
            file, origin.version, content_of(record), origin.kind == "id"
        )
        return file

    def _older_passages(self) -> Iterator[Record]:
        """Releases 2 and 3 stored no origin, but a passage's metadata shows most of it."""
        for record in self._index.without_origin() if self._index else ():
            if not is_passage(record):
                continue
            path, name = Path(source_path(record)), record.metadata["document"]
            inner = "/".join(path.parts[-1 - name.count("/") :])
            if path.is_absolute() and document_name(inner) == name and inner[0] != "/":
                root = path.parents[inner.count("/")]
                source = self._sources.of_older_records(root, is_certain="/" in inner)
                record.origin = Origin(source, quote(inner), "passage", "", 0, is_last=False)
            yield record


def is_passage(record: Record) -> bool:
    """Whether a reader made it. A user's own record may have a `document` and a `source` too."""
    if not isinstance(name := record.metadata.get("document"), str):
        return False
    plain, path = content_id(record.title, record.text, {"document": name}), source_path(record)
    return record.id in (plain, placed_id(plain, path)) and bool(
        path or suffix_of(name) in SUFFIXES
    )


def placed_id(plain: str, path: str) -> str:
    """A passage's id, if a file of the same name in another source has the same passage."""
    return content_id(plain, path, {})


def source_path(record: Record) -> str:
    """Return the path in a passage's `source`, or nothing if that is a link to the web."""
    source = str(record.metadata.get("source", ""))
    if source.startswith("file://"):
        address = source.partition("#")[0].removeprefix(
            "file:///" if os.name == "nt" else "file://"
        )
        source = str(Path(spelt(unquote_to_bytes(address))))
    else:
        source = re.sub(r":\d+$", "", source)
    return source if Path(source).is_absolute() and Path(source).name and "\0" not in source else ""


def spelt(path: Path | str | bytes) -> str:
    """As a stored `source` spells it."""
    return clean_text(os.fsencode(path).decode(errors="replace"))


def top_heading(record: Record) -> str:
    """Only its letters, as release 1 kept Markdown's signs."""
    return re.sub(r"[\W_]", "", record.title.partition(" > ")[0])


def content_of(record: Record) -> int:
    return hash((record.title, record.text, repr(sorted(record.metadata.items()))))
