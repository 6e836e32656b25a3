"""Fitting the weights that choose an answer and give its confidence."""

import json
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from benchmarks.answers._sets import Question
from rerank import Searcher
from rerank.answers import evidence, picker
from rerank.answers.confidence import Frequencies, evidence_for
from rerank.answers.evidence import Features
from rerank.answers.spans import Span
from rerank.search.answering import hits_to_read, question_of
from rerank.search.as_json import text_start

_CHOICE = (
    "lag model first spans telling pairs key flag no_identifier no_number defines rules code "
    "how_code pointer short"
)
_CONFIDENCE = (
    "bias model coverage pairs flag share span_share faq no_identifier no_number "
    "defines pointer short absent absent_in_faq"
)
# What a question counts for, if not 1: real manuals count for most, and hint3's FAQ is made up.
_COUNTS = {"hint3": 0.3, "aws-more": 3, "postgresql": 3, "postgresql-flags": 3, "gym-zh": 3}
_COUNTS |= dict.fromkeys(("faq", "faq-zh", "en-debian-faq", "zh-debian-faq"), 1.5)
_UNANSWERABLE_COUNTS = 1.5
# The labels go by words, so they pass a pointer that names its topic. And few of the questions
# have a word that their index lacks, or ask for a number that it does not give.
_MOST = {"pointer": -1.0, "no_number": -2.0, "absent": -3.0}
_LEAST = {"flag": 3.5}  # likewise, few flags have a sentence that rivals their own entry


class Case(NamedTuple):
    weight: float
    question: Question
    read: evidence.Question
    options: list[picker.Option]
    ids: list[str]  # of the ranking's hits
    frequencies: Frequencies

    def is_right(self, option: picker.Option, span: Span | None = None) -> bool:
        span, judge = span or option.span, self.question.judge
        shown = span._replace(text=f"{span.lead_in}\n{span.text}".lstrip())
        return bool(judge and judge(self.ids[option.hit.place], shown))


def cases_of(name: str, searcher: Searcher, questions: list[Question]) -> list[Case]:
    cases, stage = [], searcher.reranker.cascade.cross_encoder
    for question in questions:
        ranking = searcher.ask(question.text, top_n=None)
        read = question_of(ranking, searcher.reranker)
        options = picker.options_of(read, hits_to_read(read, ranking, text_start))
        if options and not ranking.skipped:
            if stage:
                options = picker.cross_encoded(
                    read, options, partial(stage.scorer.score, read.text)
                )
            weight = _COUNTS.get(name, 1) * (1 if question.judge else _UNANSWERABLE_COUNTS)
            ids, frequencies = [hit.id for hit in ranking], searcher.first_stage.index.frequencies
            cases.append(Case(weight, question, read, options, ids, frequencies))
    return cases


def fit(system: str, cases: list[Case]) -> None:
    """Write the weights. A cross-encoder's, which rest on few questions, stay near the others."""
    stored = json.loads(picker.FITTED.read_text())
    start = {"choice": _CHOICE, "confidence": _CONFIDENCE}
    priors = {part: dict.fromkeys(names.split(), 0.0) for part, names in start.items()}
    if system == "refined":
        priors = {part: own | {"cross_encoder": 0.2} for part, own in stored["light"].items()}
    pull = 10 if system == "refined" else 1
    choice = _choice(priors["choice"], 2 * pull, cases)
    stored[system] = {
        "choice": choice,
        "confidence": _confidence(priors["confidence"], pull, cases, choice),
    }
    picker.FITTED.write_text(json.dumps(stored, indent=2) + "\n")
    picker.fitted.cache_clear()


def _choice(prior: Features, pull: float, cases: list[Case]) -> Features:
    """Make the right options of each question likely, under a softmax over all of its options."""
    labels = [list(map(case.is_right, case.options)) for case in cases]
    cases = [case for case, own in zip(cases, labels, strict=True) if any(own)]
    right = np.concatenate([own for own in labels if any(own)])
    inputs = _matrix([option.features for case in cases for option in case.options], prior)
    starts = np.cumsum([0, *(len(case.options) for case in cases[:-1])])
    counts = np.array([case.weight for case in cases])

    def loss(weights: np.ndarray) -> float:
        odds = np.exp(inputs @ weights)
        return counts @ np.log(
            np.add.reduceat(odds, starts) / np.add.reduceat(odds * right, starts)
        )

    return _minimised(loss, prior, pull)


def _confidence(prior: Features, pull: float, cases: list[Case], choice: Features) -> Features:
    found = [(case, picker.chosen(case.read, case.options, choice)) for case in cases]
    inputs = _matrix([evidence_for(c.read, own, c.frequencies)[0] for c, own in found], prior)
    right = np.array([case.is_right(own.best, own.span) for case, own in found])
    counts, signs = np.array([case.weight for case in cases]), np.where(right, -1, 1)
    return _minimised(lambda own: counts @ np.logaddexp(0, signs * (inputs @ own)), prior, pull)


def _matrix(rows: Sequence[Features], names: Features) -> np.ndarray:
    return np.array([[row[name] for name in names] for row in rows], float)


def _minimised(loss: Callable[[np.ndarray], float], prior: Features, pull: float) -> Features:
    start = np.array(list(prior.values()))
    bounds = [(_LEAST.get(name), _MOST.get(name)) for name in prior]
    best = minimize(
        lambda own: loss(own) + pull * ((own - start) ** 2).sum() / 2, start, bounds=bounds
    )
    return dict(zip(prior, best.x.round(2).tolist(), strict=True))
