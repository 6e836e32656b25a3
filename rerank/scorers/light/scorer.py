"""A model folder as a scorer: words, windows, an engine, and calibrated logits."""

import bisect
import copy
import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rerank.errors import require
from rerank.scorers.base import BaseScorer, Request, Scores, check_deadline
from rerank.scorers.light.engine import Engine, Listed, Scored
from rerank.scorers.light.folder import ModelFolder
from rerank.scorers.light.lexicon import HAS_KERNEL, Floats, unit
from rerank.scorers.light.onnx_engine import OnnxEngine
from rerank.scorers.light.packs import lexicon_for
from rerank.scorers.light.table import ROW_BITS, ROW_MASK, WordTable, padded
from rerank.scorers.light.tokeniser import parts_of, without_question_marks
from rerank.scorers.light.windows import MAX_WINDOWS, choose_windows, is_partly_read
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


class LightScorer(BaseScorer):
    def __init__(self, folder: ModelFolder, engine: Engine) -> None:
        self.info = folder.info
        self.answer_threshold = folder.info.answer_threshold
        self.tokeniser = folder.tokeniser
        self._engine = engine
        self._learnt = {_CODES.get(own, own) for own in self.info.training.get("languages") or ()}
        self._table, self._process = engine.new_table(self.tokeniser), os.getpid()
        self._plain, self._views = self, {"en": self, "zh": self}  # which all its views share

    def score_many(
        self, requests: Sequence[Request], deadline: float | None = None
    ) -> list[Scores]:
        if len(requests) == 1 and _is_one_step(requests[0].texts):
            return [self._scores(*self._engine.score(self._current_table(), requests, deadline))]
        parts: list[list[Scored]] = [[] for _ in requests]
        for step in _steps(requests):
            check_deadline(deadline)
            scored = self._engine.score(self._current_table(), list(step.values()), deadline)
            for number, part in zip(step, scored, strict=True):
                parts[number].append(part)
        joined = (self._joined(*own, deadline) for own in zip(requests, parts, strict=True))
        return list(map(self._scores, joined))

    def is_brief(self, texts: Sequence[str]) -> bool:
        return self._engine.is_fast and _is_one_step(texts)

    def outputs(self, pairs: Iterable[Listed]) -> list[Floats]:
        """Run the network on queries and their texts, given as words that fit its limits."""
        return self._engine.outputs(self._current_table(), pairs)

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
        if language in self._learnt or self.in_language(language) is not self._plain:
            return True
        return not self._learnt and script_of_language(language) in self.info.scripts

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
        chosen = choose_windows(asked, idf, terms, self.info.window, focus * self._engine.focus)
        windows = [words[span] for span in chosen]
        logits = self._engine.calibrated(self.outputs([(query_words, windows)])[0])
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

    def _current_table(self) -> WordTable:
        """Start afresh when the cache is full, or after a fork, which may catch it half written."""
        table = self._table
        full = len(table) > _CACHED_WORDS or table.characters > _CACHED_CHARACTERS
        if full or self._process != os.getpid():
            table = self._table = self._engine.new_table(self.tokeniser)
            self._process = os.getpid()
        return table

    def _joined(self, request: Request, parts: list[Scored], deadline: float | None) -> Scored:
        """Put a request's steps together, and read its huge texts."""
        logits = [logit for part in parts for logit in part.logits]
        words, partly_read = sum(p.words for p in parts), sum(p.partly_read for p in parts)
        for at, text in enumerate(request.texts):
            if len(text) >= _HUGE_TEXT:
                check_deadline(deadline)
                window = self.best_window(request.query, text)
                logits[at], words = window.logit, words + len(window.words)
                partly_read += is_partly_read(window.text_length, self.info.window)
        return Scored(logits, parts[0].query_words if parts else 0, words, partly_read)

    def _scores(self, scored: Scored) -> Scores:
        info, notices = self.info, []
        if scored.query_words > info.max_query_words:
            notices.append(
                f"The model read only the question's first {info.max_query_words} words."
            )
        if scored.partly_read:
            notices.append(
                f"Long texts ({scored.partly_read}) were searched whole for the question's "
                f"words, and the model read the best {MAX_WINDOWS} windows of "
                f"{info.window} words in each."
            )
        mean_words = scored.words / (len(scored.logits) or 1)
        return Scores(scored.logits, notices, info.first_stage_weight, mean_words)


def _is_one_step(texts: Sequence[str]) -> bool:
    size = sum(map(len, texts)) + len(texts)
    return 0 < size <= _CHARACTERS_PER_STEP and (
        size < _HUGE_TEXT or max(map(len, texts)) < _HUGE_TEXT
    )


def _steps(requests: Sequence[Request]) -> Iterator[dict[int, Request]]:
    """Gather parts of requests, by number, into steps of bounded size. Huge texts are blank."""
    step: dict[int, Request] = {}
    room = _CHARACTERS_PER_STEP
    for number, (query, texts) in enumerate(requests):
        texts = [text if len(text) < _HUGE_TEXT else "" for text in texts]
        ends = list(itertools.accumulate([len(text) + 1 for text in texts], initial=0))
        start = 0
        while start < len(texts):
            end = min(len(texts), bisect.bisect(ends, ends[start] + room))
            step[number] = Request(query, texts[start:end])
            room -= ends[end] - ends[start] + len(query)
            start = end
            if room < 0:
                yield step
                step, room = {}, _CHARACTERS_PER_STEP
    if step:
        yield step
