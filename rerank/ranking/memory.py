"""Judged questions with their right answers. It only weighs hits that a search has found."""

import fnmatch
import functools
import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from rerank.ranking.hits import ReadHit
from rerank.scorers.light.lexicon import Floats, unit
from rerank.text.unicode import normalised

MOST_QUESTIONS = 10_000
LONGEST_QUESTION = 300  # characters
SHARPNESS = 4  # a power of the cosine, as questions with different answers often have 0.6
_QUESTIONS_TO_TRUST_A_MEAN = 20
_TEXTS_PER_STEP = 500
_SENTENCE = re.compile(r"#s\d+$")
_PUNCTUATION = re.compile(r"[?!,;:。、¿¡؟،]+|\.(?!\w)")

# Takes texts and their language. Gives their unit vectors, (texts, dimension).
Embed = Callable[[Sequence[str], str], Floats]


class Judged(NamedTuple):
    question: str
    # How surely each document is right, from 0 to 1, by its id and by its text's digest.
    ids: Mapping[str, float]
    texts: Mapping[str, float]


class Memory:
    def __init__(
        self,
        judged: Sequence[Judged],
        embed: Embed,
        sharpness: float = SHARPNESS,
        indexes: Sequence[str] = (),
        language: str = "en",
    ) -> None:
        """`indexes` are the names of the index whose documents were judged, if that is known."""
        self.judged, self.sharpness, self.indexes = judged, sharpness, indexes
        self.language = language
        questions = [one.question for one in judged]
        steps = range(0, len(questions), _TEXTS_PER_STEP)
        vectors = np.concatenate(
            [embed(questions[at : at + _TEXTS_PER_STEP], language) for at in steps]
        )
        self._repeats = {same_question(one.question): one for one in judged}
        self._has_ids = any(one.ids for one in judged)
        found: dict[str, list[tuple[int, float]]] = defaultdict(list)
        for row, one in enumerate(judged):
            for key, sure in (*one.ids.items(), *one.texts.items()):
                # Its root, since `likeness` raises its product with a cosine to a power.
                found[key].append((row, sure ** (1 / SHARPNESS)))
        # What all of a team's questions share, such as its product's name, tells none apart.
        centre = vectors.sum(0) / (len(vectors) + _QUESTIONS_TO_TRUST_A_MEAN)
        self._vectors = unit(vectors - centre)
        self._answered = {
            key: (np.array([row for row, _ in own]), np.array([s for _, s in own], np.float32))
            for key, own in found.items()
        }
        self._vector = functools.lru_cache(64)(
            lambda question: unit(embed([question], language) - centre)[0]
        )

    def _keys(self, hits: Sequence[ReadHit], searched: str | None) -> list[str]:
        """An id means nothing in another index. Where it may be another's, go by the text."""
        if searched in self.indexes:
            return list(map(self._key, hits))
        patterns = (searched or "*").split(",")
        may_be_own = not self.indexes or any(fnmatch.filter(self.indexes, own) for own in patterns)
        keys = []
        for hit in hits:
            if (index := index_of(hit.hit)) in self.indexes or not (searched or index):
                keys.append(self._key(hit))
            else:
                keys.append(digest(hit.text) if may_be_own else "")
        return keys

    def _key(self, hit: ReadHit) -> str:
        """A sentence stands for its record, unless it was judged itself."""
        key = digest(hit.text) if hit.id is None or not self._has_ids else str(hit.id)
        return key if key in self._answered or "#" not in key else _SENTENCE.sub("", key)

    def likeness(
        self,
        question: str,
        hits: Sequence[ReadHit],
        searched: str | None = None,
        without: int | None = None,
    ) -> np.ndarray:
        """For each hit, from 0 to 1: how like this is the closest question that it answered.

        :param searched: the index, alias or pattern that gave the hits, if that is known.
        :param without: the number of a judged question to leave out.
        """
        found, keys = np.zeros(len(hits)), self._keys(hits, searched)
        known = {at: own for at, key in enumerate(keys) if (own := self._answered.get(key))}
        if not known:
            return found
        rows, roots = (np.concatenate(column) for column in zip(*known.values(), strict=True))
        vector, few = self._vector(question[:LONGEST_QUESTION]), 3 * len(rows) < len(self._vectors)
        cosines = self._vectors[rows] @ vector if few else (self._vectors @ vector)[rows]
        each = roots * np.maximum(cosines, 0)
        starts = np.cumsum([0, *(len(own) for own, _ in known.values())])[:-1]
        found[list(known)] = np.maximum.reduceat(each * (rows != without), starts)
        return found**self.sharpness

    def repeated(
        self, question: str, hits: Sequence[ReadHit], searched: str | None = None
    ) -> list[float] | None:
        """How surely each hit is right, if this very question was judged."""
        if not (one := self._repeats.get(same_question(question[: LONGEST_QUESTION + 1]))):
            return None
        known = {**one.ids, **one.texts}
        return [known.get(key, 0.0) for key in self._keys(hits, searched)]


def index_of(hit: Any) -> str | None:
    """Return the concrete index that a server's hit names. elasticsearch.dsl's have a `meta`."""
    if isinstance(hit, dict | Mapping):
        return hit.get("_index")
    return getattr(getattr(hit, "meta", None), "index", None)


def same_question(question: str) -> str:
    """Spell a question so that its repeats are equal, whatever their case and punctuation."""
    return " ".join(_PUNCTUATION.sub(" ", normalised("NFKC", question).casefold()).split())


def digest(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=8).hexdigest()
