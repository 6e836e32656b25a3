"""Which ids a load has had, in 16 bytes per id: a set of a million strings takes 100 MB."""

from collections.abc import Sequence

import numpy as np


class SeenIds:
    """Holds 64-bit hashes. A collision costs a needless message, and never a record in silence."""

    def __init__(self) -> None:
        # Hashes above their marks, in sorted runs. Each is over twice the size of the next, so
        # merging is O(n log n) in all.
        self._runs: list[np.ndarray] = []

    def add(self, ids: Sequence[str], marks: Sequence[int]) -> list[int | None]:
        """Return the mark with which each id first came, or None if that is now."""
        hashes = np.fromiter(map(hash, ids), np.int64, len(ids))
        known: dict[int, int] = {}
        for run in self._runs:
            near = run.take(run[0].searchsorted(hashes), axis=1, mode="clip")
            known.update(near[:, near[0] == hashes].T.tolist())
        firsts, new = [], []
        for key, mark in zip(hashes.tolist(), marks, strict=True):
            firsts.append(known.get(key))
            if key not in known:
                known[key] = mark
                new.append((key, mark))
        if new:
            run = np.array(new, np.int64).T
            while self._runs and self._runs[-1].size <= 2 * run.size:
                run = np.concatenate([self._runs.pop(), run], axis=1)
            self._runs.append(run.take(run[0].argsort(), axis=1))
        return firsts
