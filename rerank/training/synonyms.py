"""Near-synonyms from the lexicon, so that made-up queries do not teach exact matching alone."""

import re
from dataclasses import replace
from random import Random

import numpy as np

from rerank.data.groups import Group
from rerank.scorers.light.lexicon import Lexicon

_WORD = re.compile(r"\b[a-z]{3,}\b")  # lower case only: a name's neighbours are other names
_CHOICES = 4
_LEAST_COSINE = 0.5
_LEAST_IDF = 0.2


class Synonyms:
    def __init__(self, lexicon: Lexicon) -> None:
        self._lexicon = lexicon
        self._words = list(filter(_WORD.fullmatch, lexicon.vocabulary))
        self._vectors, self._terms, _ = lexicon.describe(self._words)
        self._found: dict[str, list[str]] = {}

    def varied(self, groups: list[Group], share: float, random: Random) -> list[Group]:
        """In each query, replace about `share` of the words that have a near-synonym."""

        def swap(word: re.Match[str]) -> str:
            choices = self._near(word.group()) if random.random() < share else []
            return random.choice(choices) if choices else word.group()

        return [replace(group, query=_WORD.sub(swap, group.query)) for group in groups]

    def _near(self, word: str) -> list[str]:
        if word not in self._found:
            (vector,), (term,), (idf,) = self._lexicon.describe([word])
            cosines = (self._vectors @ vector) * (self._terms != term) * (idf >= _LEAST_IDF)
            close = np.flatnonzero(cosines >= _LEAST_COSINE)
            self._found[word] = [
                self._words[i] for i in close[np.argsort(-cosines[close])][:_CHOICES]
            ]
        return self._found[word]
