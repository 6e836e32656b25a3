"""Near-synonyms from the lexicon, so that made-up queries do not teach exact matching alone."""

import re
from dataclasses import replace
from random import Random

import numpy as np
import torch

from rerank.evaluation.labels.groups import Group
from rerank.scorers.light.tokeniser import Tokeniser
from rerank.text.chinese import HAN

# Lower case only: a name's neighbours are other names.
_SWAPPABLE = re.compile(rf"[a-z]{{3,}}|[{HAN}]{{2,}}")
_CHOICES = 4
_LEAST_COSINE = 0.5
_LEAST_IDF = 0.2
_WORDS_PER_BATCH = 512


class Synonyms:
    def __init__(self, tokeniser: Tokeniser) -> None:
        self._tokeniser = tokeniser
        self._words = list(filter(_SWAPPABLE.fullmatch, tokeniser.lexicon.vocabulary))
        self._vectors, self._terms, _, _ = tokeniser.lexicon.describe(self._words)
        self._found: dict[str, list[str]] = {}

    def varied(self, groups: list[Group], share: float, random: Random) -> list[Group]:
        """In each query, replace about `share` of the words that have a near-synonym."""
        if not share:
            return groups
        drawn = [[w for w in self._swappable(g.query) if random.random() < share] for g in groups]
        self._find(sorted({word for words in drawn for word in words} - self._found.keys()))
        varied = []
        for group, words in zip(groups, drawn, strict=True):
            query = group.query
            for word in filter(self._found.get, words):
                alone = rf"\b{word}\b" if word.isascii() else word
                query = re.sub(alone, random.choice(self._found[word]), query)
            varied.append(replace(group, query=query))
        return varied

    def _swappable(self, query: str) -> list[str]:
        wholes = (word.rpartition(" ")[2] for word in self._tokeniser.words(query))
        return list(filter(_SWAPPABLE.fullmatch, dict.fromkeys(wholes)))

    def _find(self, words: list[str]) -> None:
        ascii = np.array([word.isascii() for word in self._words])
        for start in range(0, len(words), _WORDS_PER_BATCH):
            batch = words[start : start + _WORDS_PER_BATCH]
            vectors, terms, idf, _ = self._tokeniser.lexicon.describe(batch)
            count = min(4 * _CHOICES, len(self._words))
            cosines, rows = torch.from_numpy(vectors @ self._vectors.T).topk(count)
            for at, word in enumerate(batch):
                near = rows[at][cosines[at] >= _LEAST_COSINE].numpy()
                near = near[(self._terms[near] != terms[at]) & (ascii[near] == word.isascii())]
                most = _CHOICES if idf[at] >= _LEAST_IDF else 0
                self._found[word] = [self._words[row] for row in near[:most]]
