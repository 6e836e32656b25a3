"""Ranking models against a search, on the same candidates."""

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from rerank.evaluation.answers import judge_answers
from rerank.evaluation.contest import BASELINE, Contest, per_question
from rerank.evaluation.labels.groups import Group
from rerank.evaluation.metrics import first_stage_recall, paired_bootstrap, relevant_grades
from rerank.evaluation.report import Answering, Latency, Moved, Report, System
from rerank.evaluation.thresholds import Verdict, calibration, suggest_threshold, triggering
from rerank.ranking.memory import same_question
from rerank.ranking.reranker import Reranker
from rerank.ranking.results import Ranking

_NOTICES_SHOWN = 3  # for each model
FEW_QUESTIONS = 30
_FIRST_PAGE = 10


def compare_rankers(
    contest: Contest, rerankers: Mapping[str, Reranker], metric: str, threshold: float | None
) -> Report:
    runs = {}
    for name, reranker in rerankers.items():
        reranker.rank("warm up", ["The first call is slower than the rest."])
        runs[name] = contest.rank_all(name, reranker)
    contest.ask_judge(rankings for rankings, _ in runs.values())
    baseline = _system(contest.name, contest.baseline, contest.seconds)
    report = _report(contest, baseline, metric)
    for name, (rankings, seconds) in runs.items():
        reranker, ordered = rerankers[name], contest.ordered(rankings)
        # A call with no hits says nothing of speed.
        system = _system(name, ordered, list(itertools.compress(seconds, rankings)))
        system.gains = {
            key: paired_bootstrap(values, baseline.per_question[key])
            for key, values in system.per_question.items()
        }
        system.moved = _moved(contest.baseline, ordered)
        if report.judged_by == "labels":
            own = reranker.cascade.answer_threshold if threshold is None else threshold
            system.answering = _answering(contest.groups, rankings, own)
            if contest.name == BASELINE:  # a proxy gives no answer
                system.answers = judge_answers(contest, rankings, reranker)
        report.systems.append(system)
        report.notices += counted(name, [n for ranking in rankings for n in ranking.notices])
        report.notices += _leak_notices(name, reranker, contest.groups)
    report.notices += contest.notices
    return report


def _report(contest: Contest, baseline: System, metric: str) -> Report:
    data = {
        "questions": len(contest.groups),
        "answerable": len(baseline.ranked),
        "candidates": sum(len(group.texts) for group in contest.groups),
        "first_stage_recall": float(np.mean([first_stage_recall(g) for g in baseline.ranked])),
    }
    report = Report("ranking", data, [baseline], metric, judged_by=contest.judged_by)
    if contest.judge:
        report.caution = contest.judge.caution()
    elif contest.judged_by == "clicks":
        report.caution = "The verdict is from clicks, and only on results that users were shown."
    if len(baseline.ranked) < FEW_QUESTIONS:
        report.notices.append(
            f"With fewer than {FEW_QUESTIONS} answerable questions, even the intervals are unsure."
        )
    return report


def _leak_notices(name: str, reranker: Reranker, groups: Sequence[Group]) -> list[str]:
    memory = reranker.cascade.profile.memory
    known = {same_question(one.question) for one in memory.judged} if memory else set()
    seen = sum(same_question(group.query) in known for group in groups)
    notice = (
        f"{name}: its profile remembers the answers to {seen:,} of these questions, so its figures "
        "are too high for new ones. Evaluate on questions that it was not tuned on."
    )
    return [notice] * bool(seen)


def _moved(before: Sequence[Group], after: Sequence[Group]) -> Moved:
    pages = [
        (old.text_ids[:_FIRST_PAGE], new.text_ids[:_FIRST_PAGE])
        for old, new in zip(before, after, strict=True)
    ]
    return Moved(
        float(np.mean([old[:1] != new[:1] for old, new in pages])),
        float(np.mean([len(set(new) - set(old)) / max(1, len(new)) for old, new in pages])),
    )


def counted(name: str, notices: Sequence[str]) -> list[str]:
    commonest = Counter(notices).most_common(_NOTICES_SHOWN)
    return [f"{name}: {notice}{f' ({times:,} times)' * (times > 1)}" for notice, times in commonest]


def _system(name: str, ordered: Sequence[Group], seconds: list[float]) -> System:
    ranked, each = per_question(ordered)
    means = {key: float(values.mean()) for key, values in each.items()}
    latency = Latency.of(seconds) if seconds else None
    return System(name, means, latency=latency, per_question=each, ranked=ranked)


def _answering(
    groups: Sequence[Group], rankings: Sequence[Ranking], threshold: float
) -> Answering | None:
    relevance: list[float] = []
    labels, verdicts = [], []
    for group, ranking in zip(groups, rankings, strict=True):
        scored = {hit.index: hit.relevance for hit in ranking if hit.relevance is not None}
        relevance += scored.values()
        labels += [group.labels[index] for index in scored]
        correct = bool(ranking) and group.labels[ranking[0].index] > 0
        # A question with no scored hit is below every threshold.
        confidence = max(scored.values(), default=-1.0)
        verdicts.append(Verdict(confidence, correct, bool(relevant_grades(group))))
    if not relevance:
        return None
    suggested, rule = suggest_threshold(verdicts)
    current, best = triggering(verdicts, threshold), triggering(verdicts, suggested)
    return Answering(calibration(relevance, labels), current, best, rule)
