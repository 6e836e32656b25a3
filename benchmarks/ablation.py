"""What each part of `decatt` earns: its whole recipe again, with that part taken out.

    python -m benchmarks.ablation --data DIR --out DIR

Each run takes as long as training `decatt`. Models that are already in --out are not trained again.
"""

from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.suite import SUITES, figure, parser_for, print_header, print_row, read_suite
from rerank import Reranker, train

WITHOUT: dict[str, dict[str, Any]] = {
    "attention": {"network": {"attend": False}},
    "lexical-features": {"network": {"lexical": False}},
    "teachers": {"use_teachers": False},
}


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--without", nargs="+", default=list(WITHOUT), choices=WITHOUT)
    parser.add_argument("--cache", type=Path)
    arguments = parser.parse_args()
    config = Path(__file__).parents[1] / "configs/decatt.toml"
    models: dict[str, str | Path] = {"whole": "decatt"}
    for part in arguments.without:
        out = models[f"without {part}"] = arguments.out / f"without-{part}"
        if not out.exists():
            train(config, out, data=arguments.data, cache=arguments.cache, **WITHOUT[part])
    suites = {suite: read_suite(arguments.data, suite) for suite in SUITES}
    print_header(["decatt", *suites])
    for title, model in models.items():
        reranker = Reranker(model, threads=1)
        each = ([figure(*one, reranker) for one in sets.items()] for sets in suites.values())
        print_row(title, *(float(np.mean(figures)) for figures in each))


if __name__ == "__main__":
    main()
