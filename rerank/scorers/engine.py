"""What runs a light network: the job it is given, and the interface of each way to run it."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from rerank.scorers.folder import ModelFolder
from rerank.text.lexicon import Floats, Ints
from rerank.text.table import Arrays, WordTable


class Job:
    """One query and its texts, as rows of a `WordTable`. The texts lie end to end in `words`."""

    def __init__(self, query: Ints, words: Ints, lengths: Ints) -> None:
        self.query, self.words, self.lengths = query, words, lengths

    @cached_property
    def starts(self) -> Ints:
        return np.cumsum(self.lengths) - self.lengths

    def texts(self) -> list[Ints]:
        return np.split(self.words, self.starts[1:])


class Engine:
    def __init__(self, folder: ModelFolder) -> None:
        self.lexicon = folder.lexicon

    def new_table(self) -> WordTable:
        return WordTable(self.lexicon)

    def run(self, table: WordTable, jobs: Sequence[Job], deadline: float | None) -> list[Floats]:
        """Return each job's outputs, (texts, classes)."""
        raise NotImplementedError

    def align(self, arrays: Arrays) -> Floats | None:
        """Return the network's alignment (G, K, m, n), if it has one."""
        raise NotImplementedError
