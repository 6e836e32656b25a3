"""Which parts of a long text a model reads."""

import itertools

import numpy as np

from rerank.text.lexicon import Lexicon

MAX_WINDOWS = 4


def window_starts(length: int, window: int) -> list[int]:
    """Cover `length` words with windows that overlap by at least a quarter."""
    if length <= window:
        return [0]
    return [*range(0, length - window, max(1, window * 3 // 4)), length - window]


def choose_windows(query: list[str], words: list[str], window: int, lexicon: Lexicon) -> list[int]:
    """Return the starts of all windows, or of the few that hold most of the query's words."""
    starts = np.array(window_starts(len(words), window))
    if len(starts) <= MAX_WINDOWS:
        return starts.tolist()
    _, query_terms, query_idf = lexicon.describe(query)
    distinct = list(dict.fromkeys(words))
    terms = lexicon.terms(distinct)
    shared = np.isin(terms, query_terms)
    term_of = dict(zip(itertools.compress(distinct, shared), terms[shared].tolist(), strict=True))
    found = np.fromiter(map(term_of.get, words, itertools.repeat(0)), np.int64, len(words))
    promise = np.zeros(len(starts))
    for term, idf in zip(query_terms, query_idf, strict=True):
        places = np.flatnonzero(found == term)
        count = np.searchsorted(places, starts + window) - np.searchsorted(places, starts)
        promise += idf * count / (count + 0.3)
    return np.sort(starts[np.argsort(-promise, kind="stable")[:MAX_WINDOWS]]).tolist()
