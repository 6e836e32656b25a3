"""Encoding the texts of one load, so that none is encoded twice even if the load is killed."""

import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rerank.errors import BackendError
from rerank.indexer.vectors import Encoding, Vector, quantised
from rerank.progress import progress_bar

Bar = Callable[[str, int], AbstractContextManager[Callable[[int], None]]]

_TEXTS_PER_STEP = 256


@dataclass
class TextEncoder:
    encoding: Encoding
    encode: Callable[[Sequence[str]], NDArray[np.float32]]
    journal: Path  # holds new vectors until they are safe in the index
    bar: Bar = progress_bar
    encoded: int = 0

    def vectors(self, texts: Mapping[int, str]) -> dict[int, Vector]:
        """Take and return values by key."""
        if not texts:
            return {}
        with self._opened() as database:
            select = "SELECT vector FROM vectors WHERE key = ?"
            found = {key: row[0] for key in texts for row in database.execute(select, [key])}
            # Texts of like length share a step, so that its batches carry little padding.
            missing = sorted(texts.keys() - found.keys(), key=lambda key: (len(texts[key]), key))
            with self.bar("Encoding", len(missing)) as advance:
                for start in range(0, len(missing), _TEXTS_PER_STEP):
                    keys = missing[start : start + _TEXTS_PER_STEP]
                    vectors = quantised(self.encode([texts[key] for key in keys]))
                    rows = list(zip(keys, map(bytes, vectors), strict=True))
                    with database:
                        database.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", rows)
                    found.update(rows)
                    self.encoded += len(keys)
                    advance(len(keys))
        return {key: np.frombuffer(vector, np.int8) for key, vector in found.items()}

    def forget(self) -> None:
        self.journal.unlink(missing_ok=True)

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        try:
            self.journal.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(self.journal, timeout=60)) as database:
                database.execute("CREATE TABLE IF NOT EXISTS vectors (key INTEGER UNIQUE, vector)")
                yield database
        except (OSError, sqlite3.Error) as error:
            raise BackendError(
                f"Cannot keep new vectors in {self.journal} ({error}). Delete that file, free some "
                "space, or set RERANK_HOME to a folder that you can write to."
            ) from error
