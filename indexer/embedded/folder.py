"""An embedded index's folder: a manifest, and the generation of files that it points to.

A published generation never changes. Every write builds the next one aside and swaps it in.
"""

import errno
import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from rerank.errors import BackendError, IndexNotFoundError, RerankError
from rerank.indexer.stamp import check_name, checked, is_known

_MANIFEST = "index.json"
_DRAFT = "index.json.draft"  # inside a generation, until that is published
_GENERATION = re.compile(r"data-[0-9a-f]{12}")
_LOCK_SECONDS = 20.0
_OS_ERROR = re.compile(r"(?:os error |Os \{ code: )(\d+)")
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
NO_ACCESS = (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTDIR, errno.EEXIST)


def error_number(error: BaseException) -> int:
    """tantivy gives the system's error number only in its message."""
    found = _OS_ERROR.search(str(error))
    return int(found[1]) if found else getattr(error, "errno", None) or 0


def data_files(generation: Path) -> list[Path]:
    return [path for path in generation.iterdir() if path.suffix != ".lock"]


def _link_or_copy(source: Path, target: Path) -> None:
    """Generations can share a file, since none is written into once it exists."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copy(source, target)


def _to_disk(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY if os.name == "posix" else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class IndexFolder:
    def __init__(self, home: Path, name: str) -> None:
        check_name(name)
        self.name = name
        self.path = home / "indexes" / name

    def exists(self) -> bool:
        """Data that was once published counts even if its manifest is lost."""
        return (self.path / _MANIFEST).exists() or any(
            not commit.with_name(_DRAFT).exists() for commit in self.path.glob("data-*/meta.json")
        )

    def require(self) -> None:
        if self.exists():
            return
        others = sorted(path.parent.name for path in self.path.parent.glob(f"*/{_MANIFEST}"))
        raise IndexNotFoundError(
            f"There is no index named {self.name!r} in {self.path.parent}. "
            + (f"These are there: {', '.join(others)}. " if others else "")
            + f"Create it with: rerank index FILE --index {self.name}"
        )

    def current(self) -> tuple[Path, dict[str, Any]]:
        """Return the generation that answers questions, and its stamp."""
        self.require()
        manifest = self._manifest()
        if manifest is None:
            raise self.damaged(f"{_MANIFEST} is missing or unreadable")
        stamp = checked(self.name, manifest)
        if not _GENERATION.fullmatch(generation := str(manifest.get("generation"))):
            raise self.damaged(f"{_MANIFEST} names no data folder")
        return self.path / generation, stamp

    def stamp(self) -> dict[str, Any] | None:
        manifest = self._manifest()
        return manifest and checked(self.name, manifest)

    def damaged(self, cause: object) -> BackendError:
        return BackendError(
            f"The index {self.name!r} in {self.path} is damaged ({cause}). Restore the folder, "
            f"or load all of its files again with: rerank index FILE... --index {self.name} "
            "--replace"
        )

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Turn the errors of tantivy and of the file system into ours."""
        try:
            yield
        except RerankError:
            raise
        except BaseException as error:
            # tantivy raises ValueError for everything, and panics on some damaged files.
            if isinstance(error, OSError | ValueError) or type(error).__name__ == "PanicException":
                raise self._explanation(error) from error
            raise

    def _explanation(self, error: BaseException) -> BackendError:
        code = error_number(error)
        # When a thread of tantivy's fails to write, only the fact that it failed comes back.
        if code in _NO_ROOM or "index writer was killed" in str(error):
            remedy = "Free some space, or set RERANK_HOME to a folder on another disk"
        elif code in NO_ACCESS and str(getattr(error, "filename", "")).endswith(".npy"):
            remedy = "Its vectors are private to their owner, who can share them with chmod -R g+r"
        elif code in NO_ACCESS:
            remedy = "Set RERANK_HOME to a folder that you can write to"
        else:
            return self.damaged(error)
        cause = os.strerror(code) if code else "a write failed, as it does on a full disk"
        return BackendError(f"Cannot use {self.path}: {cause}. Nothing was changed. {remedy}.")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Admit one writer, and tidy before and after it. A dead process's lock is free."""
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
            self._sweep()
            yield
        finally:
            self._sweep()
            lock.release()

    def new_generation(self, stamp: dict[str, Any], *, base: Path | None) -> Path:
        """Start the next generation: empty, or with the files of `base`."""
        self.stamp()  # never overwrite a newer version's work
        generation = self.path / f"data-{os.urandom(6).hex()}"
        generation.mkdir(parents=True)
        manifest = stamp | {"generation": generation.name}
        (generation / _DRAFT).write_text(json.dumps(manifest, indent=2) + "\n", "utf-8")
        for path in data_files(base) if base else ():
            _link_or_copy(path, generation / path.name)
        return generation

    def publish(self, generation: Path) -> None:
        # tantivy keeps these to their owner, whatever the umask, and a service may be another user.
        for path in generation.glob("*.json"):
            with suppress(OSError):  # some file systems have no modes
                shutil.copymode(generation / _DRAFT, path)
        for path in data_files(generation):
            if path.stat().st_nlink == 1:  # the others are the last generation's too
                _to_disk(path)
        (generation / _DRAFT).replace(self.path / _MANIFEST)
        if os.name == "posix":  # the swap must reach the disk before the old files go
            _to_disk(self.path)

    def _sweep(self) -> None:
        """Delete generations that were replaced or never finished."""
        manifest = self._manifest() if self.exists() else {}
        if manifest is None or (manifest and not is_known(manifest)):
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
