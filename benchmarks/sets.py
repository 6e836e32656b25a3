"""The labelled sets that the benchmarks share, read from the folder that --data names."""

from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np

from rerank import Reranker
from rerank.evaluation.labels.datasets import read_groups, with_bm25
from rerank.evaluation.labels.groups import Group
from rerank.evaluation.metrics import mean_metrics, ranked_order
from rerank.ranking.signals import standardised
from rerank.scorers.base import CustomScorer
from rerank.training.mining.collection import Collection, load_collection

MINILM = "cross-encoder/ms-marco-MiniLM-L6-v2"
TINYBERT = "cross-encoder/ms-marco-TinyBERT-L2-v2"

SUITES = {  # by their folders under --data
    "suite/en": ("wikiqa", "trecqa", "squad", "scifact", "stackfaq", "cranfield"),
    "suite/zh": ("dbqa", "cmrc"),
    "wide/en": ("cosqa", "esci", "hint3", "lotte"),
    "wide/zh": ("capretrieval", "stard"),
}
_BY_MAP = {"wikiqa", "wikiqa-train", "trecqa", "dbqa"}
_DEVELOPMENT_FILES = {
    "wikiqa": "wikiqa/dev.jsonl.gz",
    "wikiqa-train": "wikiqa/train.jsonl.gz",  # no shipped model trains on it
    "trecqa": "trecqa-clean/dev.jsonl.gz",
    "dbqa": "nlpcc2017-dbqa/dev.jsonl.gz",
}
_HELD_OUT = {"squad": "train", "cmrc2018": "dev", "drcd": "dev"}  # training sets, by their qrels
_HELD_OUT_QUESTIONS, _DEPTH = 400, 50

T = TypeVar("T")
Sets = dict[str, list[Group]]


class Remembered(CustomScorer):
    """A cross-encoder whose logits are kept on disk, so a run that is stopped loses nothing."""

    def __init__(self, name: str, cache: Path, *, int8: bool = False) -> None:
        from rerank.training.teacher import Teacher  # late, as it needs torch

        self.name, self._teacher = name, Teacher(name, cache, int8=int8)
        super().__init__(self)

    def score(self, query: str, texts: Sequence[str]) -> list[float]:
        group = Group(query, list(texts))
        self._teacher.score([group])
        return group.teacher_scores or []


def spread_over(questions: list[T], limit: int | None) -> list[T]:
    """Sample evenly, since a set's neighbouring questions are often on one subject."""
    return questions[:: max(1, len(questions) // limit)][:limit] if limit else questions


def read_set(data: Path, name: str, limit: int | None = None) -> list[Group]:
    suite = next(suite for suite, names in SUITES.items() if name in names)
    return spread_over(read_groups(data / suite / f"{name}.jsonl.gz"), limit)


def read_suite(data: Path, suite: str, limit: int | None = None) -> Sets:
    """`suite` is one of SUITES, or "dev" for development splits and held-out titles."""
    if suite != "dev":
        return {name: read_set(data, name, limit) for name in SUITES[suite]}
    sets = {name: with_bm25(read_groups(data / file)) for name, file in _DEVELOPMENT_FILES.items()}
    sets |= {name: _held_out_sentences(data / name, qrels) for name, qrels in _HELD_OUT.items()}
    sets["scifact"] = read_groups(data / "scifact", split="train", depth=20)
    return {name: spread_over(_answerable(groups), limit) for name, groups in sets.items()}


def _answerable(groups: list[Group]) -> list[Group]:
    """Return those that have a relevant text, in BM25's order."""
    kept = (group for group in groups if any(group.labels or []))
    return [group.only(ranked_order(group, group.first_stage_scores)) for group in kept]


def _held_out_sentences(folder: Path, qrels: str) -> list[Group]:
    """Questions on the titles that training never sees, with BM25's best sentences of any title."""
    own, rest = (load_collection(folder, qrels, held_out=held) for held in (True, False))
    both = Collection(own.documents + rest.documents, own.questions)
    groups = []
    for question in own.questions[:: max(1, len(own.questions) // _HELD_OUT_QUESTIONS)]:
        answer = both.answer_sentence(question)
        found = both.sentence_search.top(question.text, _DEPTH)
        texts = [both.sentences[position].text for position, _ in found]
        labels = [int(position == answer) for position, _ in found]
        groups.append(Group(question.text, texts, labels, [score for _, score in found]))
    return groups


def fused(logits: np.ndarray, group: Group, weight: float) -> np.ndarray:
    """Mix logits with the group's BM25 scores as the ranking does, without its constraints."""
    bm25 = standardised(list(group.first_stage_scores), list(logits))
    return (1 - weight) * np.array(logits) + weight * np.array(bm25)


def figure(name: str, groups: Sequence[Group], reranker: Reranker, *, scores: bool = True) -> float:
    """Return the set's MAP or nDCG@10 through `Reranker.rank`."""
    rankings = (reranker.rank(g.query, g.hits() if scores else g.texts) for g in groups)
    places = [np.argsort([hit.index for hit in ranking]) for ranking in rankings]
    return figure_of_scores(name, groups, [-own for own in places])


def figure_of_scores(name: str, groups: Sequence[Group], scores: Sequence[np.ndarray]) -> float:
    return mean_metrics(groups, scores)["map" if name in _BY_MAP else "ndcg@10"]
