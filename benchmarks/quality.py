"""Ranking quality through `Reranker.rank`, with and without first-stage scores.

    python -m benchmarks.quality --data DIR
    python -m benchmarks.quality --data DIR --suites suite/en --models none decatt --refine HUB_ID

A transformer's scores are kept in --cache, so a run that is stopped loses nothing.
"""

import json
from collections.abc import Sequence
from pathlib import Path

from benchmarks.suite import SUITES, parser_for, print_figures, print_header, read_suite
from rerank import Reranker, Scorer
from rerank.evaluation.labels.groups import Group
from rerank.scorers.base import CustomScorer
from rerank.scorers.light.folder import MANIFEST, SHIPPED
from rerank.training.run import default_cache
from rerank.training.teacher import Teacher


class Remembered(CustomScorer):
    def __init__(self, name: str, cache: Path, *, int8: bool = False) -> None:
        self.name, self._teacher = name, Teacher(name, cache, int8=int8)
        super().__init__(self)

    def score(self, query: str, texts: Sequence[str]) -> list[float]:
        group = Group(query, list(texts))
        self._teacher.score([group])
        return group.teacher_scores or []


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--suites", nargs="+", default=list(SUITES), choices=[*SUITES, "dev"])
    parser.add_argument("--models", nargs="+", default=["none", *SHIPPED])
    parser.add_argument("--refine", help="a cross-encoder for each model's best 10")
    parser.add_argument("--int8", action="store_true", help="as a refiner runs without bf16")
    parser.add_argument("--first-stage-weight", type=float)
    parser.add_argument("--cache", type=Path, default=default_cache())
    parser.add_argument("--save", type=Path, help="a JSON file to add the English means to")
    arguments = parser.parse_args()

    def scorer(name: str) -> str | Scorer:
        light = name in ("none", *SHIPPED) or Path(name, MANIFEST).exists()
        return name if light else Remembered(name, arguments.cache, int8=arguments.int8)

    means = {}
    for suite in arguments.suites:
        sets = read_suite(arguments.data, suite)
        print_header([suite, *sets, "mean"])
        for model in arguments.models:
            reranker = Reranker(
                scorer(model),
                first_stage_weight=arguments.first_stage_weight,
                refine=arguments.refine and scorer(arguments.refine),
            )
            title = "BM25" if model == "none" else Path(model).name
            title += f", then {Path(arguments.refine).name}" if arguments.refine else ""
            means[suite, title] = print_figures(title, sets, reranker)
            if model != "none" and not arguments.refine:
                alone = f"{title}, no first-stage scores"
                means[suite, alone] = print_figures(alone, sets, reranker, scores=False)
    if arguments.save:
        saved = json.loads(arguments.save.read_text()) if arguments.save.exists() else {}
        saved |= {
            title: round(mean, 4) for (suite, title), mean in means.items() if suite == "suite/en"
        }
        arguments.save.write_text(json.dumps(saved, indent=2) + "\n")


if __name__ == "__main__":
    main()
