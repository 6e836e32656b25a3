"""Whole corpora as indexes with vectors, kept between runs so that each text is encoded once."""

import argparse
import functools
from collections.abc import Sequence
from pathlib import Path
from random import Random

import numpy as np

from benchmarks.suite import parser_for
from rerank import Reranker, Searcher
from rerank.evaluation.labels.groups import Group
from rerank.evaluation.labels.judgements import JudgedQuery, read_questions
from rerank.evaluation.metrics import mean_metrics
from rerank.indexer.encoding import TextEncoder
from rerank.indexer.records import Record
from rerank.indexer.vectors import key_of
from rerank.settings import Settings
from rerank.training.run import default_cache
from rerank.vectors.index_vectors import IndexVectors, default_encoder

_MOST_QUESTIONS = 500


def parser_with_cache(description: str | None) -> argparse.ArgumentParser:
    parser = parser_for(description)
    parser.add_argument("--cache", type=Path, default=default_cache())
    parser.add_argument("--model", default="decatt")
    parser.add_argument("--encoder", help="by default, the one that `rerank index` would choose")
    return parser


class Corpora:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self._data, self._encoder = arguments.data, arguments.encoder
        self._home = arguments.cache / "benchmark"
        self.reranker = Reranker(arguments.model)
        encoders = IndexVectors(Settings(index="frozen", home=str(self._home)))
        self._named = functools.cache(lambda name: encoders.for_load(name, None, []))

    def searcher(self, name: str, *, vectors: bool, model: bool = True) -> Searcher:
        reranker = self.reranker if model else Reranker("none")
        searcher = Searcher(f"{name}-{vectors}".lower(), home=self._home, reranker=reranker)
        searcher.add(self._data / name, vectors=vectors and (self._encoder or True), replace=True)
        return searcher

    def questions(self, name: str) -> list[JudgedQuery]:
        every = read_questions(self._data / name, None, "test")
        every = [question for question in every if any(question.grades.values())]
        return Random(0).sample(every, min(len(every), _MOST_QUESTIONS))

    def add_similarities(self, groups: Sequence[Group]) -> None:
        """Fill in the groups' `cosines`, as an index of their texts would."""
        texts = {key_of(text): text for group in groups for text in group.texts}
        sample = [Record("", "", text, {}) for text in texts.values()]
        encoder: TextEncoder = self._named(self._encoder or default_encoder(sample))
        vectors = encoder.vectors(texts)
        for group in groups:
            question = _encoders().question_vector(group.query, encoder.encoding, [])
            own = [vectors[key_of(text)] for text in group.texts]
            if question is not None:
                group.cosines = encoder.encoding.similarities(question, own)
                group.encoder = _encoders().source(encoder.encoding)


def ndcg(questions: Sequence[JudgedQuery], found: Sequence[Sequence[str]]) -> float:
    """Take each question's ids, best first."""
    pairs = zip(questions, found, strict=True)
    groups = [question.with_candidates([(id_, "", 0) for id_ in ids]) for question, ids in pairs]
    return mean_metrics(groups, [-np.arange(len(group.texts)) for group in groups])["ndcg@10"]


@functools.cache
def _encoders() -> IndexVectors:
    return IndexVectors(Settings())


def nearest_hits(searcher: Searcher, question: str, count: int) -> list[dict]:
    """Return an exact kNN search's hits, scored as Elasticsearch scores a cosine."""
    encode = functools.partial(_encoders().question_vector, question, notices=[])
    found = searcher.first_stage.retrieve(question, depth=4 * count, encode=encode)
    best = np.argsort(-np.array(found.similarities or []), kind="stable")[:count]
    return [found.hits[at] | {"_score": (1 + found.similarities[at]) / 2} for at in best]
