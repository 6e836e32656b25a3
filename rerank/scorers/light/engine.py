"""What runs a light network: the job it is given, and the interface of each way to run it."""

from collections.abc import Sequence
from typing import NamedTuple

from rerank.scorers.light.lexicon import HAS_KERNEL, Floats, Ints
from rerank.scorers.light.table import Arrays, WordTable
from rerank.scorers.light.tokeniser import Tokeniser

if HAS_KERNEL:
    from rerank.scorers.light.kernel_table import KernelTable


class Job(NamedTuple):
    """One query and its texts, as rows of a `WordTable`. Each text is a slice of `words`."""

    query: Ints
    words: Ints
    starts: Ints
    lengths: Ints

    def texts(self) -> list[Ints]:
        spans = zip(self.starts.tolist(), self.lengths.tolist(), strict=True)
        return [self.words[start : start + length] for start, length in spans]


class Engine:
    name: str

    def new_table(self, tokeniser: Tokeniser) -> WordTable:
        return KernelTable(tokeniser) if tokeniser.lexicon.index else WordTable(tokeniser)

    def run(self, table: WordTable, jobs: Sequence[Job], deadline: float | None) -> list[Floats]:
        """Return each job's outputs, (texts, classes)."""
        raise NotImplementedError

    def align(self, arrays: Arrays) -> Floats | None:
        """Return the network's alignment (G, K, m, n), if it has one."""
        raise NotImplementedError
