"""A sentence encoder with its cache, which scores texts by their similarity to a question."""

import functools
import hashlib
import os
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rerank.errors import InputError
from rerank.scorers.base import (
    BaseScorer,
    Request,
    Scores,
    check_deadline,
    in_threads,
)
from rerank.scorers.light.lexicon import Floats, unit
from rerank.settings import Settings
from rerank.text.chinese import has_han
from rerank.vectors.cache import VectorCache
from rerank.vectors.encoder_files import ENGLISH, EncoderFiles, find_encoder
from rerank.vectors.sentence_encoder import SentenceEncoder
from rerank.vectors.source import Comparison, EncoderInfo, Similarities

Vector = NDArray[np.int8]
Encoder = bool | str | os.PathLike[str] | BaseScorer | None

# Of a hit, which the light model has read whole. More gain nothing on average.
HIT_TOKENS = 160
_TEXTS_PER_STEP = 256  # what a killed process may lose
_QUESTIONS_KEPT = 256
# None of these answers any of those.
_UNRELATED_QUESTIONS = ("when is the next train", "cheap running shoes", "why does my tooth ache?")
_UNRELATED_TEXTS = (
    "Simmer the lentils with an onion until they are soft.",
    "The function returns a sorted copy of the list.",
    "Parliament passed the budget after a long debate about pensions.",
    "Jupiter has a faint system of rings, made of dust.",
)
# The first of those questions, which a multilingual encoder knows for the same.
_TRANSLATIONS = ("wann fährt der nächste Zug", "когда следующий поезд", "下一班火车几点开")
_LEAST_SIMILARITY_OF_TRANSLATIONS = 0.5

_loaded: "weakref.WeakValueDictionary[object, CachedEncoder]" = weakref.WeakValueDictionary()


class CachedEncoder(BaseScorer):
    """Its scores are cosines, rescaled so that unrelated texts get 0. Safe to share."""

    steady = False

    def __init__(self, files: EncoderFiles, settings: Settings, threads: int | None = None) -> None:
        self.name, self.files = files.name, files
        self.cache = VectorCache(settings.home_folder, settings.encoder_cache_mb * 2**20)
        self._encoder = SentenceEncoder(files, settings.device, threads=threads)
        self.question = functools.lru_cache(_QUESTIONS_KEPT)(self._question)
        questions = self._encoder.encode(_UNRELATED_QUESTIONS + _TRANSLATIONS, questions=True)
        unrelated = float((questions[:3] @ self._encoder.encode(_UNRELATED_TEXTS).T).mean())
        self.dimension, self.unrelated = questions.shape[1], round(min(unrelated, 0.99), 3)
        alike = self.rescaled((questions[3:] @ questions[0]).mean())
        self.info = EncoderInfo(files.name, bool(alike > _LEAST_SIMILARITY_OF_TRANSLATIONS))
        self._reads_han = self._encoder.can_read(_TRANSLATIONS[-1])

    def score_many(
        self, requests: Sequence[Request], deadline: float | None = None
    ) -> list[Scores]:
        asked = [Comparison(query, texts, deadline=deadline) for query, texts in requests]
        return [
            Scores(list(self.similarities(one).values), list(dict.fromkeys(one.notices)))
            for one in asked
        ]

    def similarities(self, asked: Comparison) -> Similarities:
        check_deadline(asked.deadline)
        texts = [" ".join(asked.texts_of(hit)) for hit in asked.hits]
        vectors = np.array(self.vectors(texts, asked.notices, asked.deadline), np.float32)
        cosines = (unit(vectors) * self.question(asked.question)).sum(1, np.float64)
        return Similarities(self.rescaled(cosines), self.info)

    def reads(self, language: str) -> bool:
        return self.info.reads(language)

    def cannot_read(self, query: str) -> str | None:
        if not any(map(str.isalnum, query)):
            return "the question has no words"
        if not self._encoder.can_read(query) or (has_han(query) and not self._reads_han):
            return "much of the question is outside its vocabulary"
        return None

    def rescaled(self, cosines: Any) -> Any:
        return (cosines - self.unrelated) / (1 - self.unrelated)

    def vectors(
        self,
        texts: Sequence[str],
        notices: list[str],
        deadline: float | None = None,
        done: Callable[[int, int], None] = lambda cached, encoded: None,
        most_tokens: int | None = HIT_TOKENS,
    ) -> list[Vector]:
        """New vectors are rounded to 8 bits too, so a cold cache gives what a warm one does.

        :param most_tokens: None is for an index's vectors: all that it can read, in batches.
        """
        # The same passage is joined and spaced differently by `encode`, the proxy and a caller.
        texts = [" ".join(text[: self._encoder.most_characters * 4].split()) for text in texts]
        salt = repr((self.files.revision, self.files.files, most_tokens))
        keys = [_key(salt + text) for text in texts]
        by_key = dict(zip(keys, texts, strict=True))
        found = self.cache.read(by_key, notices, deadline)
        missing = sorted(by_key.keys() - found.keys(), key=lambda key: -len(by_key[key]))
        done(len(texts) - len(missing), 0)
        for start in range(0, len(missing), _TEXTS_PER_STEP):
            step = {key: by_key[key] for key in missing[start : start + _TEXTS_PER_STEP]}
            found |= self._encoded(step, notices, deadline, most_tokens)
            done(0, len(step))
        return [np.frombuffer(found[key], np.int8) for key in keys]

    def _encoded(
        self, texts: dict[bytes, str], notices: list[str], deadline: float | None, most: int | None
    ) -> dict[bytes, bytes]:
        """What is done by the deadline is kept, so that a call like it gets further."""
        new: dict[bytes, bytes] = {}

        def encode(keys: list[bytes]) -> None:
            check_deadline(deadline)
            vectors = self._encoder.encode([texts[key] for key in keys], most_tokens=most)
            new.update(zip(keys, map(bytes, quantised(vectors)), strict=True))

        # A hit is encoded alone, so that its vector is the same whichever others were missing.
        parts = [list(texts)] if self._encoder.on_gpu or not most else [[key] for key in texts]
        try:
            in_threads(encode, parts, self._encoder.threads)
        finally:
            self.cache.write(new, notices, deadline)
        return new

    def _question(self, text: str) -> Floats:
        return self._encoder.encode([text], questions=True)[0]


def _key(salted: str) -> bytes:
    return hashlib.blake2b(salted.encode(errors="surrogatepass"), digest_size=16).digest()


def quantised(vectors: Floats) -> Vector:
    """Each vector gets its own scale, which a cosine does not need to know."""
    return np.rint(127 * vectors / np.abs(vectors).max(1, keepdims=True).clip(1e-9)).astype(np.int8)


def load_encoder(encoder: Encoder, settings: Settings, threads: int | None = None) -> CachedEncoder:
    """True is the English default. Those who ask for the same one share it."""
    if isinstance(encoder, CachedEncoder):
        return encoder
    if encoder is not True and not isinstance(encoder, str | os.PathLike):
        raise InputError(f"encoder must be True, a hub id or a folder, not {encoder!r}.")
    files = find_encoder(ENGLISH if encoder is True else os.fspath(encoder))
    key = files, settings.home_folder, settings.encoder_cache_mb, settings.device, threads
    return _loaded.get(key) or _loaded.setdefault(key, CachedEncoder(files, settings, threads))
