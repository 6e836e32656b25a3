"""Which ids a load has had, in eight bytes per id: a set of a million strings takes 100 MB."""

from collections.abc import Sequence

import numpy as np


class SeenIds:
    """Holds 64-bit hashes. A collision costs a needless delete and a warning, never a record."""

    def __init__(self) -> None:
        # Sorted runs, each over twice the size of the next, so merging is O(n log n) in all.
        self._runs: list[np.ndarray] = []

    def add(self, ids: Sequence[str]) -> list[str]:
        """Remember distinct ids, and return those that were already known."""
        hashes = np.fromiter(map(hash, ids), np.int64, len(ids))
        known = np.zeros(len(ids), bool)
        for run in self._runs:
            known |= run.take(run.searchsorted(hashes), mode="clip") == hashes
        new = hashes[~known]
        while self._runs and len(self._runs[-1]) <= 2 * len(new):
            new = np.concatenate([self._runs.pop(), new])
        if len(new):
            new.sort()
            self._runs.append(new)
        return [ids[position] for position in np.flatnonzero(known).tolist()]
