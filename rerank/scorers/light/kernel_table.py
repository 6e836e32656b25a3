"""A `WordTable` whose words are found by the C kernel, for any engine."""

from collections.abc import Sequence

import numpy as np

from rerank.scorers.light import _kernel
from rerank.scorers.light.lexicon import Ints, new_index
from rerank.scorers.light.table import WordTable
from rerank.scorers.light.tokeniser import Tokeniser
from rerank.scorers.light.tokeniser_v2 import COMMON_HAN

_INDEXED_WORDS = 65_536  # any further one gets a new row in each call, until the table is replaced


class KernelTable(WordTable):
    def __init__(self, tokeniser: Tokeniser) -> None:
        super().__init__(tokeniser)
        assert tokeniser.lexicon.index
        self._index, self._vocabulary = new_index(_INDEXED_WORDS), tokeniser.lexicon.index
        self.simplified = np.arange(COMMON_HAN.start, COMMON_HAN.stop, dtype=np.int32)
        forms = tokeniser.simplified
        self.simplified[[old - COMMON_HAN.start for old in forms]] = list(forms.values())

    def read(self, texts: Sequence[str]) -> tuple[Ints, Ints]:
        words, ends = np.empty(sum(map(len, texts)), np.int64), np.empty(len(texts), np.int64)
        unseen: list[str] = []
        indexes = *self._index, *self._vocabulary, self.simplified
        plain = tuple(self._lexicon.with_plain_marks(texts))
        _kernel.find_rows(self.tokeniser.format_version, *indexes, plain, words, ends, unseen)
        words = words[: ends[-1] if texts else 0]
        if unseen:
            # Another thread may just have added one of them. Two rows for a word do no harm.
            with self._lock:
                self.characters += sum(map(len, unseen))
                _kernel.remember(*self._index, tuple(unseen), self._append(unseen), words)
        return words, ends
