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


def _new_index(capacity: int) -> tuple[Ints, int]:
    """Return the slots and the seed of a hash table from words to rows."""
    return np.zeros(2 ** (2 * capacity - 1).bit_length(), np.int64), int.from_bytes(os.urandom(8))


class KernelLexicon:
    """A folder's words as the kernel reads them. All of an engine's tables share one."""

    def __init__(self, folder: ModelFolder) -> None:
        self.version, self.tokeniser = folder.info.format_version, folder.tokeniser
        lexicon, words = folder.lexicon, folder.lexicon.vocabulary
        self.arguments = len(words), lexicon.codes, lexicon.scales, lexicon.weights, lexicon.idf
        self.vocabulary = _new_index(len(words))
        _kernel.remember(*self.vocabulary, tuple(words), 0, np.empty(0, np.int64))
        self.simplified = np.arange(COMMON_HAN.start, COMMON_HAN.stop, dtype=np.int32)
        for old, new in simplified_forms(lexicon).items():
            self.simplified[old - COMMON_HAN.start] = new


class KernelTable(WordTable):
    def __init__(self, known: KernelLexicon) -> None:
        super().__init__(known.tokeniser)
        self.known, self._index = known, _new_index(_INDEXED_WORDS)

    def read(self, texts: Sequence[str]) -> tuple[Ints, Ints]:
        words, ends = np.empty(sum(map(len, texts)), np.int64), np.empty(len(texts), np.int64)
        unseen: list[str] = []
        known = self.known
        indexes = *self._index, *known.vocabulary, known.simplified
        _kernel.find_rows(known.version, *indexes, tuple(texts), words, ends, unseen)
        words = words[: ends[-1] if texts else 0]
        if unseen:
            # Another thread may just have added one of them. Two rows for a word do no harm.
            with self._lock:
                self.characters += sum(map(len, unseen))
                _kernel.remember(*self._index, tuple(unseen), self._append(unseen), words)
        return words, ends

    def _fill(self, rows: slice, words: list[str]) -> None:
        self._spell(rows, words, self._vectors[rows])

    def _spell(self, rows: slice, words: list[str], vectors: Floats) -> None:
        known, folded = self.known, self._lexicon.canonical_forms(words)
        self.terms[rows] = stem_ids(folded)
        lexicon = self._lexicon.dimension, *known.arguments, *known.vocabulary
        _kernel.spell_words(*lexicon, tuple(folded), vectors, self.idf[rows], self.weights[rows])
