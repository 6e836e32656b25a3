"""What an index's vectors, `encoder=True` and `refine=` each add, on frozen candidates.

The cross-encoder has 8-bit weights.
"""

import argparse

from benchmarks.command import parser_for, print_with_means
from benchmarks.quality._corpora import OPTIONS, Corpora, cosines_of
from benchmarks.sets import SUITES, Remembered, Sets, figure, figure_of_scores, fused, read_suite
from rerank.ranking.reranker import Reranker, configured_reranker
from rerank.scorers.loading import default_cross_encoder
from rerank.settings import Settings

_SIGNALS = ("vectors", "refine", "encoder", "both")
_BM25_BESIDE_COSINE = 0.3


def with_vectors(corpora: Corpora, sets: Sets) -> dict[str, list[float]]:
    sets = {name: corpora.with_similarities(groups) for name, groups in sets.items()}
    rows = {"with vectors": [figure(*own, corpora.reranker) for own in sets.items()]}
    for title, weight in (("the cosine alone", 0), ("the cosine and BM25", _BM25_BESIDE_COSINE)):
        rows[title] = [
            figure_of_scores(name, groups, [fused(cosines_of(g), g, weight) for g in groups])
            for name, groups in sets.items()
        ]
    return rows


def with_stage(signal: str, sets: Sets, given: argparse.Namespace) -> list[float]:
    name = default_cross_encoder([group.query for own in sets.values() for group in own])
    reranker = configured_reranker(
        Settings(model=given.model, home=str(given.cache / "benchmark")),
        encoder=None if signal == "refine" else given.encoder or True,
        refine=None if signal == "encoder" else Remembered(name, given.cache, int8=True),
    )
    return [figure(*own, reranker) for own in sets.items()]


def main() -> None:
    parser = parser_for(__doc__, *OPTIONS)
    parser.add_argument("--suites", nargs="+", default=list(SUITES), choices=[*SUITES, "dev"])
    parser.add_argument("--signals", nargs="+", default=_SIGNALS, choices=_SIGNALS)
    given = parser.parse_args()
    for suite in given.suites:
        sets = read_suite(given.data, suite, given.limit)
        rows = {"neither": [figure(*own, Reranker(given.model)) for own in sets.items()]}
        rows |= with_vectors(Corpora(given), sets) if "vectors" in given.signals else {}
        rows |= {own: with_stage(own, sets, given) for own in given.signals if own != "vectors"}
        print_with_means([suite, *sets], rows)
