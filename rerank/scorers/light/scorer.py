"""A model folder as a scorer: words, windows, an engine, and calibrated logits."""

import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from rerank.errors import require
from rerank.scorers.base import BaseScorer, Request, Scores, check_deadline
from rerank.scorers.light.engine import HAS_KERNEL, Engine, Job
from rerank.scorers.light.folder import ModelFolder
from rerank.scorers.light.languages import foreign_script, in_another_language
from rerank.scorers.light.lexicon import Floats, Ints
from rerank.scorers.light.onnx_engine import OnnxEngine
from rerank.scorers.light.table import ROW_MASK, WordTable, padded
from rerank.scorers.light.windows import (
    FOCUS,
    MAX_WINDOWS,
    choose_windows,
    choose_windows_of_words,
    window_starts,
)

# With the engine's steps, these bound memory, however many hits a call has and however many calls there are.
_HUGE_TEXT = 20_000  # characters
_CACHED_WORDS = 50_000
_CACHED_CHARACTERS = 2_000_000
_SHORT_AND_LONG = 30, 150  # words


def open_engine(folder: ModelFolder, device: str, threads: int | None) -> Engine:
    """The CPU needs no torch; any other device runs the torch module."""
    if device != "cpu":
        require("torch", extra="torch", purpose=f"device={device!r}")
        from rerank.scorers.devices import resolve_device
        from rerank.scorers.light.torch_engine import TorchEngine

        resolved = resolve_device(device)
        if resolved.type != "cpu":
            return TorchEngine(folder, resolved)
    if HAS_KERNEL:
        from rerank.scorers.light.kernel_engine import KernelEngine, fits

        if fits(folder):
            return KernelEngine(folder, threads)
    engine = OnnxEngine(folder, threads)
    engine.session  # noqa: B018 (a graph that cannot load fails now, not in the first call)
    return engine


class Window(NamedTuple):
    start: int  # in words
    words: list[str]
    logit: float


@dataclass
class _Work:
    """Some of one request's texts, waiting for the engine."""

    query: list[str]
    scores: Scores
    tally: "_Tally"
    texts: list[str] = field(default_factory=list)
    owners: list[int] = field(default_factory=list)  # each one's position in the request


@dataclass
class _Tally:
    words: int = 0
    pieces: int = 0
    partly_read: int = 0


class LightScorer(BaseScorer):
    def __init__(self, folder: ModelFolder, engine: Engine) -> None:
        self.info = folder.info
        self.answer_threshold = folder.info.answer_threshold
        self.tokeniser = folder.tokeniser
        self._engine, self._focus = engine, FOCUS[folder.info.format_version]
        self._table, self._process = engine.new_table(), os.getpid()

    def score_many(
        self, requests: Sequence[Request], deadline: float | None = None
    ) -> list[Scores]:
        results = [Scores(np.full(len(request.texts), -np.inf)) for request in requests]
        tallies = [_Tally() for _ in requests]
        for step in self._steps(requests, results, tallies):
            check_deadline(deadline)
            table = self._current_table()
            jobs, owners = zip(*(self._job(work, table) for work in step), strict=True)
            outputs = self._engine.run(table, jobs, deadline)
            for work, own, output in zip(step, owners, outputs, strict=True):
                np.maximum.at(work.scores.logits, own, self._calibrated(output))
        # A model that was tuned names no languages, as it may have learnt any.
        english = "English" in self.info.training.get("languages", ())
        for request, scores, tally in zip(requests, results, tallies, strict=True):
            scores.foreign = english and in_another_language(*request, self.tokeniser.lexicon)
            scores.first_stage_weight = self.first_stage_weight(tally.words / (tally.pieces or 1))
            if tally.partly_read:
                scores.notices.append(
                    f"Long texts ({tally.partly_read}) were searched whole for the question's "
                    f"words, and the model read the best {MAX_WINDOWS} windows of "
                    f"{self.info.window} words in each."
                )
        return results

    def outputs(
        self, pairs: Iterable[tuple[list[str], list[list[str]]]], deadline: float | None = None
    ) -> list[Floats]:
        """Run the network on queries and their texts, given as words that fit its limits."""
        table = self._current_table()
        jobs = []
        for query, texts in pairs:
            words = table.rows(list(itertools.chain.from_iterable(texts)))
            lengths = np.fromiter(map(len, texts), np.int64, len(texts))
            jobs.append(Job(table.rows(query), words, np.cumsum(lengths) - lengths, lengths))
        return self._engine.run(table, jobs, deadline)

    def query_words(self, query: str) -> list[str]:
        return self.tokeniser.query_words(query)[: self.info.max_query_words]

    def first_stage_weight(self, mean_words: float) -> float:
        """BM25's term counts say more about a passage than about a sentence."""
        shares = self.info.short_text_share, 1
        return self.info.first_stage_weight * float(np.interp(mean_words, _SHORT_AND_LONG, shares))

    def cannot_read(self, query: str) -> str | None:
        words = self.query_words(query)
        if not words:
            return "the question has no words"
        if query.isascii() and "LATIN" in self.info.scripts:
            return None
        script = foreign_script(words, self.info.scripts)
        return script and f"it was not trained on the {script} script"

    def knows(self, word: str) -> bool:
        return word in self.tokeniser.lexicon.rows

    def best_window(self, query: str, text: str, *, focus: bool = True) -> Window:
        query_words, words = self.query_words(query), self.tokeniser.words(text)
        chosen = choose_windows_of_words(
            query_words, words, self.info.window, focus * self._focus, self.tokeniser.lexicon
        )
        windows = [words[span] for span in chosen]
        logits = self._calibrated(self.outputs([(query_words, windows)])[0])
        best = int(logits.argmax())
        return Window(chosen[best].start, windows[best], float(logits[best]))

    def excerpt(self, query: str, text: str) -> str:
        spans = self.tokeniser.spans(text)
        if len(spans) <= self.info.window:
            return text
        window = self.best_window(query, text, focus=False)
        return text[spans[window.start][0] : spans[window.start + len(window.words) - 1][1]]

    def align(self, query: list[str], text: list[str]) -> tuple[Floats | None, Floats]:
        """Return the network's alignment, and the words' similarity, each (m, n)."""
        table = self._current_table()
        arrays = table.arrays(padded([table.rows(query)]), padded([table.rows(text)])[None])
        alignment = self._engine.align(arrays)
        a, b = arrays.query[0], arrays.text[0, 0]
        unit = arrays.meanings / np.linalg.norm(arrays.meanings, axis=1, keepdims=True).clip(1e-9)
        similarity = np.maximum(unit[a] @ unit[b].T, arrays.terms[a, None] == arrays.terms[b])
        return None if alignment is None else alignment[0, 0], similarity

    def _calibrated(self, output: Floats) -> np.ndarray:
        return output[:, 0].astype(np.float64) * self.info.logit_scale + self.info.logit_shift

    def _current_table(self) -> WordTable:
        """Start afresh when the cache is full, or after a fork, which may have caught it locked."""
        table = self._table
        full = len(table) > _CACHED_WORDS or table.characters > _CACHED_CHARACTERS
        if full or self._process != os.getpid():
            table = self._table = self._engine.new_table()
            self._process = os.getpid()
        return table

    def _steps(
        self, requests: Sequence[Request], results: list[Scores], tallies: list[_Tally]
    ) -> Iterator[list[_Work]]:
        """Gather the requests' texts into steps of bounded size."""
        step: list[_Work] = []
        size = 0
        for request, scores, tally in zip(requests, results, tallies, strict=True):
            query = self.query_words(request.query)
            if len(self.tokeniser.query_words(request.query)) > len(query):
                scores.notices.append(
                    f"The model read only the question's first {len(query)} words."
                )
            work = None
            for owner, text in enumerate(request.texts):
                for piece in (
                    (text,) if len(text) < _HUGE_TEXT else self._pieces(query, text, tally)
                ):
                    if work is None:
                        step.append(work := _Work(query, scores, tally))
                    work.texts.append(piece)
                    work.owners.append(owner)
                    size += len(piece) + 1
                if size > self._engine.characters_per_step:
                    yield step
                    step, work, size = [], None, 0
        if step:
            yield step

    def _pieces(self, query: list[str], text: str, tally: _Tally) -> list[str]:
        """Keep only a huge text's best windows, so that its other words never enter the cache."""
        words, window = self.tokeniser.words(text), self.info.window
        tally.partly_read += len(window_starts(len(words), window)) > MAX_WINDOWS
        chosen = choose_windows_of_words(query, words, window, self._focus, self.tokeniser.lexicon)
        return [self.tokeniser.joined(words[span]) for span in chosen]

    def _job(self, work: _Work, table: WordTable) -> tuple[Job, Ints]:
        """Return the windows to score, and the position in the request of each one's text."""
        query, window = table.rows(work.query), self.info.window
        asked = query & ROW_MASK
        words, lengths = table.read(work.texts)
        starts, owners = np.cumsum(lengths) - lengths, np.array(work.owners)
        further: list[tuple[int, int, int]] = []  # (text, start, length) of all but first windows
        for text in np.flatnonzero(lengths > window).tolist():
            start, length = int(starts[text]), int(lengths[text])
            work.tally.partly_read += len(window_starts(length, window)) > MAX_WINDOWS
            terms = table.terms[words[start : start + length] & ROW_MASK]
            first, *rest = choose_windows(
                table.terms[asked], table.idf[asked], terms, window, self._focus
            )
            starts[text] += first.start
            further += [(text, start + span.start, span.stop - span.start) for span in rest]
        lengths = np.minimum(lengths, window)
        work.tally.words += int(lengths.sum())
        work.tally.pieces += len(lengths)
        if further:
            texts, more_starts, more_lengths = np.array(further).T
            starts, lengths = np.append(starts, more_starts), np.append(lengths, more_lengths)
            owners = np.append(owners, owners[texts])
        return Job(query, words, starts, lengths), owners
