"""What `evaluate` returns."""

import itertools
import os
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rerank.errors import InputError
from rerank.evaluation import exports, sheet
from rerank.evaluation.answers import Answers
from rerank.evaluation.labels.groups import Group
from rerank.evaluation.metrics import Interval, paired_bootstrap
from rerank.evaluation.thresholds import Triggering


class Latency(NamedTuple):
    """Milliseconds for one question, or for one pair to classify."""

    median: float
    p95: float

    @classmethod
    def of(cls, seconds: list[float]) -> "Latency":
        return cls(*(1000 * np.quantile(seconds, [0.5, 0.95])).tolist())


class Moved(NamedTuple):
    first_hit: float  # the share of questions where it changed
    first_page: float  # the mean share of the first ten hits that are new


@dataclass
class Answering:
    """How far a model's `relevance` can be trusted."""

    calibration: dict[str, Any]
    current: Triggering  # at the model's own threshold, or at the one asked for
    suggested: Triggering  # chosen on these same questions, so a little flattered
    rule: str  # by which it was chosen


@dataclass
class System:
    name: str
    metrics: dict[str, float]
    gains: dict[str, Interval] = field(default_factory=dict)  # over the baseline, with 95% bounds
    latency: Latency | None = None
    answering: Answering | None = None
    moved: Moved | None = None
    # For a ranker, one entry for each question that has a relevant document.
    per_question: dict[str, np.ndarray] = field(default_factory=dict, repr=False)
    ranked: list[Group] = field(default_factory=list, repr=False)
    answers: Answers | None = None  # what `ask` would make of these rankings


@dataclass
class Report:
    """`systems[0]` is the baseline: BM25 or your search, or for classifiers the commonest label."""

    task: str  # "ranking" or "classification"
    data: dict[str, float]  # counts, and the first stage's recall
    systems: list[System]
    metric: str  # the one that `changes` and `plot` go by
    notices: list[str] = field(default_factory=list)
    judged_by: str = "labels"  # or "clicks", or "model"
    caution: str = ""  # what a verdict from those two cannot tell

    def __getitem__(self, name: str) -> System:
        return {system.name: system for system in self.systems}[name]

    def __iter__(self) -> Iterator[str]:
        """Yield the systems' names, as a mapping would."""
        return (system.name for system in self.systems)

    def changes(self, name: str, count: int = 5) -> dict[str, list[dict[str, Any]]]:
        """Return the questions that a model most "helped" and most "hurt", against BM25."""
        self._need_ranking("Listing questions")
        baseline, system = self.systems[0], self[name]
        before, after = baseline.per_question[self.metric], system.per_question[self.metric]

        def described(n: int) -> dict[str, Any]:
            return {
                "id": system.ranked[n].id,
                "query": system.ranked[n].query,
                "before": float(before[n]),
                "after": float(after[n]),
                "first_before": next(iter(baseline.ranked[n].texts), ""),
                "first_after": next(iter(system.ranked[n].texts), ""),
            }

        return {
            kind: [described(n) for n in np.argsort(-gain, kind="stable")[:count] if gain[n] > 1e-9]
            for kind, gain in (("helped", after - before), ("hurt", before - after))
        }

    def gain(self, name: str, over: str, metric: str | None = None) -> Interval:
        """Return how much better one system is than another, with its 95% interval."""
        self._need_ranking("A comparison by question")
        figures = [self[own].per_question for own in (name, over)]
        if (metric := metric or self.metric) not in figures[0]:
            raise InputError(f"The report has no {metric!r}. It has: {', '.join(figures[0])}.")
        return paired_bootstrap(figures[0][metric], figures[1][metric])

    def comparisons(self) -> list[tuple[str, str, Interval]]:
        """Each model against each that was named before it."""
        names = [system.name for system in self.systems[1:] if self.task == "ranking"]
        return [(new, old, self.gain(new, old)) for old, new in itertools.combinations(names, 2)]

    def to_dict(self, changes: int = 0) -> dict[str, Any]:
        """Return plain JSON types, with that many of each model's `changes`."""
        systems = []
        for system in self.systems:
            entry: dict[str, Any] = {
                "name": system.name,
                "metrics": system.metrics,
                "gains": {name: gain._asdict() for name, gain in system.gains.items()},
                "latency_ms": system.latency and system.latency._asdict(),
                "answering": system.answering and asdict(system.answering),
                "answers": system.answers and asdict(system.answers),
                "moved": system.moved and system.moved._asdict(),
            }
            if changes and system is not self.systems[0]:
                entry |= self.changes(system.name, changes)
            systems.append(entry)
        return {
            "task": self.task,
            "metric": self.metric,
            "data": self.data,
            "systems": systems,
            "comparisons": [
                {"name": name, "over": over, **gain._asdict()}
                for name, over, gain in self.comparisons()
            ],
            "notices": self.notices,
            "judged_by": self.judged_by,
            "caution": self.caution,
        }

    def write_sheet(self, path: str | os.PathLike[str]) -> None:
        """Write the pairs on which the first model and the baseline differ most, for grading."""
        self._need_ranking("A sheet")
        sheet.write_sheet(Path(path), self.systems[0].ranked, self.systems[:2][-1].ranked)

    def write_trec(self, folder: str | os.PathLike[str]) -> None:
        """Write a run file for each system, and qrels.txt, for trec_eval and its like."""
        self._need_ranking("A TREC run")
        exports.write_trec(Path(folder), {system.name: system.ranked for system in self.systems})

    def plot(self, path: str | os.PathLike[str]) -> None:
        """Draw quality against latency, in the format that the file's ending names."""
        baseline, *models = self.systems
        points = {s.name: (s.latency.median, s.metrics[self.metric]) for s in models if s.latency}
        unit = "question" if self.task == "ranking" else "pair"
        line = baseline.name, baseline.metrics[self.metric]
        exports.plot(
            Path(path), points, line, (f"Milliseconds per {unit}", metric_title(self.metric))
        )

    def _need_ranking(self, what: str) -> None:
        if self.task != "ranking":
            raise InputError(
                f"{what} needs ranking models, and these are classifiers. Leave it out."
            )


def metric_title(metric: str) -> str:
    """Spell a metric as tables do."""
    if metric.startswith("f1:"):
        return f"F1 {metric[3:]}"
    spelt = {"ndcg@10": "nDCG@10", "accuracy": "Accuracy", "macro_f1": "Macro F1"}
    return spelt.get(metric, metric.upper())
