"""Questions with their candidates, for rankers to order, and the figures of an order."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from rerank.answers.confidence import Frequencies
from rerank.evaluation.judge import Judge, with_grades
from rerank.evaluation.labels.groups import Group
from rerank.evaluation.metrics import answerable, question_metrics, ranked_order
from rerank.progress import timed_calls
from rerank.ranking.memory import index_of
from rerank.ranking.reranker import Reranker, changed
from rerank.ranking.results import Ranking
from rerank.ranking.stage import Stage
from rerank.scorers.base import Request, Scores

BASELINE, THEIR_BASELINE = "BM25", "your search"


@dataclasses.dataclass
class Contest:
    groups: Sequence[Group]  # what the models are given, in the first stage's order
    baseline: Sequence[Group]  # the same, unless the models are given more
    rank: Callable[[Reranker, int], Ranking]  # a group, by its number
    name: str = BASELINE
    indexes: list[str] = dataclasses.field(default_factory=list)  # as named, and as hits name it
    seconds: list[float] = dataclasses.field(default_factory=list)  # of each search
    notices: list[str] = dataclasses.field(default_factory=list)
    judge: Judge | None = None
    frequencies: Frequencies | None = None  # of words in the index, for an answer's confidence
    min_confidence: float | None = None  # the user's setting

    @classmethod
    def with_bm25(cls, groups: Sequence[Group], plain: Sequence[Group] | None = None) -> "Contest":
        # Models get BM25's order, so that their own ties cannot fall back on the source's.
        ordered = list(map(_in_bm25_order, groups))
        hits = list(map(Group.hits, ordered))

        def rank(reranker: Reranker, number: int) -> Ranking:
            return reranker.rank(ordered[number].query, hits[number])

        return cls(ordered, list(map(_in_bm25_order, plain)) if plain else ordered, rank)

    def rank_all(self, title: str, reranker: Reranker) -> tuple[list[Ranking], list[float]]:
        """One question at a time, as a backend would. Also return each one's seconds."""
        return timed_calls(title, self.rank, [(reranker, n) for n in range(len(self.groups))])

    def ordered(self, rankings: Sequence[Ranking]) -> list[Group]:
        each = zip(self.groups, rankings, strict=True)
        return [group.only([hit.index for hit in own]) if own else group for group, own in each]

    def ask_judge(self, runs: Iterable[Sequence[Ranking]]) -> None:
        """If there is a judge, it labels the first hits of the baseline and of each run."""
        if self.judge:
            grades = self.judge.grades([self.baseline, *map(self.ordered, runs)])
            self.groups = list(map(with_grades, self.groups, grades))
            self.baseline = list(map(with_grades, self.baseline, grades))

    @property
    def judged_by(self) -> str:
        if self.judge:
            return "model"
        return "labels" if self.groups[0].shown is None else "clicks"


def index_names(searched: str, hits: Iterable[Any]) -> list[str]:
    return list(dict.fromkeys([searched, *filter(None, map(index_of, hits))]))


def per_question(ordered: Sequence[Group]) -> tuple[list[Group], dict[str, np.ndarray]]:
    """Return the answerable questions as they are counted, and each metric for each of them."""
    ranked = [_collapsed(ordered[n]) for n in answerable(ordered)]
    each = question_metrics(ranked, [-np.arange(len(group.texts)) for group in ranked])
    if ranked[0].shown is not None:  # the other metrics would count any click as much as many
        shares = np.array([group.weight for group in ranked])
        each = {"ndcg@10": each["ndcg@10"] * shares / shares.mean()}
    return ranked, each


def measured_once(reranker: Reranker) -> Reranker:
    """Return a twin that scores the same hits once, however many weights are tried on it."""
    stages = {name: own for name, own in vars(reranker.cascade).items() if isinstance(own, Stage)}
    kept: Any = {name: _Remembering(own.scorer) for name, own in stages.items()}
    return changed(
        reranker, **{name: dataclasses.replace(stages[name], scorer=kept[name]) for name in kept}
    )


class _Remembering:
    def __init__(self, scorer: Any) -> None:
        self._scorer = scorer
        self._calls: dict[int, Scores] = {}
        self.in_language = functools.cache(lambda code: _Remembering(scorer.in_language(code)))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._scorer, name)

    def score_many(self, requests: Sequence[Request], deadline: float | None) -> list[Scores]:
        keys = [hash((query, *texts)) for query, texts in requests]
        for key, request in zip(keys, requests, strict=True):
            if key not in self._calls:
                [self._calls[key]] = self._scorer.score_many([request], deadline)
        return [self._calls[key] for key in keys]


def _in_bm25_order(group: Group) -> Group:
    return group.only(ranked_order(group, group.first_stage_scores))


def _collapsed(group: Group) -> Group:
    """Sentences of one document share its id, and the document counts once, at its best rank.

    Clicks say nothing of a result that was never shown, so it neither helps nor hurts.
    """
    first: dict[object, int] = {}
    for position, text_id in enumerate(group.text_ids or range(len(group.texts))):
        if group.shown is None or text_id in group.shown:
            first.setdefault(text_id, position)
    return group.only(list(first.values()))
