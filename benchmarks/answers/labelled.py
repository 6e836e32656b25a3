"""How often `ask` has the right answer first, and whether it knows when it has none.

The manuals are those of Debian's postgresql-doc, python-django-doc, apache2-doc and valgrind.
`--fit` first refits the weights and writes them into the package. Run it whenever a shipped model
or score fusion has changed: once as it is, and then with `--refine`.
"""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.answers._fitting import cases_of, fit
from benchmarks.answers._sets import FITTED_TO, READERS, Folders, Question
from benchmarks.command import parser_for, print_header, print_row
from benchmarks.sets import MINILM, Remembered, spread_over
from rerank import Reranker, Searcher
from rerank.answers.spans import Span
from rerank.evaluation.thresholds import calibration
from rerank.search.as_json import text_start

_FIGURES = ("right first", "sure ones right", "right ones kept", "unanswerable refused", "ECE")
_OFF_TOPIC = 8  # questions that each set borrows from another, for the fit


def outcome(searcher: Searcher, question: Question) -> tuple[bool, bool, bool, float]:
    """Return whether it has an answer, whether ours is right and sure, and the confidence."""
    ranking, judge = searcher.ask(question.text), question.judge
    if not (answer := ranking.answer):
        return bool(judge), False, False, 0
    start, end = (at - text_start(answer.hit) for at in (answer.start, answer.end))
    right = bool(judge and judge(answer.id, Span(answer.text, start, end)))
    return bool(judge), right, bool(ranking.answered), answer.confidence or 0


def figures(searcher: Searcher, questions: list[Question]) -> list[Any]:
    outcomes = [outcome(searcher, question) for question in questions]
    answerable, right, sure, confidence = map(np.array, zip(*outcomes, strict=True))
    shares = right[answerable], right[sure], sure[right], ~sure[~answerable]
    return [
        f"{answerable.sum()}, {(~answerable).sum()}",
        *(float(own.mean()) if len(own) else "" for own in shares),
        calibration(confidence, right)["ece"],
    ]


def is_chinese(name: str) -> bool:
    return "zh" in name or name == "cmrc"


def main() -> None:
    parser = parser_for(__doc__, "data", "limit", "model", "cache")
    parser.add_argument("--docs", type=Path, default=Path("/usr/share/doc"))
    parser.add_argument("--sets", nargs="+", choices=READERS, default=list(READERS))
    parser.add_argument("--refine", action="store_true", help="with MiniLM, so in English only")
    parser.add_argument("--fit", action="store_true")
    given = parser.parse_args()
    refine = Remembered(MINILM, given.cache, int8=True) if given.refine else None
    reranker = Reranker(given.model, refine=refine, threads=1)
    folders, searchers, asked = Folders(given.data, given.docs), {}, {}
    with tempfile.TemporaryDirectory() as home:
        for name in (name for name in given.sets if not (refine and is_chinese(name))):
            records, questions = READERS[name](folders, name)
            searchers[name] = Searcher(name, home=home, reranker=reranker)
            searchers[name].add(records, allow_errors=True)
            asked[name] = spread_over(questions, given.limit)
        if given.fit:
            cases = []
            for name in filter(asked.__contains__, FITTED_TO):
                other = ("cmrc", "faq-zh") if is_chinese(name) else ("squad", "faq")
                borrowed = spread_over(asked.get(other[name == other[0]], []), _OFF_TOPIC)
                off_topic = [Question(one.text, None) for one in borrowed]
                cases += cases_of(name, searchers[name], asked[name] + off_topic)
            fit("refined" if refine else "light", cases)
        print_header(["set", "questions with an answer, and without", *_FIGURES])
        for name, searcher in searchers.items():
            print_row(name, *figures(searcher, asked[name]))
