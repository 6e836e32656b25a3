"""A teacher's scores, kept on disk pair by pair so that no interruption loses them."""

import contextlib
import hashlib
import sqlite3
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from rerank.data.groups import Group
from rerank.scorers.base import BaseScorer, Request
from rerank.scorers.loading import load_scorer

_GROUPS_PER_COMMIT = 96


class Teacher:
    def __init__(self, name: str, cache: Path, device: str = "cpu") -> None:
        self.name = name
        self.device = device
        self._path = cache / "teacher-scores.sqlite"
        cache.mkdir(parents=True, exist_ok=True)

    @cached_property
    def _scorer(self) -> BaseScorer:
        return load_scorer(self.name, self.device)

    def score(self, groups: Sequence[Group]) -> Iterator[int]:
        """Fill in `teacher_scores`, and yield the number of groups that each step finished."""
        with contextlib.closing(sqlite3.connect(self._path, timeout=120)) as database:
            database.execute(
                "CREATE TABLE IF NOT EXISTS scores (pair BLOB PRIMARY KEY, logit) WITHOUT ROWID"
            )
            for start in range(0, len(groups), _GROUPS_PER_COMMIT):
                step = groups[start : start + _GROUPS_PER_COMMIT]
                logits = self._logits(database, [(g.query, text) for g in step for text in g.texts])
                for group in step:
                    group.teacher_scores = [logits[group.query, text] for text in group.texts]
                yield len(step)

    def _logits(
        self, database: sqlite3.Connection, pairs: list[tuple[str, str]]
    ) -> dict[tuple[str, str], float]:
        logits = {}
        for pair in pairs:
            row = database.execute("SELECT logit FROM scores WHERE pair = ?", [self._key(pair)])
            for (logit,) in row:
                logits[pair] = logit
        missing = [pair for pair in dict.fromkeys(pairs) if pair not in logits]
        if missing:
            results = self._scorer.score_many([Request(query, [text]) for query, text in missing])
            for pair, scores in zip(missing, results, strict=True):
                logits[pair] = float(scores.logits[0])
            with database:
                rows = [(self._key(pair), logits[pair]) for pair in missing]
                database.executemany("INSERT OR REPLACE INTO scores VALUES (?, ?)", rows)
        return logits

    def _key(self, pair: tuple[str, str]) -> bytes:
        joined = "\0".join((self.name, *pair)).encode(errors="replace")
        return hashlib.blake2b(joined, digest_size=12).digest()
