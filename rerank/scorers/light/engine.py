"""What runs a light network: the jobs that texts make, and what each engine must do with them."""

import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from rerank.scorers.base import Request
from rerank.scorers.light.folder import ModelFolder
from rerank.scorers.light.lexicon import HAS_KERNEL, Floats, Ints
from rerank.scorers.light.table import ROW_MASK, Arrays, WordTable
from rerank.scorers.light.tokeniser import Tokeniser, without_question_marks
from rerank.scorers.light.windows import FOCUS, choose_windows, is_partly_read

if HAS_KERNEL:
    from rerank.scorers.light.kernel_table import KernelTable


Listed = tuple[list[str], list[list[str]]]  # a query and its texts, as words


class Job(NamedTuple):
    """One query and its texts, as rows of a `WordTable`."""

    query: Ints
    texts: list[Ints]


class Scored(NamedTuple):
    logits: list[float]  # of each text's best window
    query_words: int
    words: int  # in one window of each text
    partly_read: int  # texts


class Engine:
    name: str
    is_fast = False  # whether one step of a call is sure to end within milliseconds

    def __init__(self, folder: ModelFolder) -> None:
        self._info, self.focus = folder.info, FOCUS[folder.info.format_version]

    def new_table(self, tokeniser: Tokeniser) -> WordTable:
        return KernelTable(tokeniser) if tokeniser.lexicon.index else WordTable(tokeniser)

    def score(
        self, table: WordTable, requests: Sequence[Request], deadline: float | None
    ) -> list[Scored]:
        window, jobs, read = self._info.window, [], []
        for query, texts in requests:
            words, ends = table.read([without_question_marks(query), *texts])
            asked, *own = (words[a:b] for a, b in itertools.pairwise([0, *ends.tolist()]))
            job = Job(asked[: self._info.max_query_words], [])
            firsts = [self._add_windows(job, text, table) for text in own]
            jobs.append(job)
            read.append((len(asked), list(map(len, own)), firsts))
        return [
            Scored(
                np.maximum.reduceat(self.calibrated(outputs), firsts).tolist(),
                query_words,
                sum(min(length, window) for length in lengths),
                sum(is_partly_read(length, window) for length in lengths),
            )
            for outputs, (query_words, lengths, firsts) in zip(
                self.run(table, jobs, deadline), read, strict=True
            )
        ]

    def outputs(self, table: WordTable, pairs: Iterable[Listed]) -> list[Floats]:
        """The words must fit the network's limits."""
        jobs = [Job(table.rows(query), list(map(table.rows, texts))) for query, texts in pairs]
        return self.run(table, jobs, None)

    def calibrated(self, outputs: Floats) -> np.ndarray:
        return outputs[:, 0].astype(np.float64) * self._info.logit_scale + self._info.logit_shift

    def run(self, table: WordTable, jobs: Sequence[Job], deadline: float | None) -> list[Floats]:
        """Return each job's outputs, (texts, classes)."""
        raise NotImplementedError

    def align(self, arrays: Arrays) -> Floats | None:
        """Return the network's alignment (G, K, m, n), if it has one."""
        raise NotImplementedError

    def _add_windows(self, job: Job, text: Ints, table: WordTable) -> int:
        """Return the position of the first."""
        first, spans = len(job.texts), [slice(None)]
        if len(text) > self._info.window:
            query, terms = job.query & ROW_MASK, table.terms[text & ROW_MASK]
            asked = table.terms[query], table.idf[query]
            spans = choose_windows(*asked, terms, self._info.window, self.focus)
        job.texts.extend(text[span] for span in spans)
        return first
