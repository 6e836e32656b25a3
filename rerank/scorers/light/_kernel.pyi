import numpy as np
from numpy.typing import NDArray

from rerank.scorers.light.lexicon import Floats, Ints

WIDEST_LANES: int
WIDTH: int
BLOCK: int
MAX_LENGTH: int

def score(
    lanes: int,
    dimension: int,
    weights: Floats,
    vectors: Floats,
    encoded: Floats,
    idf: Floats,
    terms: Ints,
    query: Ints,
    words: Ints,
    starts: Ints,
    lengths: Ints,
    out: Floats,
    /,
) -> None: ...
def remember(slots: Ints, seed: int, words: tuple[str, ...], rows: Ints, /) -> None: ...
def find_rows(
    slots: Ints, seed: int, texts: tuple[str, ...], lengths: Ints, rows: Ints, unseen: list[str], /
) -> None: ...
def describe_words(
    lanes: int,
    dimension: int,
    weights: Floats,
    slots: Ints,
    seed: int,
    folded_words: tuple[str, ...],
    vocabulary_size: int,
    codes: NDArray[np.int8],
    scales: Floats,
    known_idf: Floats,
    vectors: Floats,
    idf: Floats,
    encoded: Floats,
    /,
) -> None: ...
