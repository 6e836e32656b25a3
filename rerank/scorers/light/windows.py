"""Which parts of a long text a model reads."""

import numpy as np

from rerank.scorers.light.lexicon import Floats, Ints

MAX_WINDOWS = 4
FOCUS = {1: 0, 2: 48}  # words, by a model's format
_STEPS_PER_FOCUS = 4


def window_starts(length: int, window: int) -> list[int]:
    """Cover `length` words with windows that overlap by at least a quarter."""
    if length <= window:
        return [0]
    return [*range(0, length - window, max(1, window * 3 // 4)), length - window]


def is_partly_read(length: int, window: int) -> bool:
    return len(window_starts(length, window)) > MAX_WINDOWS


def choose_windows(
    query_terms: Ints, query_idf: Floats, terms: Ints, window: int, focus: int
) -> list[slice]:
    """Return all windows, or the few that hold most of the query's words.

    A text of over two windows is seldom on one topic. Its best `focus` words are read alone too,
    so that the rest does not dilute an answer.
    """

    def best(starts: Ints, size: int, most: int) -> list[slice]:
        promise = np.zeros(len(starts))
        for term, idf in zip(query_terms, query_idf, strict=True):
            places = np.flatnonzero(terms == term)
            count = np.searchsorted(places, starts + size) - np.searchsorted(places, starts)
            promise += idf * count / (count + 0.3)
        chosen = np.sort(starts[np.argsort(-promise, kind="stable")[:most]])
        return [slice(start, start + size) for start in chosen.tolist()]

    starts = window_starts(len(terms), window)
    windows = [slice(start, start + window) for start in starts]
    if len(starts) > MAX_WINDOWS:
        windows = best(np.array(starts), window, MAX_WINDOWS)
    if 0 < focus < window < len(terms) / 2:
        last = len(terms) - focus
        windows += best(np.append(np.arange(0, last, focus // _STEPS_PER_FOCUS), last), focus, 1)
    return windows
