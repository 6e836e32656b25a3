import numpy as np
from numpy.typing import NDArray

from rerank.scorers.light.lexicon import Floats, Ints

DECATT: int
ABCNN: int
WIDTH: int
ENCODED_WIDTH: int
BLOCK: int
MAX_LENGTH: int
ABCNN_LENGTH: int

def variant_names() -> list[str]: ...
def score(
    variant: int,
    architecture: int,
    dimension: int,
    network: Floats,
    vocabulary_size: int,
    codes: NDArray[np.int8],
    scales: Floats,
    known_weights: Floats,
    known_idf: Floats,
    table: NDArray[np.void],
    query: Ints,
    words: Ints,
    starts: Ints,
    lengths: Ints,
    out: Floats,
    threads: int,
    /,
) -> None: ...
def encode_words(
    variant: int,
    architecture: int,
    dimension: int,
    network: Floats,
    vectors: Floats,
    idf: Floats,
    weights: Floats,
    terms: Ints,
    table: NDArray[np.void],
    /,
) -> None: ...
def remember(
    slots: Ints, seed: int, unseen: tuple[str, ...], first: int, words: Ints, /
) -> None: ...
def find_rows(
    format_version: int,
    slots: Ints,
    seed: int,
    vocabulary_slots: Ints,
    vocabulary_seed: int,
    simplified: NDArray[np.int32],
    texts: tuple[str, ...],
    words: Ints,
    ends: Ints,
    unseen: list[str],
    /,
) -> None: ...
def spell_words(
    dimension: int,
    vocabulary_size: int,
    codes: NDArray[np.int8],
    scales: Floats,
    known_weights: Floats,
    known_idf: Floats,
    slots: Ints,
    seed: int,
    folded_words: tuple[str, ...],
    vectors: Floats,
    idf: Floats,
    weights: Floats,
    /,
) -> None: ...
