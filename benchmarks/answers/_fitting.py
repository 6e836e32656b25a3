"""Fitting the weights that choose an answer and give its confidence, for `labelled --fit`."""

import copy
import dataclasses
import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize

from benchmarks.answers._sets import Question
from rerank import Searcher
from rerank.answers import picker as choosing
from rerank.answers.per_hit import reader_for
from rerank.answers.picker import Features, Option, weighed
from rerank.answers.spans import Piece
from rerank.evaluation.thresholds import calibration
from rerank.ranking.signals import sigmoid
from rerank.search.answering import model_of
from rerank.search.as_json import text_start

FIGURES = ("right first", "right ones kept", "unanswerable refused", "ECE", "characters")
_CHOICE = {
    "light": ["lag", "model"],
    "vectors": ["lag", "model"],
    "refined": ["lag", "model", "judge"],
}
_EVIDENCE = ["bias", "model", "coverage", "share", "faq", "title", "title_share"]
_MORE_EVIDENCE = {"light": [], "vectors": ["vector"], "refined": ["judge"]}
# What a question counts for, if not 1. hint3's FAQ is made up, and the other FAQs are small.
_COUNTS = {"hint3": 0.2, **dict.fromkeys(("faq", "faq-zh", "en-debian-faq", "zh-debian-faq"), 1.5)}
_LEAST_REFUSED = 0.37  # of the questions with no answer, in every set
_FOLDS = 5
# In these sets one passage answers, so any rival is a bad sign. In a real manual several do.
# And nearly all of their questions are on topic, which hides what a vector's similarity is worth.
_BOUNDS = {"share": (None, 2.3), "vector": (0, None)}


class Outcome(NamedTuple):
    answerable: bool
    right: bool = False
    confidence: float = 0.0
    passes: bool = False  # any test of `answered` but the threshold
    characters: int = 0


class Case(NamedTuple):
    name: str  # its set's
    weight: float
    question: Question
    options: list[Option]
    reader: Any
    passes: bool

    def is_right(self, source: choosing.Source, piece: Piece) -> bool:
        return self.question.is_answered_by(source.hit.id, piece.start, piece.end)


def figures(outcomes: Sequence[Outcome], threshold: float) -> list[Any]:
    answerable, right, confidence, passes, characters = map(np.array, zip(*outcomes, strict=True))
    answered = passes & (confidence >= threshold)
    refused = "" if answerable.all() else float(1 - answered[~answerable].mean())
    return [
        float(right[answerable].mean()),
        float(answered[right].mean()),
        refused,
        calibration(confidence, right)["ece"],
        f"{characters.mean():.0f}",
    ]


def cases_of(name: str, searcher: Searcher, questions: list[Question]) -> list[Case]:
    cases, refiner = [], searcher.reranker.cascade.cross_encoder
    searcher = copy.copy(searcher)
    searcher.settings = dataclasses.replace(searcher.settings, min_confidence=0)
    for question in questions:
        ranking = searcher.ask(question.text, top_n=choosing.HITS_READ)
        reader = reader_for(question.text, model_of(searcher.reranker))
        options = choosing.options_of(question.text, [(h, text_start(h)) for h in ranking], reader)
        if refiner and options:
            options = choosing.judged(question.text, options, refiner, None)[0]
        usable = reader and options and (not refiner or "judge" in options[0].features)
        options, passes = options if usable else [], bool(ranking.answered)
        cases.append(Case(name, _COUNTS.get(name, 1), question, options, reader, passes))
    return cases


def fit(system: str, sets: dict[str, tuple[Searcher, list[Question]]]) -> dict[str, list[Outcome]]:
    """Write the weights. Return each question's outcome under weights fitted without it."""
    cases = [case for name, own in sets.items() for case in cases_of(name, *own)]
    held_out: dict[str, list[Outcome]] = {name: [] for name in sets}
    for fold in range(_FOLDS):
        weights = _weights(system, [case for n, case in enumerate(cases) if n % _FOLDS != fold])
        for case in cases[fold::_FOLDS]:
            held_out[case.name].append(_outcome(case, weights))
    weights = _weights(system, cases)
    stored = json.loads(choosing.FITTED.read_text()) | {system: weights}
    if system == "light":
        stored["threshold"] = _threshold(cases, weights)
    choosing.FITTED.write_text(json.dumps(stored, indent=2) + "\n")
    choosing.fitted.cache_clear()
    return held_out


def _weights(system: str, cases: list[Case]) -> dict[str, Features]:
    cases = [case for case in cases if case.options]
    choice = _choice(_CHOICE[system], cases)
    found = [choosing.chosen(c.question.text, c.options, choice, c.reader) for c in cases]
    names = _EVIDENCE + _MORE_EVIDENCE[system]
    inputs = np.array([[evidence[name] for name in names] for *_, evidence in found])
    right = np.array([case.is_right(*own[:2]) for case, own in zip(cases, found, strict=True)])
    counts = np.array([case.weight for case in cases])

    def loss(weights: np.ndarray) -> float:
        return counts @ np.logaddexp(0, np.where(right, -1, 1) * (inputs @ weights))

    return {"choice": choice, "confidence": _minimised(loss, names)}


def _choice(names: list[str], cases: list[Case]) -> Features:
    """Make the right options of each question likely, under a softmax over all of its options."""
    labels = [[case.is_right(*option[:2]) for option in case.options] for case in cases]
    cases = [case for case, own in zip(cases, labels, strict=True) if any(own)]
    right = np.concatenate([own for own in labels if any(own)])
    inputs = np.array([[o.features[name] for name in names] for c in cases for o in c.options])
    starts = np.cumsum([0, *(len(case.options) for case in cases[:-1])])
    counts = np.array([case.weight for case in cases])

    def loss(weights: np.ndarray) -> float:
        sums = inputs @ weights
        of_right = np.logaddexp.reduceat(np.where(right, sums, -np.inf), starts)
        return counts @ (np.logaddexp.reduceat(sums, starts) - of_right)

    return _minimised(loss, names)


def _minimised(loss: Any, names: list[str]) -> Features:
    bounds = [_BOUNDS.get(name, (None, None)) for name in names]
    best = minimize(lambda own: loss(own) + own @ own / 2, np.zeros(len(names)), bounds=bounds).x
    return dict(zip(names, best.round(3).tolist(), strict=True))


def _outcome(case: Case, weights: dict[str, Features]) -> Outcome:
    if not case.options:
        return Outcome(case.question.answerable)
    source, piece, evidence = choosing.chosen(
        case.question.text, case.options, weights["choice"], case.reader
    )
    confidence = float(sigmoid(weighed([evidence], weights["confidence"]))[0])
    right = case.is_right(source, piece)
    return Outcome(case.question.answerable, right, confidence, case.passes, len(piece.text))


def _threshold(cases: list[Case], weights: dict[str, Features]) -> float:
    """The lowest that refuses enough in every set, so that few right answers are lost."""
    wrong: dict[str, list[float]] = {}
    for case in cases:
        if not case.question.answerable:
            wrong.setdefault(case.name, []).append(_outcome(case, weights).confidence * case.passes)
    least = max(np.quantile(own, _LEAST_REFUSED) for own in wrong.values())
    return float(np.ceil(200 * least) / 200)
