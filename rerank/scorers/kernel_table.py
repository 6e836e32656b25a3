"""A `WordTable` whose words are found, spelled and encoded by the C kernel."""

import os

import numpy as np

from rerank.scorers import _kernel
from rerank.text.lexicon import Floats, Ints, Lexicon, stem_ids
from rerank.text.table import WordTable

MOST_ROWS = 2**20 - 1  # that a slot can name
_INDEXED_WORDS = 65_536  # any further ones are still found, through the table's own dict


class WordIndex:
    """A hash table from words to rows, for the kernel. Its functions hold the GIL."""

    def __init__(self, capacity: int) -> None:
        self.slots: Ints = np.zeros(2 ** (2 * capacity - 1).bit_length(), np.int64)
        self.seed = int.from_bytes(os.urandom(8))

    def add(self, words: list[str], rows: Ints) -> None:
        _kernel.remember(self.slots, self.seed, words, rows)


class KernelTable(WordTable):
    """Also keeps the word encoder's output, which depends on the word alone."""

    def __init__(
        self, lexicon: Lexicon, vocabulary: WordIndex, network: tuple[int, int, Floats]
    ) -> None:
        super().__init__(lexicon)
        self.encoded: Floats = np.zeros((len(self.terms), _kernel.WIDTH), np.float32)
        self._vocabulary, self._network = vocabulary, network
        self._index = WordIndex(_INDEXED_WORDS)

    def read(self, texts: list[str]) -> tuple[Ints, Ints]:
        lengths, room = np.empty(len(texts), np.int64), np.empty(sum(map(len, texts)), np.int64)
        unseen: list[str] = []
        _kernel.find_rows(self._index.slots, self._index.seed, texts, lengths, room, unseen)
        rows = room[: lengths.sum()]
        if unseen:
            rows[rows < 0] = found = self.rows(unseen)
            if len(self) < _INDEXED_WORDS:
                self._index.add(unseen, found)
        return rows, lengths

    def _fill(self, rows: slice, words: list[str]) -> None:
        lexicon, vectors = self._lexicon, self.vectors[rows]
        folded, found = lexicon.canonical_forms(words), np.empty(len(words), np.int64)
        vocabulary = self._vocabulary.slots, self._vocabulary.seed
        _kernel.spell_words(*vocabulary, folded, found, lexicon.codes, lexicon.scales, vectors)
        if strange := np.flatnonzero(found == _kernel.NOT_SPELLED).tolist():
            vectors[strange] = lexicon.hashed([folded[position] for position in strange])
        self.terms[rows] = stem_ids(folded)
        self.idf[rows] = lexicon.idf[np.where(found < 0, len(lexicon.vocabulary), found)]
        _kernel.encode_words(*self._network, vectors, self.idf[rows], self.encoded[rows])

    def _grow(self, capacity: int) -> None:
        super()._grow(capacity)
        self.encoded = self._grown(self.encoded, capacity)
