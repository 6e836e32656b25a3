"""What each part of `decatt` earns: short runs of its recipe, each with one part taken out.

    python -m benchmarks.ablation --data DIR --out DIR

Models that are already in --out are not trained again.
"""

from pathlib import Path
from typing import Any

from benchmarks.suite import parser_for, print_figures, print_header, read_suite
from rerank import Reranker, train

VARIANTS: dict[str, dict[str, Any]] = {
    "whole": {},
    "no attention": {"network": {"attend": False}},
    "no lexical features": {"network": {"lexical": False}},
    "no teacher": {"use_teachers": False},
}


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--share", type=float, default=0.15, help="of the training groups")
    parser.add_argument("--cache", type=Path)
    arguments = parser.parse_args()
    config = Path(__file__).parents[1] / "configs/decatt.toml"
    options = {"data": arguments.data, "cache": arguments.cache, "share": arguments.share}
    sets = read_suite(arguments.data, "en")
    print_header(["decatt", *sets, "mean"])
    for name, change in VARIANTS.items():
        out = arguments.out / name.replace(" ", "-")
        if not out.exists():
            train(config, out, epochs=1, **options, **change)
        print_figures(name, sets, Reranker(out, threads=1))
        if not change:
            print_figures("no blend", sets, Reranker(out, threads=1, first_stage_weight=0))


if __name__ == "__main__":
    main()
