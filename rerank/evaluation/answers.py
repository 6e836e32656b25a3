"""How good `ask`'s answer is on labelled questions, and the confidence to ask of it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from rerank.evaluation.contest import Contest
from rerank.evaluation.labels.groups import Group
from rerank.evaluation.metrics import relevant_grades
from rerank.evaluation.thresholds import Verdict, suggest_threshold
from rerank.ranking.reranker import Reranker
from rerank.ranking.results import BestAnswer, Ranking
from rerank.search.answering import threshold_of, with_answers


@dataclass(frozen=True)
class Trade:
    """What one threshold gives. A share is None if there is no such question."""

    min_confidence: float
    kept: float | None  # of the right answers
    refused: float | None  # of the questions that have no answer
    wrong_refused: float | None  # of the wrong answers to the other questions


@dataclass(frozen=True)
class Answers:
    """An answer is right if the hit that it stands in is relevant."""

    right_first: float  # of the questions that have an answer, whatever its confidence
    current: Trade
    suggested: Trade  # chosen on these same questions, so a little flattered
    rule: str  # by which it was chosen


def judge_answers(
    contest: Contest, rankings: Sequence[Ranking], reranker: Reranker
) -> Answers | None:
    verdicts = []
    for group, ranking in zip(contest.groups, rankings, strict=True):
        answer = _answer(contest, group, ranking, reranker)
        right = answer is not None and group.labels[answer.hit.index] > 0
        confidence = -1.0 if answer is None or answer.confidence is None else answer.confidence
        verdicts.append(Verdict(confidence, right, bool(relevant_grades(group))))
    if all(verdict.confidence < 0 for verdict in verdicts):
        return None
    current = threshold_of(reranker) if contest.min_confidence is None else contest.min_confidence
    suggested, rule = suggest_threshold(verdicts)
    right_first = _share(verdict.correct for verdict in verdicts if verdict.answerable) or 0.0
    return Answers(right_first, _trade(verdicts, current), _trade(verdicts, suggested), rule)


def _answer(
    contest: Contest, group: Group, ranking: Ranking, reranker: Reranker
) -> BestAnswer | None:
    return with_answers(
        ranking,
        reranker,
        title_end=lambda hit: group.title_ends[hit.index] if group.title_ends else 0,
        frequencies=contest.frequencies,
        page=slice(0),
    ).answer


def _trade(verdicts: list[Verdict], least: float) -> Trade:
    return Trade(
        least,
        _share(v.confidence >= least for v in verdicts if v.correct),
        _share(v.confidence < least for v in verdicts if not v.answerable),
        _share(v.confidence < least for v in verdicts if v.answerable and not v.correct),
    )


def _share(values: Iterable[bool]) -> float | None:
    own = list(values)
    return sum(own) / len(own) if own else None
