"""What runs a light network: the job it is given, and the interface of each way to run it."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

from rerank.scorers.light.folder import ModelFolder
from rerank.scorers.light.lexicon import Floats, Ints
from rerank.scorers.light.table import Arrays, WordTable

Part = TypeVar("Part")
Result = TypeVar("Result")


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
    def __init__(self, folder: ModelFolder) -> None:
        self.tokeniser = folder.tokeniser

    def new_table(self) -> WordTable:
        return WordTable(self.tokeniser)

    def run(self, table: WordTable, jobs: Sequence[Job], deadline: float | None) -> list[Floats]:
        """Return each job's outputs, (texts, classes)."""
        raise NotImplementedError

    def align(self, arrays: Arrays) -> Floats | None:
        """Return the network's alignment (G, K, m, n), if it has one."""
        raise NotImplementedError


def in_threads(work: Callable[[Part], Result], parts: Sequence[Part], threads: int) -> list[Result]:
    """The threads end with the call, so an idle process has none and is safe to fork."""
    if threads < 2 or len(parts) < 2:
        return list(map(work, parts))
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, parts))
