"""A network's weights as the C kernel reads them, with linear layers that follow each other merged.

Matrices here are (inputs, outputs), and each list has the order of `unpack` in kernel/layout.h.
"""

import numpy as np
from numpy.typing import DTypeLike, NDArray

from rerank.scorers.light import _kernel
from rerank.scorers.light.lexicon import Floats

Matrix = NDArray[np.float64]
Weights = dict[str, Matrix]

_WIDTH = _kernel.WIDTH
_LINE_BYTES = 64
_LEAST_LEAD = 0.1
# A network of format 1 is one of format 2 that gives these last inputs no weight.
_FEATURES_SINCE_FORMAT_1 = {
    "text_features.weight": 2, "query_features.weight": 3, "prior_hidden.weight": 3,
    "head_hidden.weight": 1, "query_reader.place.weight": 1, "prior_weights": 1,
}  # fmt: skip
_WEIGHTS_SINCE_FORMAT_1 = {  # with values that leave them no effect
    "null_score": [-2e3], "salience.weight": [[0]] * _WIDTH, "salience.bias": [0],
}  # fmt: skip


def packed(stored: dict[str, Floats], architecture: int, version: int) -> Floats:
    weights = {name: array.T.astype(np.float64) for name, array in stored.items()}
    if version == 1:
        weights |= {name: np.array(own) for name, own in _WEIGHTS_SINCE_FORMAT_1.items()}
        for name, count in _FEATURES_SINCE_FORMAT_1.items():
            weights[name] = np.insert(weights[name], [len(weights[name])] * count, 0, axis=0)
    parts = _decatt(weights, version) if architecture == _kernel.DECATT else _abcnn(weights)
    flat = np.concatenate([np.pad(part.ravel(), (0, -part.size % _kernel.BLOCK)) for part in parts])
    on_a_line = aligned_zeros(len(flat), np.float32)
    on_a_line[:] = flat
    return on_a_line


def aligned_zeros(count: int, kind: DTypeLike) -> np.ndarray:
    """Start on a cache line, or vector loads would straddle two."""
    size = count * np.dtype(kind).itemsize
    spare = np.zeros(size + _LINE_BYTES, np.uint8)
    return spare[-spare.ctypes.data % _LINE_BYTES :][:size].view(kind)


def _decatt(weights: Weights, version: int) -> list[Matrix]:
    same, nothing = np.eye(_WIDTH), np.zeros((_WIDTH, _WIDTH))
    # Each comparison reads a word, what is aligned with it, and their product.
    query_own, query_aligned, query_both = np.split(weights["compare_query.weight"], 3)
    text_own, text_aligned, text_both = np.split(weights["compare_text.weight"], 3)
    told = np.hstack([same, text_aligned])
    intent = _times(_layer(weights, "intent"), np.hstack([told, nothing]))
    intent[-1, 2 * _WIDTH :] = weights["compare_query.bias"]
    return [
        *_shared(
            weights,
            np.hstack(np.split(weights["text_context.filters.weight"], 3)),
            weights["text_context.filters.bias"],
            query_words=np.hstack([told, query_own]),
            query_features=np.hstack([told * (version > 1), same]),
        ),
        _layer(weights, "query_context.filters"),
        intent,
        _layer(weights, "attend_layer"),
        weights["cosine_weight"],
        weights["null_score"],
        np.vstack([query_aligned, query_both]),
        text_own,
        text_both,
        weights["compare_text.bias"],
        _layer(weights, "salience"),
        np.array(_LEAST_LEAD * (version > 1)),
    ]


def _abcnn(weights: Weights) -> list[Matrix]:
    # Each of the three taps reads a word, then its attention channel.
    filters = np.split(weights["convolution.filters.weight"], 6)
    taps, bias = np.hstack(filters[::2]), weights["convolution.filters.bias"]
    return [
        *_shared(weights, taps, bias, query_words=taps, query_features=taps),
        _times(weights["channels.weight"].T, np.hstack(filters[1::2])),
    ]


def _shared(
    weights: Weights, taps: Matrix, bias: Matrix, query_words: Matrix, query_features: Matrix
) -> list[Matrix]:
    """`taps` and `bias` are the text's convolution. The last two make the kernel's `told`."""
    with_taps = np.hstack([np.eye(_WIDTH), taps])
    return [
        _layer(weights, "word_hidden"),
        _times(_layer(weights, "word_output"), with_taps),
        _layer(weights, "query_reader.place"),
        _layer(weights, "query_reader.surroundings"),
        _layer(weights, "importance"),
        weights["text_features.weight"],
        np.vstack(np.hsplit(_times(weights["text_features.weight"], taps), 3)),
        query_words,
        _times(weights["query_features.weight"], query_features),
        bias,
        _layer(weights, "prior_hidden"),
        _layer(weights, "prior_output"),
        weights["prior_weights"],
        _layer(weights, "head_hidden"),
        _layer(weights, "head_output"),
    ]


def _layer(weights: Weights, name: str) -> Matrix:
    matrix = weights[f"{name}.weight"]
    return np.vstack([matrix, weights.get(f"{name}.bias", np.zeros(matrix.shape[1]))])


def _times(left: Matrix, right: Matrix) -> Matrix:
    return np.einsum("ij,jk->ik", left, right)  # `@` would wake a pool of BLAS threads
