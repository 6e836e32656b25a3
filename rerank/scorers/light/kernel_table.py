"""A `WordTable` whose words are found, spelled and encoded by the C kernel."""

import os

import numpy as np

from rerank.scorers.light import _kernel
from rerank.scorers.light.lexicon import Floats, Ints
from rerank.scorers.light.table import WordTable
from rerank.scorers.light.tokeniser import Tokeniser
from rerank.text.stems import stem_ids

MOST_ROWS = 2**20 - 1  # that a slot can name
_INDEXED_WORDS = 65_536  # any further ones are still found, through the table's own dict


class WordIndex:
    """A hash table from words to rows, for the kernel."""

    def __init__(self, capacity: int) -> None:
        self.slots: Ints = np.zeros(2 ** (2 * capacity - 1).bit_length(), np.int64)
        self.seed = int.from_bytes(os.urandom(8))

    def add(self, words: list[str], rows: Ints) -> None:
        _kernel.remember(self.slots, self.seed, tuple(words), rows)


class KernelTable(WordTable):
    """Also keeps the word encoder's output, which depends on the word alone."""

    def __init__(
        self, tokeniser: Tokeniser, vocabulary: WordIndex, network: tuple[int, int, Floats]
    ) -> None:
        super().__init__(tokeniser)
        self.encoded: Floats = np.zeros((len(self.terms), _kernel.WIDTH), np.float32)
        self._vocabulary, self._network = vocabulary, network
        self._index = WordIndex(_INDEXED_WORDS)

    def read(self, texts: list[str]) -> tuple[Ints, Ints]:
        lengths, room = np.empty(len(texts), np.int64), np.empty(sum(map(len, texts)), np.int64)
        unseen: list[str] = []
        index = self._index
        _kernel.find_rows(index.slots, index.seed, tuple(texts), lengths, room, unseen)
        rows = room[: lengths.sum()]
        if unseen:
            rows[rows < 0] = found = self._added(unseen)
            if len(self) < _INDEXED_WORDS:
                index.add(unseen, found)
        return rows, lengths

    def _fill(self, rows: slice, words: list[str]) -> None:
        lexicon, vocabulary = self._lexicon, self._vocabulary
        folded = lexicon.canonical_forms(words)
        self.terms[rows] = stem_ids(folded)
        known = len(lexicon.vocabulary), lexicon.codes, lexicon.scales, lexicon.idf
        outputs = self.vectors[rows], self.idf[rows], self.encoded[rows]
        spelling = vocabulary.slots, vocabulary.seed, tuple(folded)
        arguments = (*self._network, *spelling, *known, *outputs)
        _kernel.describe_words(*arguments)

    def _grow(self, capacity: int) -> None:
        super()._grow(capacity)
        self.encoded = self._grown(self.encoded, capacity)
