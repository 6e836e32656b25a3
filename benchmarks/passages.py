"""Generated passages and questions, whose words follow Zipf's law as real ones do."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np

WORDS_PER_PASSAGE = 60
_VOCABULARY = 100_000
_AT_ONCE = 10_000


def texts(count: int, words: int, seed: int) -> Iterator[str]:
    syllables = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
    base = len(syllables)
    vocabulary = np.array(
        [
            "".join(syllables[rank // base**place % base] for place in range(2 + (rank >= base**2)))
            + ("", "s", "ing", "ed")[rank % 4]
            for rank in range(_VOCABULARY)
        ],
        dtype=object,
    )
    random = np.random.default_rng(seed)
    for start in range(0, count, _AT_ONCE):
        # A log-uniform rank has probability 1/rank. The commonest ten stand for stop words.
        shape = min(_AT_ONCE, count - start), words
        ranks = np.exp(random.uniform(np.log(10), np.log(_VOCABULARY), shape)).astype(int)
        yield from map(" ".join, vocabulary[ranks].tolist())


def passages(count: int) -> Iterator[dict[str, str]]:
    for number, text in enumerate(texts(count, WORDS_PER_PASSAGE, seed=0)):
        yield {"id": f"p{number}", "text": text}


def write_passages(path: Path, count: int) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(passage) + "\n" for passage in passages(count))


def questions(count: int) -> list[str]:
    return list(texts(count, 6, seed=1))
