"""What limits `decatt`: its recipe on a sample of the groups, with one thing changed at a time.

    python -m benchmarks.curves --data DIR --out DIR

Runs that are already in --out are not made again, and an interrupted one resumes. `--runs` takes
names, alone or joined, with a seed: `sample:2`, `howto+buried:1`. `--share 1` takes all the groups.
"""

import functools
import math
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.development import Figures, development_figures
from benchmarks.suite import parser_for, print_header, print_row
from rerank import train
from rerank.training.config import merged, read_config

_CONFIGS = Path(__file__).parents[1] / "configs"
_E5 = {
    "models": {"e5": {"name": "intfloat/e5-small-v2", "int8": True, "terms": "MIT"}},
    "second_encoder": {"model": "e5", "query_prompt": "query: ", "text_prompt": "passage: "},
}
# Keys of the config, and two of this file's own: see `_overrides`.
CHANGES: dict[str, dict[str, Any]] = {
    "sample": {},
    "quarter-of-groups": {"share": 1 / 4},
    "twice-the-width": {"network": {"width": 96}},
    "six-epochs": {"epochs": 6},
    "two-encoders": {"distil": _E5},
    "no-teachers": {"use_teachers": False},
    "no-attention": {"network": {"attend": False}},
    "own-vectors": {"distil": {"vectors_of": ""}},
    "continued": {"distil": {"continued": True}, "epochs": 1, "learning_rate": 5e-4},
    "howto": {"added": ["howto"]},
    "unanswered": {"added": ["unanswered"]},
    "buried": {"buried": 0.1},
    "for-answers": {"added": ["howto", "unanswered"], "buried": 0.1},
}
_CHINESE = ("zh-", "cmrc2018", "drcd")  # how their data sets' names start
_BURIED_KINDS = ("sentences", "neighbours")
_COLUMNS = {  # a heading, and the start of the names of the figures that it is the mean of
    "wide/en": "wide/en/", "wide/zh": "wide/zh/", "dev": "dev/", "TrecQA": "dev/trecqa",
    "WikiQA ECE": "ece/", "right, manual": "right/tv-manual", "right": "right/",
    "refused": "refused/", "buried": "buried/",
}  # fmt: skip


def _overrides(name: str, share: float, chinese: bool) -> dict[str, Any]:
    """`added` names lists in answer-groups.toml, and `buried` is set on the sentences' sources."""
    change: dict[str, Any] = functools.reduce(merged, map(CHANGES.__getitem__, name.split("+")), {})
    more, buried = read_config(_CONFIGS / "answer-groups.toml"), change.pop("buried", 0)
    sources = read_config(_CONFIGS / "decatt.toml")["distil"]["sources"]
    sources += [source for name in change.pop("added", []) for source in more[name]]
    sources = [source for source in sources if chinese or not source["data"].startswith(_CHINESE)]
    for source in sources:  # its first groups are a random sample, so the teachers read no others
        for key in source.keys() & {"groups", "read"}:
            source[key] = math.ceil(share * source[key])
        source["buried"] = buried * (source["kind"] in _BURIED_KINDS)
    plan = {"sources": sources, "vectors_of": "decatt", "held_out": math.ceil(100 * share)}
    return merged({"distil": plan}, change)


def _columns(figures: Figures) -> dict[str, list[str]]:
    """Return each heading with the names of the figures that it is the mean of."""
    found = {title: [n for n in figures if n.startswith(s)] for title, s in _COLUMNS.items()}
    return {title: names for title, names in found.items() if names}


def _means(figures: Figures) -> list[float]:
    columns = _columns(figures).values()
    return [float(np.mean([np.mean(figures[name]) for name in names])) for names in columns]


def _standard_errors(first: Figures, second: Figures) -> list[float | str]:
    """Of the difference between two runs, were the questions drawn again."""
    errors: list[float | str] = []
    for names in _columns(first).values():
        gaps = [np.subtract(first[name], second[name]) for name in names]
        errors.append(math.sqrt(sum(gap.var() / len(gap) for gap in gaps)) / len(gaps) or "")
    return errors


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--cache", type=Path)
    parser.add_argument("--share", type=float, default=1 / 8, help="of each source's groups")
    parser.add_argument("--english", action="store_true", help="leave out Chinese groups and sets")
    parser.add_argument("--runs", nargs="+", default=["sample:1", *CHANGES])
    arguments = parser.parse_args()
    runs = [(name, int(seed or 0)) for name, _, seed in (r.partition(":") for r in arguments.runs)]
    if unknown := {part for name, _ in runs for part in name.split("+")} - CHANGES.keys():
        parser.error(f"There is no run {min(unknown)!r}. Choose from: {', '.join(CHANGES)}.")
    data, chinese = arguments.data, not arguments.english
    folder = arguments.out / f"{'both' if chinese else 'english'}-{arguments.share:g}"
    folder.mkdir(parents=True, exist_ok=True)
    shipped = development_figures(data, "decatt", folder / "shipped.json", chinese)
    print_header(["decatt", "seed", *_columns(shipped)])
    print_row("shipped", 0, *_means(shipped))
    samples = []
    for name, seed in runs:
        out = folder / f"{name}-{seed}"
        if not out.exists():
            overrides = _overrides(name, arguments.share, chinese) | {"seed": seed}
            train(_CONFIGS / "decatt.toml", out, data=data, cache=arguments.cache, **overrides)
        figures = development_figures(data, out, out.with_suffix(".json"), chinese)
        samples += [figures] * (name == "sample")
        print_row(name, seed, *_means(figures))
    if len(samples) > 1:
        print_row("standard error of a difference", "", *_standard_errors(*samples[:2]))


if __name__ == "__main__":
    main()
