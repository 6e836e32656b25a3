"""Snowball stems as numbers. Model folders depend on them, so they can never change."""

import zlib

import numpy as np
import Stemmer
from numpy.typing import NDArray


def stem_ids(folded_words: list[str]) -> NDArray[np.int64]:
    """Return positive ids that are equal where two words have the same stem."""
    # A stemmer is not thread-safe, and a new one costs a microsecond.
    stems = Stemmer.Stemmer("english", 0).stemWords(folded_words)
    return np.fromiter(map(zlib.crc32, map(str.encode, stems)), np.int64, len(stems)) + 1
