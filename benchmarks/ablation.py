"""What each part of `decatt` earns: short runs of its recipe, each with one part taken out.

    python -m benchmarks.ablation --data DIR --out DIR

Models that are already in --out are not trained again.
"""

from pathlib import Path
from typing import Any

from benchmarks.suite import parser_for, print_figures, print_header, read_suite
from rerank import Reranker
from rerank.training.config import read_config, validated
from rerank.training.distil.material import Material
from rerank.training.distil.recipe import Recipe
from rerank.training.distil.run import distil_from
from rerank.training.distil.teacher import default_cache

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
    parser.add_argument("--cache", type=Path, default=default_cache())
    arguments = parser.parse_args()
    config = read_config(Path(__file__).parents[1] / "configs/decatt.toml")
    config |= {"epochs": 1, "share": arguments.share}
    material = Material(validated(Recipe, config).distil, arguments.data, arguments.cache)
    sets = read_suite(arguments.data, "en")
    print_header(["decatt", *sets, "mean"])
    for name, change in VARIANTS.items():
        out = arguments.out / name.replace(" ", "-")
        if not out.exists():
            distil_from(material, validated(Recipe, config | change), out, arguments.cache)
        print_figures(name, sets, Reranker(out, threads=1))
        if not change:
            print_figures("no blend", sets, Reranker(out, threads=1, first_stage_weight=0))


if __name__ == "__main__":
    main()
