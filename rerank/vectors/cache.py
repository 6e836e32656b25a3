"""Texts' vectors on disk, under keys that are hashes. A fault costs time, never a result."""

import math
import sqlite3
import time
import zlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from rerank.forking import delaying_forks
from rerank.private_files import private

FORMAT = 1  # in the file's name, so that releases of two formats can share a folder

_KEYS_PER_QUERY = 500
_SECONDS_TO_WAIT = 2  # for another writer
_SHARE_EVICTED = 0.1
_CHECK_BYTES = 4
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
_TABLE = "CREATE TABLE IF NOT EXISTS vectors (key BLOB UNIQUE, vector BLOB)"


@dataclass(frozen=True)
class VectorCache:
    """Each call has its own connection, so threads, workers and forks share only the file.

    It has no write-ahead log, so that it is one file to copy, and opens in a read-only folder.
    """

    folder: Path
    most_bytes: int

    @property
    def path(self) -> Path:
        return self.folder / f"vectors-{FORMAT}.sqlite"

    @staticmethod
    def bytes_for(count: int, dimension: int) -> int:
        """With its key twice, and what is left over in a page."""
        return int(count * (dimension + 60) * 1.15)

    def read(
        self, keys: Collection[bytes], notices: list[str], deadline: float | None = None
    ) -> dict[bytes, bytes]:
        rows, listed = [], list(keys)
        with self._guarded("read", notices):
            if not (self.most_bytes and self.path.exists()):
                return {}
            with self._connect(deadline) as database:
                database.execute(_TABLE)
                for start in range(0, len(listed), _KEYS_PER_QUERY):
                    some = listed[start : start + _KEYS_PER_QUERY]
                    marks = ",".join("?" * len(some))
                    query = f"SELECT key, CAST(vector AS BLOB) FROM vectors WHERE key IN ({marks})"
                    rows += database.execute(query, some).fetchall()
        # SQLite checks its own structure, and not the bytes of a value.
        sound = {
            key: value[_CHECK_BYTES:]
            for key, value in rows
            if key in keys and value and value == _sealed(key, value[_CHECK_BYTES:])
        }
        if len(sound) < len(rows):
            notices.append("Some vectors in the encoder's cache were damaged, and are replaced.")
        return sound

    def write(
        self, vectors: Mapping[bytes, bytes], notices: list[str], deadline: float | None = None
    ) -> None:
        if not (self.most_bytes and vectors):
            return
        with self._guarded("written", notices), self._connect(deadline) as database, database:
            # The journal still undoes a killed write. Only a power cut can do damage.
            database.execute("PRAGMA synchronous = OFF")
            database.execute(_TABLE)
            rows = [(key, _sealed(key, vector)) for key, vector in vectors.items()]
            database.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", rows)
            while _used_bytes(database) > self.most_bytes and _evict_oldest(database):
                pass

    def _connect(self, deadline: float | None) -> closing[sqlite3.Connection]:
        """Most of the time that is left is kept for encoding, and not spent waiting for a lock."""
        left = math.inf if deadline is None else max(0, deadline - time.perf_counter())
        return closing(sqlite3.connect(private(self.path), min(left / 5, _SECONDS_TO_WAIT)))

    @contextmanager
    def _guarded(self, verb: str, notices: list[str]) -> Iterator[None]:
        try:
            with delaying_forks():
                yield
        except (OSError, sqlite3.Error, UnicodeDecodeError) as error:
            garbled = isinstance(error, UnicodeDecodeError)  # SQLite quoted a damaged schema
            cause = "malformed schema" if garbled else getattr(error, "strerror", None) or error
            remedy = "Check that RERANK_HOME has room and may be written to."
            if garbled or getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGED:
                with suppress(OSError):
                    self.path.unlink(missing_ok=True)
                    remedy = "It was damaged, and starts afresh."
            notices.append(f"The encoder's cache could not be {verb} ({cause}). {remedy}")


def _sealed(key: bytes, vector: bytes) -> bytes:
    return zlib.crc32(key + vector).to_bytes(_CHECK_BYTES) + vector


def _used_bytes(database: sqlite3.Connection) -> int:
    names = ("page_count", "freelist_count", "page_size")
    pages, free, size = (database.execute(f"PRAGMA {name}").fetchone()[0] for name in names)
    return (pages - free) * size


def _evict_oldest(database: sqlite3.Connection) -> bool:
    """By when they were written, so that reading never has to write."""
    oldest, newest = (f"(SELECT {end}(rowid) FROM vectors)" for end in ("min", "max"))
    query = f"DELETE FROM vectors WHERE rowid <= {oldest} + ? * ({newest} - {oldest})"
    return database.execute(query, [_SHARE_EVICTED]).rowcount > 0
