"""Whether `ask` refuses questions that are off topic, and how well `relevance` is calibrated.

python -m benchmarks.no_answer --data DIR
"""

import tempfile

import numpy as np

from benchmarks.suite import parser_for, print_header, print_row
from rerank import Reranker, Searcher, evaluate
from rerank.evaluation.labels.judgements import read_questions
from rerank.scorers.light.folder import SHIPPED


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--models", nargs="+", default=SHIPPED)
    arguments = parser.parse_args()
    own, other = (
        read_questions(arguments.data / name, None, "test") for name in ("stackfaq", "cranfield")
    )
    print_header(
        ["model", "StackFAQ answered", "Cranfield refused", "threshold", "WikiQA F1", "WikiQA ECE"]
    )
    for model in arguments.models:
        reranker = Reranker(model)
        with tempfile.TemporaryDirectory() as home:
            searcher = Searcher("stackfaq", es="", home=home, reranker=reranker)
            searcher.add(arguments.data / "stackfaq")
            kept, let_through = (
                float(np.mean([bool(searcher.ask(question.text).answered) for question in each]))
                for each in (own, other)
            )
        wikiqa = evaluate(arguments.data / "wikiqa/test.jsonl.gz", reranker).systems[1].answering
        assert wikiqa is not None
        current = wikiqa.current
        print_row(
            model, kept, 1 - let_through, current.threshold, current.f1, wikiqa.calibration["ece"]
        )


if __name__ == "__main__":
    main()
