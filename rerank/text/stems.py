"""Snowball stems as numbers. Model folders depend on the English ones, so they can never change."""

import zlib

import numpy as np
import Stemmer
from numpy.typing import NDArray


def stem_ids(words: list[str], language: str = "en") -> NDArray[np.int64]:
    """Return positive ids that are equal where two lower-case words have the same stem."""
    return ids_of(stems_of(words, language))


def ids_of(stems: list[str]) -> NDArray[np.int64]:
    return np.fromiter(map(zlib.crc32, map(str.encode, stems)), np.int64, len(stems)) + 1


def stems_of(words: list[str], language: str) -> list[str]:
    """Take an ISO 639-1 code. In a language that Snowball lacks, a word is its own stem."""
    try:
        # A stemmer is not thread-safe, and a new one costs a microsecond.
        return Stemmer.Stemmer("no" if language == "nb" else language, 0).stemWords(words)
    except KeyError:
        return words
