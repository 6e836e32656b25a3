import numpy as np
from numpy.typing import NDArray

from rerank.text.lexicon import Floats, Ints

WIDEST_LANES: int
WIDTH: int
BLOCK: int
MAX_LENGTH: int
NOT_SPELLED: int

def encode_words(
    lanes: int, dimension: int, weights: Floats, vectors: Floats, idf: Floats, out: Floats, /
) -> None: ...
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
def remember(slots: Ints, seed: int, words: list[str], rows: Ints, /) -> None: ...
def find_rows(
    slots: Ints, seed: int, texts: list[str], lengths: Ints, rows: Ints, unseen: list[str], /
) -> None: ...
def spell_words(
    slots: Ints,
    seed: int,
    words: list[str],
    rows: Ints,
    codes: NDArray[np.int8],
    scales: Floats,
    vectors: Floats,
    /,
) -> None: ...
