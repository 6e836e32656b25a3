"""A growing table of the words seen so far, and padded batches cut from it."""

import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from rerank.forking import Lock
from rerank.scorers.light.lexicon import Floats, Ints
from rerank.scorers.light.tokeniser import Tokeniser

_FIRST_CAPACITY = 65_536  # untouched rows take no memory
# In a sequence of words, each is its row, with the id of its whole in the bits above.
ROW_BITS = 32
ROW_MASK = (1 << ROW_BITS) - 1


class Arrays(NamedTuple):
    """A network's input: G queries of m words, each with K texts of n. Word 0 is padding."""

    vectors: Floats  # (words, dimension)
    terms: Ints  # (words,)
    idf: Floats  # (words,)
    query: Ints  # (G, m), positions in the arrays of words
    text: Ints  # (G, K, n), likewise
    wholes: Ints  # (words,)
    meanings: Floats  # (words, dimension)
    weights: Floats  # (words,)
    rarities: Floats  # (words,), the IDF in a whole. Stored graphs name their input so


class WordTable:
    """Gives each distinct word a row, from 1. Safe to share between threads."""

    def __init__(self, tokeniser: Tokeniser) -> None:
        self.tokeniser, self._lexicon = tokeniser, tokeniser.lexicon
        self._vectors: Floats = np.zeros((_FIRST_CAPACITY, self._lexicon.dimension), np.float32)
        self.terms: Ints = np.zeros(_FIRST_CAPACITY, np.int64)
        self.idf: Floats = np.zeros(_FIRST_CAPACITY, np.float32)
        self.weights: Floats = np.zeros(_FIRST_CAPACITY, np.float32)
        self.characters = 0
        self._size = 1
        self._rows: dict[str, int] = {}
        self._lock = Lock()

    def __len__(self) -> int:
        return self._size

    def vectors(self, rows: Ints) -> Floats:
        return self._vectors[rows]

    def rows(self, words: Sequence[str]) -> Ints:
        rows = np.fromiter(map(self._rows.get, words, itertools.repeat(0)), np.int64, len(words))
        missing = np.flatnonzero(rows == 0).tolist()
        if missing:
            rows[missing] = self._added([words[position] for position in missing])
        return rows

    def read(self, texts: Sequence[str]) -> tuple[Ints, Ints]:
        """Return the rows of all the texts' words, end to end, and where each text ends."""
        words = list(map(self.tokeniser.words, texts))
        ends = np.cumsum(list(map(len, words)), dtype=np.int64)
        return self.rows(list(itertools.chain.from_iterable(words))), ends

    def arrays(self, query: Ints, text: Ints) -> Arrays:
        """Gather the distinct words of padded rows (G, m) and (G, K, n)."""
        every = np.concatenate([[0], query.ravel(), text.ravel()])
        used, positions = np.unique(every, return_inverse=True)
        rows, wholes = used & ROW_MASK, used >> ROW_BITS
        vectors = self.vectors(rows)
        return Arrays(
            vectors,
            self.terms[rows],
            self.idf[rows],
            positions[1 : 1 + query.size].reshape(query.shape),
            positions[1 + query.size :].reshape(text.shape),
            wholes,
            *self._lexicon.in_wholes(wholes, vectors, self.weights[rows], self.idf[rows]),
        )

    def _added(self, words: list[str]) -> Ints:
        """Return the rows of words that were not in the table when the caller looked."""
        with self._lock:
            new = self._unseen(words)
            self.characters += sum(map(len, new))
            if in_wholes := [word.partition(" ") for word in new if " " in word]:
                new = self._unseen(word.partition(" ")[0] for word in new)
            if new:
                # Last, so that a reader without the lock never finds a row that is still empty.
                self._rows.update(zip(new, itertools.count(self._append(new))))
            for part, _, whole in in_wholes:
                above = self._lexicon.whole_id(whole) << ROW_BITS
                self._rows[f"{part} {whole}"] = self._rows[part] | above
        return np.fromiter(map(self._rows.__getitem__, words), np.int64, len(words))

    def _append(self, words: list[str]) -> int:
        """Return the first of their new rows. The caller holds the lock."""
        start, end = self._size, self._size + len(words)
        if end > len(self.terms):
            self._grow(2 * end)
        self._fill(slice(start, end), words)
        self._size = end
        return start

    def _unseen(self, words: Iterable[str]) -> list[str]:
        return list(itertools.filterfalse(self._rows.__contains__, dict.fromkeys(words)))

    def _fill(self, rows: slice, words: list[str]) -> None:
        self._vectors[rows], self.terms[rows], self.idf[rows], self.weights[rows] = (
            self._lexicon.describe(words)
        )

    def _grow(self, capacity: int) -> None:
        for name in ("_vectors", "terms", "idf", "weights"):
            old = getattr(self, name)
            grown = np.zeros((capacity, *old.shape[1:]), old.dtype)
            grown[: len(self)] = old[: len(self)]
            setattr(self, name, grown)


def padded(sequences: Sequence[Ints]) -> Ints:
    """Stack rows of different lengths into (sequences, longest), with at least one column."""
    stacked = np.zeros((len(sequences), max(1, *map(len, sequences))), np.int64)
    for target, sequence in zip(stacked, sequences, strict=True):
        target[: len(sequence)] = sequence
    return stacked
