"""Ranking models against a search, on the same candidates."""

import dataclasses
import itertools
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from rerank.data.groups import Group
from rerank.evaluation import weights
from rerank.evaluation.answers import TitleEnds, judge_answers
from rerank.evaluation.judge import Judge, with_grades
from rerank.evaluation.metrics import (
    answerable,
    first_stage_recall,
    paired_bootstrap,
    question_metrics,
    ranked_order,
    relevant_grades,
)
from rerank.evaluation.report import Answering, Latency, Moved, Report, System
from rerank.evaluation.thresholds import Verdict, calibration, suggest_threshold, triggering
from rerank.progress import timed_calls
from rerank.ranking.reranker import Reranker, blend_options
from rerank.ranking.results import Ranking

BASELINE, THEIR_BASELINE = "BM25", "your search"
_NOTICES_SHOWN = 3  # for each model
_FEW_QUESTIONS = 30
_FIRST_PAGE = 10


@dataclasses.dataclass
class Contest:
    groups: Sequence[Group]  # what the models are given, in the first stage's order
    baseline: Sequence[Group]  # the same, unless the models are given more
    rank: Callable[[Reranker, int, float | None], Ranking]  # a group, with a weight if not its own
    name: str = BASELINE
    title_ends: TitleEnds = dataclasses.field(default_factory=dict)
    min_confidence: float | None = None  # the user's setting

    @classmethod
    def with_bm25(cls, groups: Sequence[Group], plain: Sequence[Group] | None = None) -> "Contest":
        # Models get BM25's order, so that their own ties cannot fall back on the source's.
        ordered = list(map(_in_bm25_order, groups))
        hits = list(map(Group.hits, ordered))

        def rank(reranker: Reranker, number: int, weight: float | None) -> Ranking:
            options = blend_options("bm25", weight)
            return reranker.rank(ordered[number].query, hits[number], field="text", **options)

        return cls(ordered, list(map(_in_bm25_order, plain)) if plain else ordered, rank)

    def ordered(self, number: int, ranking: Ranking) -> Group:
        group = self.groups[number]
        return group.only([hit.index for hit in ranking]) if ranking else group


def compare_rankers(
    contest: Contest,
    rerankers: Mapping[str, Reranker],
    metric: str,
    threshold: float | None,
    judge: Judge | None = None,
) -> Report:
    orders: dict[str | float, Sequence[Group]] = {contest.name: contest.baseline}
    runs = {}
    for name, reranker in rerankers.items():
        reranker.rank("warm up", ["The first call is slower than the rest."])
        # One question at a time, as a backend would.
        calls = [(reranker, number, None) for number in range(len(contest.groups))]
        runs[name] = timed_calls(name, contest.rank, calls)
        orders[name] = list(itertools.starmap(contest.ordered, enumerate(runs[name][0])))
    cascades = {name: reranker.cascade for name, reranker in rerankers.items()}
    tuned = next((name for name, own in cascades.items() if own.model and not own.refiner), None)
    if tuned and len(contest.groups) >= weights.FEWEST_QUESTIONS:
        orders |= _by_weight(contest, rerankers[tuned])
    if judge:
        graded = judge.grades(list(orders.values()))
        orders = {key: with_grades(groups, graded) for key, groups in orders.items()}
    systems = {key: _system(str(key), groups) for key, groups in orders.items()}
    report = _report(contest, systems[contest.name], metric, judge)
    baseline = report.systems[0]
    for name, (rankings, seconds) in runs.items():
        system = systems[name]
        system.gains = {
            key: paired_bootstrap(values, baseline.per_question[key])
            for key, values in system.per_question.items()
        }
        system.moved = _moved(orders[contest.name], orders[name])
        # A call with no hits says nothing of speed.
        seconds = list(itertools.compress(seconds, rankings))
        system.latency = Latency.of(seconds) if seconds else None
        if report.judged_by == "labels":
            own = cascades[name].answer_threshold if threshold is None else threshold
            system.answering = _answering(contest.groups, rankings, own)
        if report.judged_by == "labels" and contest.name == BASELINE:  # a proxy gives no answer
            system.answers = judge_answers(
                contest.groups,
                rankings,
                rerankers[name],
                contest.title_ends,
                contest.min_confidence,
            )
        report.systems.append(system)
        report.notices += counted(name, [n for ranking in rankings for n in ranking.notices])
    if tuned and weights.WEIGHTS[0] in systems:
        figures = {key: system.per_question[metric] for key, system in systems.items()}
        report.recommendation = weights.recommend(
            tuned,
            [group.query for group in baseline.ranked],
            {weight: figures[weight] for weight in weights.WEIGHTS},
            figures[tuned],
            figures[contest.name],
        )
    return report


def _report(contest: Contest, baseline: System, metric: str, judge: Judge | None) -> Report:
    data = {
        "questions": len(contest.groups),
        "answerable": len(baseline.ranked),
        "candidates": sum(len(group.texts) for group in contest.groups),
        "first_stage_recall": float(np.mean([first_stage_recall(g) for g in baseline.ranked])),
    }
    report = Report("ranking", data, [baseline], metric)
    if judge:
        report.judged_by, report.caution = "model", judge.caution()
    elif contest.groups[0].shown is not None:
        report.judged_by = "clicks"
        report.caution = (
            "The verdict is from clicks, and only on the results that users were shown."
        )
    if len(baseline.ranked) < _FEW_QUESTIONS:
        report.notices.append(
            f"With fewer than {_FEW_QUESTIONS} answerable questions, even the intervals are unsure."
        )
    return report


def _by_weight(contest: Contest, reranker: Reranker) -> dict[str | float, Sequence[Group]]:
    assert reranker.cascade.model
    remembering = weights.remembering(reranker.cascade.model.scorer)

    def orders(number: int) -> list[Group]:
        rankings = (contest.rank(remembering, number, weight) for weight in weights.WEIGHTS)
        return [contest.ordered(number, ranking) for ranking in rankings]

    calls = [(number,) for number in range(len(contest.groups))]
    each = timed_calls("Trying weights", orders, calls)[0]
    return dict(zip(weights.WEIGHTS, zip(*each, strict=True), strict=True))


def _moved(before: Sequence[Group], after: Sequence[Group]) -> Moved:
    pages = [
        ((old.text_ids or [])[:_FIRST_PAGE], (new.text_ids or [])[:_FIRST_PAGE])
        for old, new in zip(before, after, strict=True)
    ]
    return Moved(
        float(np.mean([old[:1] != new[:1] for old, new in pages])),
        float(np.mean([len(set(new) - set(old)) / max(1, len(new)) for old, new in pages])),
    )


def counted(name: str, notices: Sequence[str]) -> list[str]:
    commonest = Counter(notices).most_common(_NOTICES_SHOWN)
    return [f"{name}: {notice}{f' ({times:,} times)' * (times > 1)}" for notice, times in commonest]


def _in_bm25_order(group: Group) -> Group:
    return group.only(ranked_order(group, group.first_stage_scores or []))


def _collapsed(group: Group) -> Group:
    """Sentences of one document share its id, and the document counts once, at its best rank.

    Clicks say nothing of a result that was never shown, so it neither helps nor hurts.
    """
    first: dict[object, int] = {}
    for position, text_id in enumerate(group.text_ids or range(len(group.texts))):
        if group.shown is None or text_id in group.shown:
            first.setdefault(text_id, position)
    return group.only(list(first.values()))


def _system(name: str, ordered: Sequence[Group]) -> System:
    ranked = [_collapsed(ordered[n]) for n in answerable(ordered)]
    each = question_metrics(ranked, [-np.arange(len(group.texts)) for group in ranked])
    if ranked[0].shown is not None:  # the other metrics would count any click as much as many
        shares = np.array([group.weight for group in ranked])
        each = {"ndcg@10": each["ndcg@10"] * shares / shares.mean()}
    means = {key: float(values.mean()) for key, values in each.items()}
    return System(name, means, per_question=each, ranked=ranked)


def _answering(
    groups: Sequence[Group], rankings: Sequence[Ranking], threshold: float
) -> Answering | None:
    relevance: list[float] = []
    labels, verdicts = [], []
    for group, ranking in zip(groups, rankings, strict=True):
        given = group.labels or []
        scored = {hit.index: hit.relevance for hit in ranking if hit.relevance is not None}
        relevance += scored.values()
        labels += [given[index] for index in scored]
        correct = bool(ranking) and given[ranking[0].index] > 0
        # A question with no scored hit is below every threshold.
        confidence = max(scored.values(), default=-1.0)
        verdicts.append(Verdict(confidence, correct, bool(relevant_grades(group))))
    if not relevance:
        return None
    suggested, rule = suggest_threshold(verdicts)
    current, best = triggering(verdicts, threshold), triggering(verdicts, suggested)
    return Answering(calibration(relevance, labels), current, best, rule)
