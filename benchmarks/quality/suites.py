"""Ranking quality on frozen candidates, with and without first-stage scores.

A model is a shipped one, a folder, or a cross-encoder's hub id.
"""

from pathlib import Path

from benchmarks.command import parser_for, print_with_means
from benchmarks.sets import SUITES, Remembered, figure, read_suite
from rerank import Reranker
from rerank.scorers.light.folder import MANIFEST, SHIPPED


def main() -> None:
    parser = parser_for(__doc__, "data", "limit", "cache")
    parser.add_argument("--suites", nargs="+", default=list(SUITES), choices=[*SUITES, "dev"])
    parser.add_argument("--models", nargs="+", default=["none", *SHIPPED])
    parser.add_argument("--first-stage-weight", type=float)
    given = parser.parse_args()
    for suite in given.suites:
        sets, rows = read_suite(given.data, suite, given.limit), {}
        for model in given.models:
            is_light = model in ("none", *SHIPPED) or Path(model, MANIFEST).exists()
            scorer = model if is_light else Remembered(model, given.cache)
            reranker = Reranker(scorer, first_stage_weight=given.first_stage_weight)
            title = "BM25" if model == "none" else Path(model).name
            rows[title] = [figure(*own, reranker) for own in sets.items()]
            if model != "none":
                bare = [figure(*own, reranker, scores=False) for own in sets.items()]
                rows[f"{title}, bare texts"] = bare
        print_with_means([suite, *sets], rows)
