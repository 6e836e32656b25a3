"""A model folder as a scorer: words, windows, an engine, and calibrated logits."""

import bisect
import copy
import itertools
import operator
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rerank.errors import require
from rerank.scorers.base import BaseScorer, Request, Scores, check_deadline
from rerank.scorers.light.engine import Engine, Job
from rerank.scorers.light.folder import ModelFolder
from rerank.scorers.light.lexicon import HAS_KERNEL, Floats, Ints, unit
from rerank.scorers.light.onnx_engine import OnnxEngine
from rerank.scorers.light.packs import lexicon_for
from rerank.scorers.light.table import ROW_BITS, ROW_MASK, WordTable, padded
from rerank.scorers.light.tokeniser import parts_of, without_question_marks
from rerank.scorers.light.windows import FOCUS, MAX_WINDOWS, choose_windows, window_starts
from rerank.text.language import script_of_language

# These bound memory, whatever the size and the number of calls.
_CHARACTERS_PER_STEP = 160_000
_HUGE_TEXT = 20_000  # characters
_CACHED_WORDS = 50_000
_CACHED_CHARACTERS = 2_000_000
_CODES = {"English": "en", "Chinese": "zh"}  # of the names that distilled models record


def open_engine(folder: ModelFolder, device: str, threads: int | None) -> Engine:
    """The CPU needs no torch; any other device runs the torch module."""
    # For the shipped networks, launching a GPU's kernels takes longer than scoring on a CPU.
    small = folder.info.architecture.startswith("lexical")
    if device != "cpu" and not (device == "auto" and small):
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
    text_length: int  # in words


@dataclass
class _Tally:
    """What is known so far of one request."""

    query: str
    logits: NDArray[np.float64]
    query_words: int = 0
    words: int = 0
    windows: int = 0
    partly_read: int = 0
    huge: list[int] = field(default_factory=list)  # the positions of such texts


class _Work(NamedTuple):
    """Some of one request's texts, waiting for the engine."""

    tally: _Tally
    texts: Sequence[str]
    first: int  # position in the request


class LightScorer(BaseScorer):
    def __init__(self, folder: ModelFolder, engine: Engine) -> None:
        self.info = folder.info
        self.answer_threshold = folder.info.answer_threshold
        self.tokeniser = folder.tokeniser
        self._engine, self._focus = engine, FOCUS[folder.info.format_version]
        self._table, self._process = engine.new_table(self.tokeniser), os.getpid()
        self._plain, self._views = self, {"en": self, "zh": self}  # which all its views share

    def score_many(
        self, requests: Sequence[Request], deadline: float | None = None
    ) -> list[Scores]:
        tallies = [_Tally(query, np.full(len(texts), -np.inf)) for query, texts in requests]
        for step in self._steps(requests, tallies):
            check_deadline(deadline)
            table = self._current_table()
            jobs, owners = zip(*(self._job(work, table) for work in step), strict=True)
            outputs = self._engine.run(table, jobs, deadline)
            for work, own, output in zip(step, owners, outputs, strict=True):
                logits = work.tally.logits[work.first : work.first + len(work.texts)]
                if own is None:
                    logits[:] = self._calibrated(output)
                else:
                    np.maximum.at(logits, own, self._calibrated(output))
        for request, tally in zip(requests, tallies, strict=True):
            for at in tally.huge:
                check_deadline(deadline)
                window = self.best_window(request.query, request.texts[at])
                tally.logits[at] = window.logit
                tally.words += len(window.words)
                tally.partly_read += self._is_partly_read(window.text_length)
        return list(map(self._scores, requests, tallies))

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

    def meanings(self, texts: Sequence[str]) -> Floats:
        """Return each text's weighted sum of word vectors, at unit length: a rough encoder's."""
        table = self._current_table()
        words, ends = table.read(list(map(without_question_marks, texts)))
        rows = words & ROW_MASK
        columns = table.vectors(rows), table.weights[rows], table.idf[rows]
        vectors, weights, _ = self.tokeniser.lexicon.in_wholes(words >> ROW_BITS, *columns)
        spans = itertools.pairwise([0, *ends.tolist()])
        return unit(np.array([weights[start:end] @ vectors[start:end] for start, end in spans]))

    def query_words(self, query: str) -> list[str]:
        return self.tokeniser.query_words(query)[: self.info.max_query_words]

    def reads(self, language: str) -> bool:
        """A model that names no languages may have learnt any that its scripts can write."""
        if self.in_language(language) is not self._plain:
            return True
        if learnt := self.info.training.get("languages"):
            return language in [_CODES.get(name, name) for name in learnt]
        return script_of_language(language) in self.info.scripts

    def in_language(self, language: str) -> "LightScorer":
        """Its pack is opened on first use. Without one, this is the model as it was trained."""
        if language not in self._views:
            view, base = self._plain, self._plain.tokeniser.lexicon
            if (lexicon := lexicon_for(language, base)) is not base:
                view = copy.copy(view)
                view.tokeniser = type(view.tokeniser)(lexicon)
                view._table = view._engine.new_table(view.tokeniser)
            self._views.setdefault(language, view)
        return self._views[language]

    def cannot_read(self, query: str) -> str | None:
        has_words = any(map(str.isalnum, query)) or self.query_words(query)
        return None if has_words else "the question has no words"

    def knows(self, word: str) -> bool:
        return self.tokeniser.lexicon.knows(word)

    def best_window(self, query: str, text: str, *, focus: bool = True) -> Window:
        """Only the windows that are read get vectors, so the text may be huge."""
        query_words, words = self.query_words(query), self.tokeniser.words(text)
        lexicon, distinct = self.tokeniser.lexicon, list(dict.fromkeys(words))
        term_of = dict(zip(distinct, lexicon.terms(parts_of(distinct)).tolist(), strict=True))
        terms = np.fromiter(map(term_of.__getitem__, words), np.int64, len(words))
        _, asked, idf, _ = lexicon.describe(parts_of(query_words))
        chosen = choose_windows(asked, idf, terms, self.info.window, focus * self._focus)
        windows = [words[span] for span in chosen]
        logits = self._calibrated(self.outputs([(query_words, windows)])[0])
        best = int(logits.argmax())
        return Window(chosen[best].start, windows[best], float(logits[best]), len(words))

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
        meanings = unit(arrays.meanings)
        similarity = np.maximum(
            meanings[a] @ meanings[b].T, arrays.terms[a, None] == arrays.terms[b]
        )
        return None if alignment is None else alignment[0, 0], similarity

    def _calibrated(self, output: Floats) -> np.ndarray:
        return output[:, 0].astype(np.float64) * self.info.logit_scale + self.info.logit_shift

    def _current_table(self) -> WordTable:
        """Start afresh when the cache is full, or after a fork, which may catch it half written."""
        table = self._table
        full = len(table) > _CACHED_WORDS or table.characters > _CACHED_CHARACTERS
        if full or self._process != os.getpid():
            table = self._table = self._engine.new_table(self.tokeniser)
            self._process = os.getpid()
        return table

    def _scores(self, request: Request, tally: _Tally) -> Scores:
        info, notices = self.info, []
        if tally.query_words > info.max_query_words:
            notices.append(
                f"The model read only the question's first {info.max_query_words} words."
            )
        if tally.partly_read:
            notices.append(
                f"Long texts ({tally.partly_read}) were searched whole for the question's "
                f"words, and the model read the best {MAX_WINDOWS} windows of "
                f"{info.window} words in each."
            )
        mean_words = tally.words / (tally.windows or 1)
        return Scores(tally.logits, notices, info.first_stage_weight, mean_words)

    def _steps(self, requests: Sequence[Request], tallies: list[_Tally]) -> Iterator[list[_Work]]:
        """Gather the requests' texts into steps of bounded size. Huge ones are read apart."""
        step: list[_Work] = []
        room = _CHARACTERS_PER_STEP
        for (query, texts), tally in zip(requests, tallies, strict=True):
            if max(map(len, texts), default=0) >= _HUGE_TEXT:
                tally.huge = [at for at, text in enumerate(texts) if len(text) >= _HUGE_TEXT]
                texts = [text if len(text) < _HUGE_TEXT else "" for text in texts]
            ends = list(itertools.accumulate([len(text) + 1 for text in texts], initial=0))
            start = 0
            while start < len(texts):
                end = min(len(texts), bisect.bisect(ends, ends[start] + room))
                step.append(_Work(tally, texts[start:end], start))
                room -= ends[end] - ends[start] + len(query)
                start = end
                if room < 0:
                    yield step
                    step, room = [], _CHARACTERS_PER_STEP
        if step:
            yield step

    def _job(self, work: _Work, table: WordTable) -> tuple[Job, Ints | None]:
        """Return the windows to score and, unless each text is one, the text of each.

        After a pause, a call to numpy costs more than a loop over a hundred numbers.
        """
        tally, window = work.tally, self.info.window
        words, ends = table.read([without_question_marks(tally.query), *work.texts])
        tally.query_words, *later = edges = ends.tolist()
        query = words[: min(tally.query_words, self.info.max_query_words)]
        lengths = list(map(operator.sub, later, edges))
        tally.windows += len(lengths)
        if max(lengths) <= window:
            tally.words += sum(lengths)
            return Job(query, words, ends[:-1], np.array(lengths, np.int64)), None
        asked, spans = (table.terms[query & ROW_MASK], table.idf[query & ROW_MASK]), []
        for owner, (start, length) in enumerate(zip(edges, lengths, strict=False)):
            tally.words += min(length, window)
            if length <= window:
                spans.append((start, length, owner))
                continue
            tally.partly_read += self._is_partly_read(length)
            terms = table.terms[words[start : start + length] & ROW_MASK]
            chosen = choose_windows(*asked, terms, window, self._focus)
            spans += [(start + own.start, own.stop - own.start, owner) for own in chosen]
        starts, sizes, owners = np.array(spans, np.int64).T.copy()
        return Job(query, words, starts, sizes), owners

    def _is_partly_read(self, length: int) -> bool:
        return len(window_starts(length, self.info.window)) > MAX_WINDOWS
