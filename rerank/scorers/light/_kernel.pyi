from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rerank.scorers.light.lexicon import Floats, Ints

DECATT: int
ABCNN: int
WIDTH: int
TABLE_ROWS: int
BLOCK: int
MAX_LENGTH: int
ABCNN_LENGTH: int

def variant_names() -> list[str]: ...
def size_of_row(dimension: int, /) -> int: ...
def open_model(
    variant: int,
    architecture: int,
    dimension: int,
    network: Floats,
    rows: NDArray[np.uint8],
    slots: Ints,
    seed: int,
    simplified: NDArray[np.int32],
    lexicon: tuple[Any, ...],
    pack: tuple[Any, ...],
    format_version: int,
    limits: tuple[int, int, int, float, float],
    /,
) -> object: ...
def score(
    model: object,
    query_and_texts: tuple[str, ...],
    are_listed: bool,
    threads: int,
    forms_of: Callable[[list[str]], list[str]],
    stems_of: Callable[[list[str], list[str]], list[str]],
    /,
) -> tuple[list[float], int, int, int, int]: ...
def is_listed(slots: Ints, seed: int, word: str, /) -> bool: ...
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
    lexicon: tuple[Any, ...],
    folded_words: tuple[str, ...],
    vectors: Floats,
    idf: Floats,
    weights: Floats,
    /,
) -> None: ...
