"""A generation's vectors, in pairs of NumPy files that are sorted by key and never changed."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rerank.indexer.vectors import Vector, Vectors, cosines

_VECTORS_PER_FILE = 16_384
_KEYS, _VECTORS = ".keys.npy", ".vectors.npy"


class VectorFiles:
    def __init__(self, generation: Path) -> None:
        self._generation = generation
        self._files: dict[str, tuple[NDArray[np.int64], NDArray[np.int8]]] = {}
        self._unwritten: dict[int, Vector] = {}
        self._mode = 0o600  # private, until the owner shares the files that are there
        for path in sorted(generation.glob(f"*{_KEYS}")):
            self._mode = path.stat().st_mode & 0o777
            self._open(path.name.removesuffix(_KEYS))

    def __len__(self) -> int:
        return sum(len(keys) for keys, _ in self._files.values())

    def get(self, wanted: Iterable[int]) -> dict[int, Vector]:
        asked = np.fromiter(wanted, np.int64)
        found = {key: self._unwritten[key] for key in self._unwritten.keys() & asked.tolist()}
        for keys, vectors in self._files.values():
            rows = np.searchsorted(keys, asked).clip(max=len(keys) - 1)
            rows = rows[keys[rows] == asked]
            found.update(zip(keys[rows].tolist(), vectors[rows], strict=True))
        return found

    def scan(self, question: Vector) -> Callable[[int], list[int]]:
        """Compare the question with every vector, some of which may be of deleted records.

        Return a function that gives the keys of so many of the nearest, in no order.
        """
        files = self._files.values()
        keys = np.concatenate([np.empty(0, np.int64), *(own for own, _ in files)])
        near = np.concatenate([np.empty(0), *(cosines(question, own) for _, own in files)])
        return lambda count: (
            keys[np.argpartition(near, -count)[-count:]] if count < len(keys) else keys
        ).tolist()

    def add(self, vectors: Vectors) -> None:
        self._unwritten.update(vectors)
        if len(self._unwritten) >= _VECTORS_PER_FILE:
            self.flush()

    def flush(self) -> None:
        """A new pair of files takes in any small one, so that updates do not pile up files."""
        if not self._unwritten:
            return
        for name in [n for n, (keys, _) in self._files.items() if len(keys) < _VECTORS_PER_FILE]:
            keys, vectors = self._files.pop(name)
            self._unwritten.update(zip(keys.tolist(), vectors.copy(), strict=True))
            del keys, vectors  # Windows does not delete a file that is mapped
            for suffix in (_KEYS, _VECTORS):
                (self._generation / f"{name}{suffix}").unlink()
        name, order = os.urandom(8).hex(), sorted(self._unwritten)
        self._write(name + _VECTORS, np.array([self._unwritten[key] for key in order]))
        self._write(name + _KEYS, np.array(order, np.int64))
        self._unwritten.clear()
        self._open(name)

    def _write(self, name: str, array: NDArray[Any]) -> None:
        (self._generation / name).touch(0o600)
        with suppress(OSError):  # some file systems have no modes
            (self._generation / name).chmod(self._mode)
        with (self._generation / name).open("wb") as file:
            # Not np.save, whose error for a full disk does not say so.
            np.lib.format.write_array_header_1_0(
                file, np.lib.format.header_data_from_array_1_0(array)
            )
            file.write(array.data)

    def _open(self, name: str) -> None:
        keys, vectors = (
            np.asarray(np.lib.format.open_memmap(self._generation / f"{name}{suffix}", "r"))
            for suffix in (_KEYS, _VECTORS)
        )
        self._files[name] = keys, vectors
