"""Ranking models against BM25, on the same candidates."""

import dataclasses
import functools
import itertools
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from rerank.data.groups import Group
from rerank.evaluation.calibration import Verdict, calibration, suggest_threshold, triggering
from rerank.evaluation.metrics import (
    answerable,
    first_stage_recall,
    paired_bootstrap,
    question_metrics,
    ranked_order,
    relevant_grades,
)
from rerank.evaluation.report import Answering, Latency, Report, System
from rerank.progress import timed_calls
from rerank.ranking.hits import with_vectors
from rerank.ranking.results import Ranking
from rerank.reranker import Reranker, answer_threshold

BASELINE = "BM25"
_NOTICES_SHOWN = 3  # for each model
_FEW_QUESTIONS = 30


def compare_rankers(
    groups: Sequence[Group],
    rerankers: Mapping[str, Reranker],
    metric: str,
    threshold: float | None,
    plain: Sequence[Group] | None = None,
) -> Report:
    """Every group has first-stage scores. `plain` are BM25's own, if the groups have more."""
    # Models get BM25's order, so that their own ties cannot fall back on the source's.
    groups = list(map(_in_bm25_order, groups))
    baseline = _system(BASELINE, list(map(_in_bm25_order, plain)) if plain else groups)
    data = {
        "questions": len(groups),
        "answerable": len(baseline.ranked),
        "candidates": sum(len(group.texts) for group in groups),
        "first_stage_recall": float(np.mean([first_stage_recall(g) for g in baseline.ranked])),
    }
    report = Report("ranking", data, [baseline], metric)
    if len(baseline.ranked) < _FEW_QUESTIONS:
        report.notices.append(
            f"With fewer than {_FEW_QUESTIONS} answerable questions, even the intervals are unsure."
        )
    calls = [(group.query, _hits(group)) for group in groups]
    for name, reranker in rerankers.items():
        reranker.rank("warm up", ["The first call is slower than the rest."])
        # One question at a time, as a backend would. A call with no hits says nothing of speed.
        rankings, seconds = timed_calls(name, functools.partial(reranker.rank, field="text"), calls)
        seconds = list(itertools.compress(seconds, rankings))
        orders = ([hit.index for hit in ranking] for ranking in rankings)
        system = _system(name, list(map(_reordered, groups, orders)))
        system.gains = {
            key: paired_bootstrap(values, baseline.per_question[key])
            for key, values in system.per_question.items()
        }
        system.latency = Latency.of(seconds) if seconds else None
        own = answer_threshold(reranker) if threshold is None else threshold
        system.answering = _answering(groups, rankings, own)
        report.systems.append(system)
        report.notices += counted(name, [n for ranking in rankings for n in ranking.notices])
    return report


def counted(name: str, notices: Sequence[str]) -> list[str]:
    commonest = Counter(notices).most_common(_NOTICES_SHOWN)
    return [f"{name}: {notice}{f' ({times:,} times)' * (times > 1)}" for notice, times in commonest]


def _in_bm25_order(group: Group) -> Group:
    return _reordered(group, ranked_order(group, group.first_stage_scores or []))


def _reordered(group: Group, order: Sequence[int]) -> Group:
    names = ("labels", "first_stage_scores", "cosines", "text_ids")
    lists = {name: getattr(group, name) for name in names}
    moved = {name: [values[n] for n in order] for name, values in lists.items() if values}
    return dataclasses.replace(group, texts=[group.texts[n] for n in order], **moved)  # type: ignore[arg-type]


def _collapsed(group: Group) -> Group:
    """Sentences of one document share its id, and the document counts once, at its best rank."""
    first: dict[object, int] = {}
    for position, text_id in enumerate(group.text_ids or range(len(group.texts))):
        first.setdefault(text_id, position)
    return _reordered(group, list(first.values()))


def _system(name: str, ordered: Sequence[Group]) -> System:
    ranked = [_collapsed(ordered[n]) for n in answerable(ordered)]
    each = question_metrics(ranked, [-np.arange(len(group.texts)) for group in ranked])
    means = {key: float(values.mean()) for key, values in each.items()}
    return System(name, means, per_question=each, ranked=ranked)


def _hits(group: Group) -> list[dict[str, object]]:
    scored = zip(group.texts, group.first_stage_scores or [], strict=True)
    return with_vectors([{"text": text, "_score": score} for text, score in scored], group.cosines)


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
