"""Which parts of a long text a model reads."""

import numpy as np

from rerank.scorers.light.lexicon import Floats, Ints, Lexicon

MAX_WINDOWS = 4


def window_starts(length: int, window: int) -> list[int]:
    """Cover `length` words with windows that overlap by at least a quarter."""
    if length <= window:
        return [0]
    return [*range(0, length - window, max(1, window * 3 // 4)), length - window]


def choose_windows(query_terms: Ints, query_idf: Floats, terms: Ints, window: int) -> list[int]:
    """Return the starts of all windows, or of the few that hold most of the query's words."""
    starts = np.array(window_starts(len(terms), window))
    if len(starts) <= MAX_WINDOWS:
        return starts.tolist()
    promise = np.zeros(len(starts))
    for term, idf in zip(query_terms, query_idf, strict=True):
        places = np.flatnonzero(terms == term)
        count = np.searchsorted(places, starts + window) - np.searchsorted(places, starts)
        promise += idf * count / (count + 0.3)
    return np.sort(starts[np.argsort(-promise, kind="stable")[:MAX_WINDOWS]]).tolist()


def choose_windows_of_words(
    query: list[str], words: list[str], window: int, lexicon: Lexicon
) -> list[int]:
    """The same, without making a vector for every word of a text that may be huge."""
    if len(words) <= window:
        return [0]
    distinct = list(dict.fromkeys(words))
    term_of = dict(zip(distinct, lexicon.terms(_parts(distinct)).tolist(), strict=True))
    terms = np.fromiter(map(term_of.__getitem__, words), np.int64, len(words))
    return choose_windows(*lexicon.describe(_parts(query))[1:3], terms, window)


def _parts(words: list[str]) -> list[str]:
    return [word.partition(" ")[0] for word in words]
