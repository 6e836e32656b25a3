"""Whole corpora as indexes with vectors, kept between runs so that each text is encoded once."""

import argparse
import functools
from collections.abc import Sequence
from dataclasses import replace
from random import Random

import numpy as np

from rerank import Reranker, Searcher
from rerank.evaluation.labels.groups import Group
from rerank.evaluation.labels.judgements import JudgedQuery, read_questions
from rerank.evaluation.metrics import mean_metrics
from rerank.indexer.records import Record
from rerank.indexer.vectors import key_of
from rerank.settings import Settings
from rerank.vectors.index_vectors import IndexVectors
from rerank.vectors.source import Comparison

OPTIONS = ("data", "limit", "cache", "model", "encoder")
_MOST_QUESTIONS = 500


class Corpora:
    def __init__(self, given: argparse.Namespace) -> None:
        self._given, self._home = given, given.cache / "benchmark"
        self.reranker = Reranker(given.model)
        self._vectors = IndexVectors(Settings(home=str(self._home)))

    def searcher(self, name: str, *, vectors: bool, model: bool = True) -> Searcher:
        reranker = self.reranker if model else Reranker("none")
        searcher = Searcher(f"{name}-{vectors}".lower(), home=self._home, reranker=reranker)
        encoder = vectors and (self._given.encoder or True)
        searcher.add(self._given.data / name, vectors=encoder, replace=True)
        return searcher

    def questions(self, name: str) -> list[JudgedQuery]:
        every = read_questions(self._given.data / name, None, "test")
        every = [question for question in every if any(question.grades.values())]
        return Random(0).sample(every, min(len(every), self._given.limit or _MOST_QUESTIONS))

    def with_similarities(self, groups: Sequence[Group]) -> list[Group]:
        """Give every text its cosine to the question, as an index of these texts would."""
        texts = {key_of(text): text for group in groups for text in group.texts}
        sample = [Record("", "", text, {}) for text in texts.values()]
        encoder = self._vectors.for_load(self._given.encoder or True, None, sample)
        vectors, result = encoder.vectors(texts), []
        for group in groups:
            own = [vectors[key_of(text)] for text in group.texts]
            asked = Comparison(group.query, group.texts, encoding=encoder.encoding, stored=own)
            found = self._vectors.similarities(asked)
            result.append(replace(group, cosines=found[0], encoder=found[1]) if found else group)
        return result

    def nearest_hits(self, searcher: Searcher, question: str, count: int) -> list[dict]:
        """Return an exact kNN search's hits, scored as Elasticsearch scores a cosine."""
        encode = functools.partial(self._vectors.question_vector, question, notices=[])
        found = searcher.first_stage.retrieve(question, depth=4 * count, encode=encode)
        if not found.encoding:
            return []
        cosines = np.array(found.encoding.similarities(encode(found.encoding), found.vectors))
        best = np.argsort(-cosines, kind="stable")[:count]
        return [found.hits[at] | {"_score": float(1 + cosines[at]) / 2} for at in best]


def cosines_of(group: Group) -> np.ndarray:
    return np.array(group.cosines or [0.0] * len(group.texts))


def ndcg(questions: Sequence[JudgedQuery], found: Sequence[Sequence[str]]) -> float:
    """Take each question's ids, best first."""
    pairs = zip(questions, found, strict=True)
    groups = [question.with_candidates([(id_, "", 0) for id_ in ids]) for question, ids in pairs]
    return mean_metrics(groups, [-np.arange(len(group.texts)) for group in groups])["ndcg@10"]
