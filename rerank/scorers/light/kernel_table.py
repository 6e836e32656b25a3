"""A `WordTable` whose words are found and spelled by the C kernel, for any engine."""

import os

import numpy as np

from rerank.scorers.light import _kernel
from rerank.scorers.light.folder import ModelFolder
from rerank.scorers.light.lexicon import Ints, Lexicon
from rerank.scorers.light.table import ROW_BITS, WordTable
from rerank.scorers.light.wholes import COMMON_HAN, simplified_forms
from rerank.text.stems import stem_ids

_MOST_ROWS = 2**20 - 1  # that a slot can name
_INDEXED_WORDS = 65_536  # any further ones are still found, through the table's own dict


def can_read(lexicon: Lexicon) -> bool:
    return lexicon.dimension % _kernel.BLOCK == 0 and len(lexicon.vocabulary) < _MOST_ROWS


class WordIndex:
    """A hash table from words to rows, for the kernel."""

    def __init__(self, capacity: int) -> None:
        self.slots: Ints = np.zeros(2 ** (2 * capacity - 1).bit_length(), np.int64)
        self.seed = int.from_bytes(os.urandom(8))

    def add(self, words: list[str], rows: Ints) -> None:
        _kernel.remember(self.slots, self.seed, tuple(words), rows)


class KernelLexicon:
    """A folder's words as the kernel reads them. All of an engine's tables share one."""

    def __init__(self, folder: ModelFolder) -> None:
        self.version, self.tokeniser = folder.info.format_version, folder.tokeniser
        lexicon, words = folder.lexicon, folder.lexicon.vocabulary
        self.arguments = len(words), lexicon.codes, lexicon.scales, lexicon.weights, lexicon.idf
        self.vocabulary = WordIndex(len(words))
        self.vocabulary.add(words, np.arange(len(words)))
        self.simplified = np.arange(COMMON_HAN.start, COMMON_HAN.stop, dtype=np.int32)
        for old, new in simplified_forms(lexicon).items():
            self.simplified[old - COMMON_HAN.start] = new


class KernelTable(WordTable):
    def __init__(self, known: KernelLexicon) -> None:
        super().__init__(known.tokeniser)
        self.known, self._index = known, WordIndex(_INDEXED_WORDS)

    def read(self, texts: list[str]) -> tuple[Ints, Ints]:
        lengths = np.empty(len(texts), np.int64)
        rows, wholes = np.empty((2, sum(map(len, texts))), np.int64)
        unseen: list[str] = []
        known, index, vocabulary = self.known, self._index, self.known.vocabulary
        indexes = index.slots, index.seed, vocabulary.slots, vocabulary.seed, known.simplified
        _kernel.find_rows(known.version, *indexes, tuple(texts), lengths, rows, wholes, unseen)
        rows = rows[: lengths.sum()]
        if unseen:
            rows[rows < 0] = found = self._added(unseen)
            if len(self) < _INDEXED_WORDS:
                index.add(unseen, found)
        if known.version > 1:
            rows |= wholes[: len(rows)] << ROW_BITS
        return rows, lengths

    def _fill(self, rows: slice, words: list[str]) -> None:
        lexicon, vocabulary = self._lexicon, self.known.vocabulary
        folded = lexicon.canonical_forms(words)
        self.terms[rows] = stem_ids(folded)
        spelling = vocabulary.slots, vocabulary.seed, tuple(folded)
        outputs = self.vectors[rows], self.idf[rows], self.weights[rows]
        _kernel.spell_words(lexicon.dimension, *self.known.arguments, *spelling, *outputs)
