"""Whether `ask` refuses questions that are off topic, and how well `relevance` is calibrated."""

import tempfile

import numpy as np

from benchmarks.command import parser_for, print_header, print_row
from rerank import Reranker, Searcher, evaluate
from rerank.evaluation.labels.judgements import read_questions
from rerank.scorers.light.folder import SHIPPED


def main() -> None:
    parser = parser_for(__doc__, "data", "limit")
    parser.add_argument("--models", nargs="+", default=SHIPPED)
    given = parser.parse_args()
    own, other = (
        read_questions(given.data / name, None, "test")[: given.limit]
        for name in ("stackfaq", "cranfield")
    )
    print_header(
        ["model", "StackFAQ answered", "Cranfield refused", "threshold", "WikiQA F1", "WikiQA ECE"]
    )
    for model in given.models:
        reranker = Reranker(model)
        with tempfile.TemporaryDirectory() as home:
            searcher = Searcher("stackfaq", es="", home=home, reranker=reranker)
            searcher.add(given.data / "stackfaq")
            kept, let_through = (
                float(np.mean([bool(searcher.ask(question.text).answered) for question in each]))
                for each in (own, other)
            )
        report = evaluate(given.data / "wikiqa/test.jsonl.gz", reranker, limit=given.limit)
        wikiqa = report.systems[1].answering
        assert wikiqa is not None
        current = wikiqa.current
        print_row(
            model, kept, 1 - let_through, current.threshold, current.f1, wikiqa.calibration["ece"]
        )
