"""The default network on its fused C kernel. Importing fails where no compiler built that."""

import itertools
from collections.abc import Sequence

import numpy as np

from rerank.scorers.base import check_deadline
from rerank.scorers.light import _kernel
from rerank.scorers.light.engine import Job, in_threads
from rerank.scorers.light.folder import ModelFolder
from rerank.scorers.light.kernel_table import MOST_ROWS, KernelModel, KernelTable
from rerank.scorers.light.lexicon import Floats
from rerank.scorers.light.onnx_engine import OnnxEngine
from rerank.scorers.light.table import WordTable

# In the order of `unpack` in kernel/layout.h.
_LAYERS = (
    "word_hidden", "word_output", "text_features", "query_features", "importance", "prior_hidden",
    "prior_output", "head_hidden", "head_output", "query_context.filters", "text_context.filters",
    "intent", "attend_layer", "compare_query", "compare_text", "query_reader.place",
    "query_reader.surroundings",
)  # fmt: skip
# A network of format 1 is one of format 2 that gives these last inputs no weight.
_FEATURES_SINCE_FORMAT_1 = {
    "text_features.weight": 2, "query_features.weight": 3, "prior_hidden.weight": 3,
    "head_hidden.weight": 1, "query_reader.place.weight": 1, "prior_weights": 1,
}  # fmt: skip
_WEIGHTS_SINCE_FORMAT_1 = {  # with values that leave them no effect
    "null_score": [-2e3], "salience.weight": [0] * _kernel.WIDTH, "salience.bias": [0],
}  # fmt: skip
_WORDS_PER_THREAD = 4000  # fewer do not repay starting one


def fits(folder: ModelFolder) -> bool:
    info, fused = folder.info, {"width": _kernel.WIDTH, "lexical": True, "attend": True}
    return (
        info.architecture in ("lexical-decatt", "lexical-decatt-2")
        and fused | info.network == fused
        and folder.lexicon.dimension % _kernel.BLOCK == 0
        and len(folder.lexicon.vocabulary) < MOST_ROWS
        and max(info.window, info.max_query_words) <= _kernel.MAX_LENGTH
    )


class KernelEngine(OnnxEngine):
    """Alignments still come from the graph, which loads when the first is asked for."""

    def __init__(
        self, folder: ModelFolder, threads: int | None, lanes: int = _kernel.WIDEST_LANES
    ) -> None:
        super().__init__(folder, threads)
        try:
            self._model = KernelModel(folder, _packed(folder), lanes)
            self.new_table().rows(["word"])
        except (KeyError, ValueError) as error:
            raise folder.misfit(error) from error

    def new_table(self) -> WordTable:
        return KernelTable(self._model)

    def _run_job(self, table: WordTable, job: Job, deadline: float | None) -> Floats:
        assert isinstance(table, KernelTable)
        check_deadline(deadline)
        size = len(table)  # first: another thread may be growing the arrays
        vectors = table.vectors[:size], table.encoded[:size]
        known = (*vectors, table.idf[:size], table.weights[:size], table.terms[:size])
        logits = np.empty((len(job.lengths), 1), np.float32)

        def score(texts: slice) -> None:
            part = job.starts[texts], job.lengths[texts], logits[texts]
            arguments = (*self._model.arguments, *known, job.query, job.words, *part)
            _kernel.score(*arguments)

        threads = max(1, min(self._threads, len(job.words) // _WORDS_PER_THREAD))
        edges = (len(logits) * share // threads for share in range(threads + 1))
        in_threads(score, list(itertools.starmap(slice, itertools.pairwise(edges))), threads)
        return logits


def _packed(folder: ModelFolder) -> Floats:
    weights = folder.weights()
    version = 1 if folder.info.architecture == "lexical-decatt" else 2
    if version == 1:
        weights |= {name: np.array(own) for name, own in _WEIGHTS_SINCE_FORMAT_1.items()}
        for name, count in _FEATURES_SINCE_FORMAT_1.items():
            weights[name] = np.pad(
                weights[name], [(0, 0)] * (weights[name].ndim - 1) + [(0, count)]
            )
    parts: Sequence[Floats] = [
        *(_layer(weights, name) for name in _LAYERS),
        *(weights[name] for name in ("prior_weights", "cosine_weight", *_WEIGHTS_SINCE_FORMAT_1)),
        np.array(version),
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
