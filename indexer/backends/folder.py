"""An embedded index's folder: a manifest, and the generation of files that it points to."""

import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rerank.errors import BackendError, IndexNotFoundError
from rerank.indexer.backends.analysis import ANALYSER, FORMAT, check_format
from rerank.indexer.backends.naming import check_name

_MANIFEST = "index.json"
_GENERATION = re.compile(r"data-[0-9a-f]{12}")
_LOCK_SECONDS = 20.0


class IndexFolder:
    def __init__(self, home: Path, name: str) -> None:
        check_name(name)
        self.name = name
        self.path = home / "indexes" / name

    def exists(self) -> bool:
        return (self.path / _MANIFEST).exists()

    def require(self) -> None:
        if self.exists():
            return
        others = sorted(path.parent.name for path in self.path.parent.glob(f"*/{_MANIFEST}"))
        raise IndexNotFoundError(
            f"There is no index named {self.name!r} in {self.path.parent}. "
            + (f"These are there: {', '.join(others)}. " if others else "")
            + f"Create it with: rerank index FILE --index {self.name}"
        )

    def current(self) -> Path:
        """Return the generation that answers questions."""
        self.require()
        manifest = self._manifest()
        if manifest is None:
            raise self.damaged(f"{_MANIFEST} is not readable")
        check_format(self.name, manifest)
        if not _GENERATION.fullmatch(generation := str(manifest.get("generation"))):
            raise self.damaged(f"{_MANIFEST} names no data folder")
        return self.path / generation

    def damaged(self, cause: object) -> BackendError:
        return BackendError(
            f"The index {self.name!r} in {self.path} is damaged ({cause}). Restore the folder, "
            f"or build it again with: rerank index FILE --index {self.name} --replace"
        )

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Admit one writer. The system frees the lock of a process that dies."""
        import filelock

        self.path.parent.mkdir(parents=True, exist_ok=True)
        # Beside the folder, so that deleting the index does not delete its lock.
        lock = filelock.FileLock(self.path.with_name(f".{self.name}.lock"))
        try:
            lock.acquire(timeout=_LOCK_SECONDS)
        except filelock.Timeout:
            raise BackendError(
                f"Another process is writing to the index {self.name!r}. "
                "Nothing was changed; try again when it has finished."
            ) from None
        try:
            yield
        finally:
            lock.release()

    def new_generation(self) -> Path:
        if self.exists() and (manifest := self._manifest()):
            check_format(self.name, manifest)  # never overwrite a newer version's work
        generation = self.path / f"data-{os.urandom(6).hex()}"
        generation.mkdir(parents=True)
        return generation

    def publish(self, generation: Path, engine: str) -> None:
        manifest = {
            "format": FORMAT,
            "analyser": ANALYSER,
            "engine": engine,
            "generation": generation.name,
        }
        draft = generation / f"{_MANIFEST}.draft"
        with draft.open("w", encoding="utf-8") as file:
            file.write(json.dumps(manifest, indent=2) + "\n")
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self.path / _MANIFEST)
        if os.name == "posix":  # the swap must reach the disk before the old files go
            descriptor = os.open(self.path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)

    def sweep(self) -> None:
        """Delete generations that were replaced or never finished. The lock must be held."""
        manifest = self._manifest() if self.exists() else {}
        if manifest is None or manifest.get("format", FORMAT) != FORMAT:
            return  # no telling which one is live
        for path in self.path.glob("data-*"):
            if path.name != manifest.get("generation"):
                shutil.rmtree(path, ignore_errors=True)

    def delete(self) -> None:
        self.require()
        with self.locked():
            (self.path / _MANIFEST).unlink(missing_ok=True)
            shutil.rmtree(self.path)

    def _manifest(self) -> dict[str, Any] | None:
        try:
            manifest = json.loads((self.path / _MANIFEST).read_bytes())
        except (ValueError, FileNotFoundError):
            return None
        return manifest if isinstance(manifest, dict) and "format" in manifest else None
