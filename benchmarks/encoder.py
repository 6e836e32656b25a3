"""What `Reranker(encoder=True)` and a refiner add to quality, on frozen candidates.

    python -m benchmarks.encoder --data DIR
    python -m benchmarks.encoder --data DIR --weights --suites wide/en dev

With --weights, it tries weights for the refiner's logit. Vectors and the refiner's logits are kept
in --cache, so a run that is stopped loses nothing. The refiners have 8-bit weights.
"""

from functools import partialmethod
from pathlib import Path

import numpy as np

from benchmarks.quality import Remembered
from benchmarks.suite import (
    SUITES,
    Sets,
    figure,
    parser_for,
    print_figures,
    print_header,
    print_row,
    read_suite,
)
from rerank.ranking import profile
from rerank.ranking.reranker import configured_reranker
from rerank.scorers.loading import default_cross_encoder
from rerank.settings import Settings
from rerank.training.run import default_cache
from rerank.vectors.cached_encoder import HIT_TOKENS, CachedEncoder

_WEIGHTS = (0.05, 0.1, 0.2, 0.3, 0.45, 0.6, 1.0)


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--suites", nargs="+", default=list(SUITES), choices=[*SUITES, "dev"])
    parser.add_argument("--encoder", default=True)
    parser.add_argument("--tokens", type=int, default=HIT_TOKENS, help="read of each hit")
    parser.add_argument("--weights", action="store_true")
    parser.add_argument("--without-refiner", action="store_true")
    parser.add_argument("--sets", nargs="+", help="only these")
    parser.add_argument("--limit", type=int, help="the questions of each set")
    parser.add_argument("--cache", type=Path, default=default_cache())
    arguments = parser.parse_args()
    settings = Settings(home=str(arguments.cache / "benchmark"))
    CachedEncoder.vectors = partialmethod(CachedEncoder.vectors, most_tokens=arguments.tokens)
    for suite in arguments.suites:
        sets: Sets = {
            name: groups[:: -(-len(groups) // (arguments.limit or len(groups)))]
            for name, groups in read_suite(arguments.data, suite).items()
            if name in (arguments.sets or [name])
        }
        if not sets:
            continue
        name = default_cross_encoder([group.query for own in sets.values() for group in own])
        refiner, short = Remembered(name, arguments.cache, int8=True), Path(name).name
        print_header([suite, *sets, "mean"])
        for encoder in (None, arguments.encoder):
            title = "decatt" + ", encoder" * bool(encoder)
            print_figures(title, sets, configured_reranker(settings, encoder=encoder))
            refined = configured_reranker(settings, encoder=encoder, refine=refiner)
            if arguments.weights:
                for weight in _WEIGHTS:
                    profile.REFINERS[short] = weight, weight
                    each = [figure(name, groups, refined) for name, groups in sets.items()]
                    print_row(f"{title}, {weight} of {short}", *each, f"{np.mean(each):.4f}")
            elif not arguments.without_refiner:
                print_figures(f"{title}, {short}", sets, refined)


if __name__ == "__main__":
    main()
