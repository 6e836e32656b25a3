"""What a model knows of a word before it sees any context: a vector, an IDF and a stem."""

import itertools
import os
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rerank.forking import cached_property
from rerank.scorers.light.words import fold
from rerank.text.stems import ids_of, stems_of

try:
    from rerank.scorers.light import _kernel

    HAS_KERNEL = True
except ImportError:  # no compiler built it
    HAS_KERNEL = False

Floats = NDArray[np.float32]
Ints = NDArray[np.int64]
Spelling = list[tuple[int, int]]  # (row, weight)
Index = tuple[Ints, int]  # the slots and the seed of the kernel's hash table from words to rows

CONTINUATION = "##"
_LONGEST_SPELLED_WORD = 40
_HASH_ROWS = 128
_MOST_INDEXED_ROWS = 2**20 - 1  # that a slot can name
# A whole's id is its row plus one, or else UNLISTED and a checksum. A code's also has CODE.
CODE, UNLISTED = 1 << 30, 1 << 29


def unit(vectors: Floats) -> Floats:
    return vectors / np.sqrt((vectors * vectors).sum(1, keepdims=True)).clip(1e-9)


def new_index(capacity: int) -> Index:
    return np.zeros(2 ** (2 * capacity - 1).bit_length(), np.int64), int.from_bytes(os.urandom(8))


@dataclass(frozen=True)
class Lexicon:
    """Row i belongs to `vocabulary[i]`. The rows after those are random, for unknown words."""

    vocabulary: list[str]  # folded words, and optionally WordPiece's "##" pieces
    codes: NDArray[np.int8]  # (rows, dimension); a vector is its codes times its scale
    scales: Floats  # (rows,)
    idf: Floats  # (rows,), from 0 to 1
    aliases: Mapping[str, str]  # Traditional characters to Simplified ones
    weights: Floats  # (rows,); a word's share in the meaning of a text. In format 1, its IDF

    def __post_init__(self) -> None:
        shapes = {array.shape for array in (self.scales, self.idf, self.weights)}
        if {*shapes, self.codes.shape[:-1]} != {(len(self.vocabulary) + _HASH_ROWS,)}:
            raise ValueError("the arrays do not have one row per word")

    @classmethod
    def from_vectors(
        cls,
        vocabulary: Sequence[str],
        vectors: Floats,
        idf: Floats,
        aliases: Mapping[str, str] | None = None,
        weights: Floats | None = None,
    ) -> "Lexicon":
        """An unknown word has an IDF and a weight of 1."""
        random = np.random.default_rng(0).standard_normal((_HASH_ROWS, vectors.shape[1]))
        random *= np.linalg.norm(vectors, axis=1).mean() / np.linalg.norm(random, axis=1)[:, None]
        rows = np.concatenate([vectors, random])
        scales = np.abs(rows).max(axis=1).clip(1e-12) / 127
        return cls(
            list(vocabulary),
            np.rint(rows / scales[:, None]).astype(np.int8),
            scales.astype(np.float32),
            np.concatenate([idf, np.ones(_HASH_ROWS)]).astype(np.float32),
            dict(aliases or {}),
            np.append(idf if weights is None else weights, np.ones(_HASH_ROWS)).astype(np.float32),
        )

    @property
    def dimension(self) -> int:
        return self.codes.shape[1]

    @cached_property
    def rows(self) -> dict[str, int]:
        return dict(zip(self.vocabulary, itertools.count()))

    @cached_property
    def index(self) -> Index | None:
        """`rows` for the kernel, if it can read this lexicon."""
        size = len(self.vocabulary)
        if not HAS_KERNEL or self.dimension % _kernel.BLOCK or size >= _MOST_INDEXED_ROWS:
            return None
        index = new_index(size)
        _kernel.remember(*index, tuple(self.vocabulary), 0, np.empty(0, np.int64))
        return index

    @property
    def columns(self) -> tuple[NDArray[np.int8], Floats, Floats, Floats]:
        return self.codes, self.scales, self.weights, self.idf

    @property
    def for_kernel(self) -> tuple[Any, ...]:
        return len(self.vocabulary), *self.columns, *(self.index or ())

    def knows(self, word: str) -> bool:
        """`rows` takes many calls' time to build, and the kernel's index needs none."""
        return _kernel.is_listed(*self.index, word) if self.index else word in self.rows

    def with_plain_marks(self, texts: Sequence[str]) -> Sequence[str]:
        """Keep offsets, and replace each mark that would otherwise end a word with an accent."""
        return texts

    def terms(self, words: Sequence[str]) -> Ints:
        return ids_of(self.stems(words, self.canonical_forms(words)))

    def stems(self, words: Sequence[str], canonical: list[str]) -> list[str]:
        return stems_of(canonical, "en")

    def describe(self, words: Sequence[str]) -> tuple[Floats, Ints, Floats, Floats]:
        """Return vectors (words, dimension), and terms, IDF and weights (words,)."""
        canonical = self.canonical_forms(words)
        vectors, idf, weights = self.spelt(canonical)
        return vectors, ids_of(self.stems(words, canonical)), idf, weights

    def spelt(self, canonical: list[str]) -> tuple[Floats, Floats, Floats]:
        """Return vectors, IDF and weights. A word that is not listed is the sum of its pieces."""
        unknown_row, count = len(self.vocabulary), len(canonical)
        if self.index:
            vectors = np.empty((count, self.dimension), np.float32)
            idf, weights = np.empty((2, count), np.float32)
            known = self.dimension, self.for_kernel
            _kernel.spell_words(*known, tuple(canonical), vectors, idf, weights)
            return vectors, idf, weights
        rows = np.array([self.rows.get(word, unknown_row) for word in canonical], np.int64)
        vectors = self.codes[rows] * self.scales[rows, None]
        unknown = np.flatnonzero(rows == unknown_row)
        if len(unknown):
            vectors[unknown] = self._composed([self._spelling(canonical[at]) for at in unknown])
        return vectors, self.idf[rows], self.weights[rows]

    def whole_id(self, whole: str) -> int:
        row = self.rows.get(whole)
        number = UNLISTED | zlib.crc32(whole.encode()) % UNLISTED if row is None else row + 1
        return number | CODE * whole.isascii()

    def in_wholes(
        self, wholes: Ints, vectors: Floats, weights: Floats, idf: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """Return words' meanings, weights and IDF, given the ids of their wholes.

        A listed whole adds its weighted vector to its part's, and their IDFs are averaged.
        """
        rows = wholes % CODE - 1
        listed = np.flatnonzero((rows >= 0) & (rows < len(self.vocabulary)))
        if not len(listed):
            return vectors, weights, idf
        vectors, weights, idf, rows = vectors.copy(), weights.copy(), idf.copy(), rows[listed]
        sums = vectors[listed] * weights[listed, None]
        sums += self.codes[rows] * (self.scales[rows] * self.weights[rows])[:, None]
        weights[listed] = np.sqrt(np.einsum("ij,ij->i", sums, sums)).clip(1e-9)
        vectors[listed] = sums / weights[listed, None]
        idf[listed] = (idf[listed] + self.idf[rows]) / 2
        return vectors, weights, idf

    def canonical_forms(self, words: Sequence[str]) -> list[str]:
        return [
            word.lower() if word.isascii() else self.aliases.get(folded := fold(word), folded)
            for word in words
        ]

    def _composed(self, spellings: list[Spelling]) -> Floats:
        """Sum each word's pieces, longer ones weighing more, at the length of the first."""
        rows, weights = np.array([piece for pieces in spellings for piece in pieces]).T
        starts = np.cumsum([0, *map(len, spellings[:-1])])
        pieces = self.codes[rows] * self.scales[rows, None]
        sums = np.add.reduceat(pieces * weights[:, None].astype(np.float32), starts)
        lengths = np.linalg.norm(pieces[starts], axis=1) / np.linalg.norm(sums, axis=1).clip(1e-9)
        return sums * lengths[:, None]

    def _spelling(self, word: str) -> Spelling:
        """Take WordPiece's pieces, longest first."""
        if not 0 < len(word) <= _LONGEST_SPELLED_WORD:
            return self._hashed_spelling(word)
        pieces, rest, prefix = [], word, ""
        while rest:
            for size in range(len(rest), 0, -1):
                if (row := self.rows.get(prefix + rest[:size])) is not None:
                    pieces.append((row, size))
                    rest, prefix = rest[size:], CONTINUATION
                    break
            else:
                return self._hashed_spelling(word)
        return pieces

    def _hashed_spelling(self, word: str) -> Spelling:
        digest = zlib.crc32(word.encode())
        return [(len(self.vocabulary) + part % _HASH_ROWS, 1) for part in (digest, digest >> 16)]
