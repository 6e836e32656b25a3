"""The table that the weight of an encoder's cosine was chosen from, on development data.

A row adds that multiple of the cosine to the model's logit. The slope and the offset fit the sum
to the labels, for `relevance`.
"""

import numpy as np

from benchmarks.command import parser_for, print_header, print_row
from benchmarks.quality._corpora import OPTIONS, Corpora, cosines_of
from benchmarks.sets import figure_of_scores, fused, read_suite
from rerank.evaluation.thresholds import platt_scaling
from rerank.scorers.base import Request
from rerank.scorers.loading import load_scorer

_MULTIPLES = (0, 2, 3, 4, 6, 8, 12, 16, 24)
_CALIBRATED = 8  # texts of a question, as many as the models' own calibration sees


def main() -> None:
    parser = parser_for(__doc__, *OPTIONS)
    parser.add_argument("--suites", nargs="+", default=["wide/en", "wide/zh", "dev"])
    corpora = Corpora(given := parser.parse_args())
    sets = {n: g for s in given.suites for n, g in read_suite(given.data, s, given.limit).items()}
    sets = {name: corpora.with_similarities(groups) for name, groups in sets.items()}
    scorer = load_scorer(given.model)
    scored = {n: scorer.score_many([Request(g.query, g.texts) for g in sets[n]]) for n in sets}
    print_header(["multiple", *sets, "mean", "slope", "offset"])
    for multiple in _MULTIPLES:
        figures, every, labels = [], [], []
        for name, groups in sets.items():
            sums = []
            for group, own in zip(groups, scored[name], strict=True):
                logits = own.logits + multiple * cosines_of(group)
                sums.append(fused(logits, group, own.first_stage_weight))
                every.append(logits[:_CALIBRATED])
                labels.append(np.array(group.labels[:_CALIBRATED]) > 0)
            figures.append(figure_of_scores(name, groups, sums))
        fit = platt_scaling(np.concatenate(every), np.concatenate(labels))
        print_row(multiple, *figures, f"{np.mean(figures):.4f}", *fit)
