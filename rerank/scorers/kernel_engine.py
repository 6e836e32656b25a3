"""The default network on its fused C kernel. Importing fails where no compiler built that."""

import itertools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from rerank.errors import ModelError
from rerank.scorers import _kernel
from rerank.scorers.base import check_deadline
from rerank.scorers.engine import Job
from rerank.scorers.folder import ModelFolder
from rerank.scorers.onnx_engine import OnnxEngine
from rerank.text.lexicon import Floats, Lexicon
from rerank.text.table import WordTable

# In the order of `unpack` in kernel/layout.h.
_LAYERS = (
    "word_hidden", "word_output", "text_features", "query_features", "importance", "prior_hidden",
    "prior_output", "head_hidden", "head_output", "query_context.filters", "text_context.filters",
    "intent", "attend_layer", "compare_query", "compare_text",
)  # fmt: skip
_WORDS_A_THREAD = 4000  # fewer do not repay starting one


def fits(folder: ModelFolder) -> bool:
    info, fused = folder.info, {"width": _kernel.WIDTH, "lexical": True, "attend": True}
    return (
        info.architecture == "lexical-decatt"
        and fused | info.network == fused
        and folder.lexicon.dimension % _kernel.BLOCK == 0
        and max(info.window, info.max_query_words) <= _kernel.MAX_LENGTH
    )


class _EncodedTable(WordTable):
    """Also keeps the word encoder's output, which depends on the word alone."""

    def __init__(self, lexicon: Lexicon, network: tuple[int, int, Floats]) -> None:
        super().__init__(lexicon)
        self.encoded: Floats = np.zeros((len(self.terms), _kernel.WIDTH), np.float32)
        self._network = network

    def _fill(self, rows: slice, words: list[str]) -> None:
        super()._fill(rows, words)
        _kernel.encode_words(*self._network, self.vectors[rows], self.idf[rows], self.encoded[rows])

    def _grow(self, capacity: int) -> None:
        super()._grow(capacity)
        self.encoded = self._grown(self.encoded, capacity)


class KernelEngine(OnnxEngine):
    """Alignments still come from the graph, which loads when the first is asked for."""

    def __init__(
        self, folder: ModelFolder, threads: int | None, lanes: int = _kernel.WIDEST_LANES
    ) -> None:
        super().__init__(folder, threads)
        try:
            self._network = lanes, self.lexicon.dimension, _packed(folder.weights())
            self.new_table().rows(["word"])
        except (KeyError, ValueError) as error:
            raise ModelError(
                f"The weights in {folder.path} do not fit its architecture ({error}). "
                "Copy the folder again from its source, or train it again."
            ) from error

    def new_table(self) -> WordTable:
        return _EncodedTable(self.lexicon, self._network)

    def _run_job(self, table: WordTable, job: Job, deadline: float | None) -> Floats:
        assert isinstance(table, _EncodedTable)
        check_deadline(deadline)
        size = len(table)  # first: another thread may be growing the arrays
        known = table.vectors[:size], table.encoded[:size], table.idf[:size], table.terms[:size]
        logits = np.empty((len(job.lengths), 1), np.float32)

        def score(first: int, end: int) -> None:
            lengths = job.lengths[first:end]
            start = job.lengths[:first].sum()
            words = job.words[start : start + lengths.sum()]
            _kernel.score(*self._network, *known, job.query, words, lengths, logits[first:end])

        threads = min(self._threads, len(job.words) // _WORDS_A_THREAD)
        if threads < 2:
            score(0, len(logits))
            return logits
        own, *others = itertools.pairwise(len(logits) * n // threads for n in range(threads + 1))
        with ThreadPoolExecutor(len(others)) as pool:
            running = [pool.submit(score, *part) for part in others]
            score(*own)
            for part in running:
                part.result()
        return logits


def _packed(weights: dict[str, Floats]) -> Floats:
    parts: Sequence[Floats] = [
        *(_layer(weights, name) for name in _LAYERS),
        weights["prior_weights"],
        weights["cosine_weight"],
    ]
    flat = np.concatenate([part.ravel() for part in parts])
    # Start on a cache line, or every vector load would straddle two.
    spare = np.empty(len(flat) + _kernel.BLOCK, np.float32)
    start = -spare.ctypes.data // spare.itemsize % _kernel.BLOCK
    spare[start : start + len(flat)] = flat
    return spare[start : start + len(flat)]


def _layer(weights: dict[str, Floats], name: str) -> Floats:
    matrix = weights[f"{name}.weight"]  # (outputs, inputs)
    bias = weights.get(f"{name}.bias", np.zeros(len(matrix), np.float32))
    return np.pad(np.vstack([matrix.T, bias]), [(0, 0), (0, -len(matrix) % _kernel.BLOCK)])
