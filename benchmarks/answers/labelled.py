"""How often `ask` has the right answer first, and whether it knows when it has none.

`--fit` first refits those systems' weights, and with `light` the threshold, and writes them into
the package. Run it whenever a shipped model or score fusion has changed.
"""

import argparse
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import numpy as np

from benchmarks.answers._fitting import FIGURES, Outcome, figures, fit
from benchmarks.answers._sets import READERS, REPORTED_ONLY, AnswerSet, Question
from benchmarks.command import parser_for, print_header, print_row
from benchmarks.sets import (
    MINILM,
    Remembered,
    spread_over,
)
from rerank import Reranker, Searcher
from rerank.answers.picker import fitted
from rerank.search.as_json import text_start

SYSTEMS = ("light", "vectors", "refined")
_CHINESE = ("cmrc", "faq-zh")  # left out of `refined`, whose model is English


def searchers(
    system: str, sets: dict[str, AnswerSet], reranker: Reranker, home: Path
) -> Iterator[tuple[str, Searcher]]:
    for name, own in sets.items():
        if system != "refined" or name not in _CHINESE:
            index = f"{name}-vectors" if system == "vectors" else name
            searcher = Searcher(index, home=home, reranker=reranker)
            searcher.add(own.records, vectors=system == "vectors")
            yield name, searcher


def outcome(searcher: Searcher, question: Question) -> Outcome:
    if not (answer := (ranking := searcher.ask(question.text)).answer):
        return Outcome(question.answerable)
    start, end = (at - text_start(answer.hit) for at in (answer.start, answer.end))
    right = question.is_answered_by(answer.id, start, end)
    confidence = answer.confidence or 0.0
    return Outcome(question.answerable, right, confidence, bool(ranking.answered), len(answer.text))


def print_outcomes(system: str, outcomes: dict[str, list[Outcome]]) -> None:
    for name, own in outcomes.items():
        print_row(system, name, *figures(own, fitted()["threshold"]))


def print_speed(sets: dict[str, AnswerSet], reranker: Reranker, home: Path) -> None:
    """Each question is asked with and without the search for its answer, in turn."""
    print_header(["set", "ms without the answer", "ms with it", "ratio"])
    without = mock.patch("rerank.search.answering.best_answer", lambda *_: (None, []))
    for name, searcher in searchers("light", sets, reranker, home):
        questions = [question.text for question in sets[name].questions[:200]]

        def seconds(question: str, searcher: Searcher = searcher) -> float:
            started = time.process_time()
            searcher.ask(question)
            return time.process_time() - started

        list(map(seconds, questions))
        pairs = [(without(seconds)(question), seconds(question)) for question in questions]
        before, after = 1000 * np.mean(pairs, axis=0)
        print_row(name, f"{before:.1f}", f"{after:.1f}", f"{after / before:.2f}")


def run(given: argparse.Namespace, home: Path) -> None:
    whole = {name: READERS[name](given.data, name) for name in given.sets}
    sets = {
        n: AnswerSet(s.records, spread_over(s.questions, given.limit)) for n, s in whole.items()
    }
    if given.speed:
        return print_speed(sets, Reranker(given.model, threads=1), home)
    print_header(["system", "set", *FIGURES])
    for system in given.systems:
        refine = Remembered(MINILM, given.cache, int8=True) if system == "refined" else None
        own = dict(searchers(system, sets, Reranker(given.model, refine=refine, threads=1), home))
        if given.fit:
            chosen_on = {n: (own[n], sets[n].questions) for n in own if n not in REPORTED_ONLY}
            print_outcomes(f"{system}, cross-validated", fit(system, chosen_on))
        for name, searcher in own.items():
            print_outcomes(system, {name: [outcome(searcher, q) for q in sets[name].questions]})


def main() -> None:
    parser = parser_for(__doc__, "data", "limit", "model", "cache")
    parser.add_argument("--systems", nargs="+", choices=SYSTEMS, default=["light"])
    parser.add_argument("--sets", nargs="+", choices=READERS, default=list(READERS))
    parser.add_argument("--fit", action="store_true")
    parser.add_argument("--speed", action="store_true", help="time the answer instead")
    with tempfile.TemporaryDirectory() as home:
        run(parser.parse_args(), Path(home))
