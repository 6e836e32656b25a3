"""What transformers make of pairs and of texts, kept on disk so that no interruption loses it."""

import contextlib
import hashlib
import sqlite3
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from rerank.evaluation.labels.groups import Group
from rerank.private_files import private
from rerank.progress import progress_bar
from rerank.scorers.base import BaseScorer, Request
from rerank.scorers.light.lexicon import Floats
from rerank.scorers.loading import load_scorer
from rerank.scorers.transformer import open_cross_encoder
from rerank.vectors.encoder_files import find_encoder
from rerank.vectors.sentence_encoder import SentenceEncoder

_INPUTS_PER_COMMIT = 1024
_MAX_TOKENS = 256  # as much as the student reads of most texts, whatever the encoder's own limit

Input = tuple[str, ...]  # a pair, or one text


@dataclass
class Teacher:
    """A cross-encoder, for `score`, or a sentence encoder, for `vectors`."""

    name: str
    cache: Path
    device: str = "cpu"
    int8: bool = False

    def score(self, groups: Sequence[Group]) -> None:
        """Fill in each group's `teacher_scores`."""

        def logits(pairs: list[Input]) -> list[float]:
            results = self._scorer.score_many([Request(query, [text]) for query, text in pairs])
            return [scores.logits[0] for scores in results]

        found = self._kept(
            [(group.query, text) for group in groups for text in group.texts], logits
        )
        for group in groups:
            group.teacher_scores = [found[group.query, text] for text in group.texts]

    def vectors(self, texts: Sequence[str]) -> Floats:
        """Return a unit vector per text."""
        inputs = [(text,) for text in texts]
        return self._vectors(inputs, lambda step: self.encoder.encode([text for (text,) in step]))

    def token_vectors(self, ids: Sequence[int]) -> Floats:
        """Return a unit vector for each token, read alone."""
        inputs = [("", str(token)) for token in ids]  # as no query is empty, these are no pairs
        return self._vectors(
            inputs, lambda step: self.encoder.encode_tokens([int(t) for _, t in step])
        )

    def _vectors(self, inputs: Sequence[Input], encode: Callable[[list[Input]], Floats]) -> Floats:
        found = self._kept(inputs, lambda step: map(bytes, encode(step).astype("<f2")))
        joined = np.frombuffer(b"".join(map(found.__getitem__, inputs)), "<f2")
        return joined.reshape(len(inputs), -1).astype(np.float32)

    @cached_property
    def encoder(self) -> SentenceEncoder:
        files = find_encoder(self.name, onnx=False)
        return SentenceEncoder(files, self.device, int8=self.int8, max_tokens=_MAX_TOKENS)

    @cached_property
    def _scorer(self) -> BaseScorer:
        if self.int8:
            return open_cross_encoder(self.name, self.device, int8=True)
        return load_scorer(self.name, self.device)

    def _kept(
        self, inputs: Sequence[Input], compute: Callable[[list[Input]], Iterable[Any]]
    ) -> dict[Input, Any]:
        """Read each input's result from the cache, where those that it lacks are put first."""
        path = private(self.cache / "teachers.sqlite")
        keys = {one: self._key(one) for one in inputs}
        with contextlib.closing(sqlite3.connect(path, timeout=120)) as database:
            database.execute("PRAGMA journal_mode = WAL")  # so that several runs can share it
            database.execute("CREATE TABLE IF NOT EXISTS results (input BLOB PRIMARY KEY, result)")
            select = "SELECT result FROM results WHERE input = ?"
            found = {one: row[0] for one in keys for row in database.execute(select, [keys[one]])}
            missing = [one for one in keys if one not in found]
            with progress_bar(self.name, len(missing)) as advance:
                for start in range(0, len(missing), _INPUTS_PER_COMMIT):
                    step = missing[start : start + _INPUTS_PER_COMMIT]
                    found.update(zip(step, compute(step), strict=True))
                    with database:
                        rows = [(keys[one], found[one]) for one in step]
                        database.executemany("INSERT OR REPLACE INTO results VALUES (?, ?)", rows)
                    advance(len(step))
        return found

    def _key(self, one: Input) -> bytes:
        joined = "\0".join((self.name, "int8" * self.int8, *one)).encode(errors="replace")
        return hashlib.blake2b(joined, digest_size=12).digest()
