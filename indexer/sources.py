"""The folders and files that an index was loaded from, and the options that were given for them."""

import functools
import hashlib
import json
import os
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from rerank.indexer.readers.files import full_path

Options = dict[str, Any]  # arguments of `Searcher.add` that say how to read and store a file


class Sources:
    """A record names its source by an id, so a source moves by a change to this table alone."""

    def __init__(self, saved: str = "") -> None:
        table = _table(saved)
        self.roots = {source: Path(root) for source, root in table["roots"].items()}
        self._options: dict[Path, Options] = {Path(at): own for at, own in table["options"].items()}
        # Folders that may only have held files which were loaded one by one.
        self._doubtful: set[str] = set()
        self._real_folder = functools.cache(os.path.realpath)
        self._key = functools.cache(self._find_key)
        self._at: dict[Path, list[str]] = {}  # the sources, by where their roots are now
        self._survey()

    def saved(self, without: Collection[str] = ()) -> str:
        roots = {
            source: root
            for source, root in self.roots.items()
            if source not in self._doubtful and source not in without
        }
        kept = set(roots.values())
        options = {str(at): own for at, own in self._options.items() if kept & {at, *at.parents}}
        return json.dumps({"roots": roots, "options": options}, default=str) if roots else ""

    def place(self, path: Path) -> str:
        """One spelling for a file, by whichever links its folder is reached."""
        folder, name = os.path.split(path)
        return os.path.join(self._real_folder(folder), name)  # noqa: PTH118  Paths are slow

    def containing(self, path: Path) -> tuple[str, Path] | None:
        """Return the outermost source that has this path, and the path inside it."""
        found = [
            (source, spelling.relative_to(above))
            for spelling in (path, self._key(path))
            for above in (spelling, *spelling.parents)
            for source in self._at.get(self._key(above), ())
            if above == spelling or source not in self._doubtful
        ]
        return max(found, key=lambda one: len(one[1].parts), default=None)

    def inside(self, path: Path) -> Iterator[tuple[str, Path]]:
        """Yield the sources at or below a path, each with its root from there."""
        real = self._key(path)
        for source in self._at.get(real, ()) if path.is_file() else list(self.roots):
            if (root := self.roots[source]).is_relative_to(path):
                yield source, root.relative_to(path)
            elif self._key(root).is_relative_to(real):
                yield source, self._key(root).relative_to(real)

    def claim(self, path: Path) -> None:
        """Make it a source, unless it is part of one. Those inside it become its parts."""
        source, inner = self.containing(path) or (self._added(path), Path())
        self._doubtful.discard(source)
        top = path.parents[len(inner.parts) - 1] if 0 < len(inner.parts) < len(path.parts) else path
        if self._key(top) == self.roots[source] != top:
            self.move(self.roots[source], top)  # a link, which may be pointed at a new copy
        for other, below in self.inside(path):
            if self.roots[other] != (spelling := self.roots[source] / inner / below):
                self.move(self.roots[other], spelling)

    def of_older_records(self, root: Path, *, is_certain: bool) -> str:
        """Return the id for records that an earlier release loaded from this folder."""
        if (source := _id_of(root)) not in self.roots:
            self._doubtful.add(self._added(root))
        if is_certain:
            self._doubtful.discard(source)
        return source

    def move(self, old: Path, new: Path) -> None:
        for source, root in self.roots.items():
            if root.is_relative_to(old):
                self.roots[source] = new / root.relative_to(old)
                self._doubtful.discard(source)
        self._survey()
        for at in [at for at in self._options if at.is_relative_to(old)]:
            self._options.setdefault(new / at.relative_to(old), self._options.pop(at))

    def remember(self, source: str, inner: Path, options: Options, *, forget: bool = False) -> None:
        path = self.roots[source] / inner
        if forget:
            self._options = {
                at: own for at, own in self._options.items() if not at.is_relative_to(path)
            }
        if "base_url" in options:  # with how much of this path goes into a link
            options = options | {"url_depth": len(inner.parts) or int(not path.is_dir())}
        if options:
            self._options[path] = self._options.get(path, {}) | options

    def options_of(self, path: Path) -> Options:
        """Those given for the nearest path win. `url_path` is what follows `base_url`."""
        options: Options = {}
        for above in reversed((path, *path.parents)) if self._options else ():
            if own := self._options.get(above):
                metadata = options.get("metadata", {}) | own.get("metadata", {})
                options |= own | ({"metadata": metadata} if metadata else {})
                if "base_url" in own:
                    start = len(above.parts) - options.pop("url_depth")
                    options["url_path"] = "/".join(path.parts[start:])
        return options

    def _added(self, root: Path) -> str:
        source = _id_of(root) if _id_of(root) not in self.roots else os.urandom(6).hex()
        self.roots[source] = root
        self._at.setdefault(self._key(root), []).append(source)
        return source

    def _survey(self) -> None:
        self._at = {}
        for source, root in self.roots.items():
            self._at.setdefault(self._key(root), []).append(source)

    def _find_key(self, path: Path) -> Path:
        return _real(path) if os.path.isdir(path) else Path(self.place(path))  # noqa: PTH112


def public_names(saved: str) -> list[str]:
    """Name each source by its base URL or its last part, without touching the disk."""
    table = _table(saved)
    names = (
        table["options"].get(root, {}).get("base_url") or Path(root).name
        for root in table["roots"].values()
    )
    return list(dict.fromkeys(names))


def _table(saved: str) -> dict[str, Any]:
    return json.loads(saved) if saved else {"roots": {}, "options": {}}


def as_typed(path: Path) -> Path:
    """Keep the links by which the shell reached the working folder, as `full_path` keeps others."""
    shell = Path(os.environ.get("PWD", "."))
    if not path.is_absolute() and shell.is_absolute() and _real(shell) == Path.cwd():
        path = shell / path
    return _real(path) if path.name == ".." else full_path(path)


def is_gone(path: Path) -> bool:
    """A file that only cannot be reached, or a link to nothing, is still there."""
    try:
        path.lstat()
    except (OSError, ValueError) as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


def is_empty_folder(path: Path) -> bool:
    try:
        return not any(path.iterdir())
    except OSError:
        return False


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))  # which, unlike `resolve`, takes a loop of links


def _id_of(root: Path) -> str:
    return hashlib.blake2b(os.fsencode(root), digest_size=6).hexdigest()
