"""A `WordTable` whose words are found and spelled by the C kernel, for any engine."""

import os
from collections.abc import Sequence

import numpy as np

from rerank.scorers.light import _kernel
from rerank.scorers.light.folder import ModelFolder
from rerank.scorers.light.lexicon import Floats, Ints, Lexicon
from rerank.scorers.light.table import WordTable
from rerank.scorers.light.tokeniser_v2 import COMMON_HAN, simplified_forms
from rerank.text.stems import stem_ids

_MOST_ROWS = 2**20 - 1  # that a slot can name
_INDEXED_WORDS = 65_536  # any further one gets a new row in each call, until the table is replaced


def can_read(lexicon: Lexicon) -> bool:
    return lexicon.dimension % _kernel.BLOCK == 0 and len(lexicon.vocabulary) < _MOST_ROWS


class WordIndex:
    """A hash table from words to rows, for the kernel."""

    def __init__(self, capacity: int) -> None:
        self.slots: Ints = np.zeros(2 ** (2 * capacity - 1).bit_length(), np.int64)
        self.seed = int.from_bytes(os.urandom(8))

    def add(self, unseen: list[str], first_row: int, waiting: Ints) -> None:
        """Also give their rows to those of the `waiting` words that have none yet."""
        _kernel.remember(self.slots, self.seed, tuple(unseen), first_row, waiting)


class KernelLexicon:
    """A folder's words as the kernel reads them. All of an engine's tables share one."""

    def __init__(self, folder: ModelFolder) -> None:
        self.version, self.tokeniser = folder.info.format_version, folder.tokeniser
        lexicon, words = folder.lexicon, folder.lexicon.vocabulary
        self.arguments = len(words), lexicon.codes, lexicon.scales, lexicon.weights, lexicon.idf
        self.vocabulary = WordIndex(len(words))
        self.vocabulary.add(words, 0, np.empty(0, np.int64))
        self.simplified = np.arange(COMMON_HAN.start, COMMON_HAN.stop, dtype=np.int32)
        for old, new in simplified_forms(lexicon).items():
            self.simplified[old - COMMON_HAN.start] = new


class KernelTable(WordTable):
    def __init__(self, known: KernelLexicon) -> None:
        super().__init__(known.tokeniser)
        self.known, self._index = known, WordIndex(_INDEXED_WORDS)

    def read(self, texts: Sequence[str]) -> tuple[Ints, Ints]:
        words, ends = np.empty(sum(map(len, texts)), np.int64), np.empty(len(texts), np.int64)
        unseen: list[str] = []
        known, index, vocabulary = self.known, self._index, self.known.vocabulary
        indexes = index.slots, index.seed, vocabulary.slots, vocabulary.seed, known.simplified
        _kernel.find_rows(known.version, *indexes, tuple(texts), words, ends, unseen)
        words = words[: ends[-1] if texts else 0]
        if unseen:
            # Another thread may just have added one of them. Two rows for a word do no harm.
            with self._lock:
                self.characters += sum(map(len, unseen))
                index.add(unseen, self._append(unseen), words)
        return words, ends

    def _fill(self, rows: slice, words: list[str]) -> None:
        self._spell(rows, words, self._vectors[rows])

    def _spell(self, rows: slice, words: list[str], vectors: Floats) -> None:
        lexicon, vocabulary = self._lexicon, self.known.vocabulary
        folded = lexicon.canonical_forms(words)
        self.terms[rows] = stem_ids(folded)
        spelling = vocabulary.slots, vocabulary.seed, tuple(folded)
        outputs = vectors, self.idf[rows], self.weights[rows]
        _kernel.spell_words(lexicon.dimension, *self.known.arguments, *spelling, *outputs)
