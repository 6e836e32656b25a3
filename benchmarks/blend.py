"""Choose a model's blend with BM25, on every development set at once.

    python -m benchmarks.blend --data DIR

A cell is the mean over the sets, for one `first_stage_weight` (rows) and `short_text_share`.
"""

import dataclasses

import numpy as np

from benchmarks.suite import (
    DEVELOPMENT,
    blended,
    figure_of_scores,
    parser_for,
    print_header,
    print_row,
    read_suite,
)
from rerank.scorers.base import Request
from rerank.scorers.light.folder import SHIPPED, ModelFolder
from rerank.scorers.light.scorer import LightScorer, open_engine

WEIGHTS = (0.0, 0.1, 0.2, 0.3, 0.4)
SHARES = (0.0, 0.3, 0.6, 1.0)


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--models", nargs="+", default=SHIPPED)
    arguments = parser.parse_args()
    sets = {n: g for suite in DEVELOPMENT for n, g in read_suite(arguments.data, suite).items()}
    for model in arguments.models:
        # With these, the weight that a call is given says how long its texts are, from 0 to 1.
        folder = ModelFolder(model)
        folder.info = dataclasses.replace(folder.info, first_stage_weight=1, short_text_share=0)
        scorer = LightScorer(folder, open_engine(folder, "cpu", None))
        scored = {
            name: scorer.score_many([Request(group.query, group.texts) for group in groups])
            for name, groups in sets.items()
        }

        def figure(name: str, weight: float, share: float, scored: dict = scored) -> float:
            mixed = [
                blended(own.logits, group, weight * part)
                for group, own in zip(sets[name], scored[name], strict=True)
                for part in [share + (1 - share) * own.first_stage_weight]
            ]
            return figure_of_scores(name, sets[name], mixed)

        print_header([model, *(f"share {share}" for share in SHARES)])
        for weight in WEIGHTS:
            means = (np.mean([figure(name, weight, share) for name in sets]) for share in SHARES)
            print_row(f"weight {weight}", *(f"{mean:.4f}" for mean in means))


if __name__ == "__main__":
    main()
