"""The default order against the one given, after BM25, kNN, RRF, a shuffle and typos.

For each way of handing a question over, it prints nDCG@10 over the sets: the order given, the
model alone, the default, and the set on which the default does worst against what it must match.
That is the order given, or after a shuffle the model alone. kNN 1 and 2 are by two encoders.
Last come sizes that the question and the hits space differently.
"""

import itertools
from collections import defaultdict
from statistics import fmean

import numpy as np

from benchmarks.command import parser_for, print_header, print_row
from benchmarks.quality._first_stages import QUESTIONS, cases
from benchmarks.sets import SUITES, read_suite
from rerank import Reranker
from rerank.evaluation.metrics import mean_metrics

_SIZES = {
    "steel water bottle": ("ml", 350, 500, 750, 1000),
    "Nova phone": ("GB", 64, 128, 256, 512),
    "whey protein powder": ("kg", 1, 2, 2.5, 5),
    "LED bulb, warm white": ("W", 5, 9, 12, 15),
    "USB cable": ("ft", 3, 6, 10, 15),
    "scented candle": ("oz", 4, 8, 12, 22),
}


def sizes_right(reranker: Reranker) -> float:
    right = []
    for (name, (unit, *sizes)), gap in itertools.product(_SIZES.items(), ["", " "]):
        texts = [f"{name} {size}{gap}{unit}" for size in sizes]
        for at, size in enumerate(sizes):
            question = f"{name.split()[-1]} {size}{' ' * (not gap)}{unit}".lower()
            right.append(reranker.rank(question, texts)[0].index == at)
    return fmean(right)


def main() -> None:
    parser = parser_for(__doc__, "data", "limit", "cache", "model")
    parser.add_argument("--suites", nargs="+", default=list(SUITES), choices=[*SUITES, "dev"])
    given = parser.parse_args()
    reranker = Reranker(given.model)
    figures: dict[str, dict[str, list[list[float]]]] = defaultdict(lambda: defaultdict(list))
    for suite in given.suites:
        for name, groups in read_suite(given.data, suite, given.limit or QUESTIONS).items():
            for case in cases(groups, given.cache):
                ranking = reranker.rank(case.group.query, case.hits())
                hits = sorted(ranking, key=lambda hit: hit.index)
                orders = [[-h.index, h.relevance or 0, h.score] for h in hits]
                own = [mean_metrics([case.group], [o])["ndcg@10"] for o in np.transpose(orders)]
                figures[case.condition][name].append(own)
    print_header(["first stage", "its order", "the model alone", "default", "worst set", "by"])
    for condition, sets in figures.items():
        means = {name: np.mean(own, 0) for name, own in sets.items() if len(own) > 20}
        gains = {name: own[2] - own[int("shuffled" in condition)] for name, own in means.items()}
        if worst := min(gains, key=gains.__getitem__, default=None):
            print_row(condition, *np.mean(list(means.values()), 0), worst, f"{gains[worst]:+.3f}")
    print(f"\nThe right size is first in {sizes_right(reranker):.0%} of cases.")
