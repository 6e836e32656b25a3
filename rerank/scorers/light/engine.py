"""What runs a light network: the job it is given, and the interface of each way to run it."""

from collections.abc import Sequence
from typing import NamedTuple

from rerank.scorers.light.folder import ModelFolder
from rerank.scorers.light.lexicon import Floats, Ints
from rerank.scorers.light.table import Arrays, WordTable

try:
    from rerank.scorers.light.kernel_table import KernelLexicon, KernelTable, can_read

    HAS_KERNEL = True
except ImportError:  # no compiler built it
    HAS_KERNEL = False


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

    def __init__(self, folder: ModelFolder) -> None:
        self.tokeniser = folder.tokeniser
        self._known = KernelLexicon(folder) if HAS_KERNEL and can_read(folder.lexicon) else None

    def new_table(self) -> WordTable:
        return KernelTable(self._known) if self._known else WordTable(self.tokeniser)

    def run(self, table: WordTable, jobs: Sequence[Job], deadline: float | None) -> list[Floats]:
        """Return each job's outputs, (texts, classes)."""
        raise NotImplementedError

    def align(self, arrays: Arrays) -> Floats | None:
        """Return the network's alignment (G, K, m, n), if it has one."""
        raise NotImplementedError
