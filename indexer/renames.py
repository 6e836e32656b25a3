"""Which file is an indexed one under a new path. As in git, its content decides."""

import heapq
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from rerank.indexer.analysis import WORD
from rerank.indexer.holdings import HeldFile, Holdings, top_heading
from rerank.indexer.notices import Account
from rerank.indexer.reading import File, Reader
from rerank.indexer.records import Record
from rerank.indexer.sources import Options, Sources, is_empty_folder, is_gone

_SKETCH_SIZE = 128
_LEAST_SHARED = 0.5
_LEAST_SHARED_UNDER_ANOTHER_TITLE = 0.8  # two products' manuals may come from one template
_MOST_COMPARISONS = 100_000  # beyond it, an edited file must have kept its name


@dataclass
class _Sketch:
    """The smallest hashes of a file's rows, or of its pairs of words: a sample that is alike for
    files that are alike.
    """

    hashes: set[int] = field(default_factory=set)
    headings: Counter[str] = field(default_factory=Counter)

    def add(self, record: Record, *, is_row: bool) -> None:
        if is_row:
            self.hashes.add(hash((record.title, record.text)))
        else:
            words = WORD.findall(f"{record.title} {record.text}")
            self.hashes.update(map(hash, itertools.pairwise(["", *words])))
            self.headings[top_heading(record)] += 1
        if len(self.hashes) > 2 * _SKETCH_SIZE:
            self.hashes = set(heapq.nsmallest(_SKETCH_SIZE, self.hashes))

    def likeness(self, other: "_Sketch") -> float:
        """The share of the larger file that the other has too, or 0 if that is too little."""
        sample = set(sorted(self.hashes | other.hashes)[:_SKETCH_SIZE])
        mine, theirs = sample & self.hashes, sample & other.hashes
        shared = len(mine & theirs) / max(len(mine), len(theirs), 1)
        retitled = self.headings and not self.headings.keys() & other.headings.keys()
        least = _LEAST_SHARED_UNDER_ANOTHER_TITLE if retitled else _LEAST_SHARED
        return shared if shared >= least else 0


class Renames:
    def __init__(self, holdings: Holdings, sources: Sources, given: Options) -> None:
        self._holdings, self._sources, self._given = holdings, sources, given

    def new_root(self, source: str, top: Path, files: Sequence[File]) -> Path | None:
        """Return where a folder that is gone has moved, if `files`, found at `top`, show it."""
        old, location = self._holdings.read([source]), self._holdings.location
        if not (pairs := self.pairs(old, files, by_name=True)):
            return None
        root, roots = self._sources.roots[source], Counter[Path]()
        for file, held in pairs.items():
            inner = location(held).relative_to(root).parts
            if file.location.parts[-len(inner) :] == inner:
                roots[file.location.parents[len(inner) - 1]] += 1
        new = max(roots, key=roots.__getitem__, default=top)
        moved = [new / location(held).relative_to(root) for held in old]
        # A folder above the one that was given must show more than one file's name.
        there = len(moved) - sum(map(is_gone, moved))
        if not new.is_dir() or not (new.is_relative_to(top) or there > max(1, len(moved) / 2)):
            return None
        fewer, more = sorted([sum(path.is_relative_to(top) for path in moved), len(files)])
        if not self._sources.containing(new):
            return new if 2 * len(pairs) > fewer or 2 * len(pairs) >= more else None
        # Both were loaded, so they may be two versions, of which one is only not mounted.
        above = next((path for path in (root, *root.parents) if not is_gone(path)), root)
        labels = (self._sources.options_of(path).get("metadata") for path in (root, new))
        is_copy = 2 * len(pairs) > max(more, len(old)) and next(labels) == next(labels)
        return new if is_copy and not is_empty_folder(above) else None

    def pairs(
        self, gone: Sequence[HeldFile], new: Sequence[File], *, by_name: bool = False
    ) -> dict[File, HeldFile]:
        """With `by_name`, an edited file must have kept its name."""
        paths = {held: self._holdings.location(held) for held in gone if self._may_be(held)}
        by_bytes, named = defaultdict(list), defaultdict(list)
        for held, path in paths.items():
            named[path.name].append(held)
            for version in held.totals:
                by_bytes[version.partition(".")[0]].append(held)

        def nearest(file: File, among: Iterable[HeldFile]) -> list[HeldFile]:
            """The one whose path ends most like the file's."""
            free = (held for held in among if held in paths)
            return heapq.nlargest(1, free, lambda held: _common_end(file.location, paths[held]))

        pairs = {}
        for file in new:
            for held in nearest(file, by_bytes[file.bytes_hash]):
                pairs[file] = held
                del paths[held]
        rest = [file for file in new if file not in pairs]
        by_name |= len(rest) * len(paths) > _MOST_COMPARISONS
        candidates = [
            (file, held)
            for file in rest
            for held in (nearest(file, named[file.location.name]) if by_name else paths)
            if held.source == file.source
            or paths[held].name == file.location.name
            or paths[held].parent == file.location.parent
        ]
        for _, file, held in sorted(self._compared(candidates), key=lambda one: -one[0]):
            if file not in pairs and held in paths:
                pairs[file] = held
                del paths[held]
        return pairs

    def _may_be(self, held: HeldFile) -> bool:
        """A file that is given other metadata is meant as another file."""
        had = self._sources.options_of(self._holdings.location(held)).get("metadata", {})
        given = self._given.get("metadata", {})
        return all(had.get(key, value) == value for key, value in given.items())

    def _compared(
        self, candidates: list[tuple[File, HeldFile]]
    ) -> Iterator[tuple[float, File, HeldFile]]:
        sketches: dict[File | HeldFile, _Sketch] = defaultdict(_Sketch)
        for held, record in self._holdings.records_of({held for _, held in candidates}):
            sketches[held].add(record, is_row=held.has_rows)
        # Each is read as the file was that it may be.
        trials = {
            replace(file, options=self._sources.options_of(path) | self._given): file
            for file, path in {f: self._holdings.location(held) for f, held in candidates}.items()
        }
        for trial, records in Reader(Account()).files(list(trials)):  # an account no one reads
            for record in records:
                sketches[trials[trial]].add(record, is_row=record.kind == "row")
        for file, held in candidates:
            if likeness := sketches[held].likeness(sketches[file]):
                yield likeness, file, held


def _common_end(one: Path, other: Path) -> int:
    alike = map(str.__eq__, reversed(one.parts), reversed(other.parts))
    return sum(itertools.takewhile(bool, alike))
