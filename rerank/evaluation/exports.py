"""A report as files: TREC runs, and a plot."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from urllib.parse import quote

from rerank.errors import InputError, require
from rerank.evaluation.labels.groups import Group
from rerank.evaluation.metrics import missed_grades, relevant_grades
from rerank.private_files import private

PLOT_FORMATS = (".png", ".svg", ".pdf")


def write_trec(folder: Path, runs: Mapping[str, Sequence[Group]]) -> None:
    """Each run has the same questions, with their texts best first."""
    judged = next(iter(runs.values()))
    query_ids = _distinct([_token(group.id) for group in judged])
    tags = _distinct(
        [re.sub(r"[^\w.-]+", "-", name).strip("-.").lower() or "model" for name in runs]
    )
    for tag, groups in zip(tags, runs.values(), strict=True):
        lines = [
            # The score restates the rank, as trec_eval would reorder equal scores.
            f"{query_id} Q0 {_token(text_id)} {rank} {len(group.texts) + 1 - rank} {tag}\n"
            for query_id, group in zip(query_ids, groups, strict=True)
            for rank, text_id in enumerate(group.text_ids, 1)
        ]
        private(folder / f"{tag}.run").write_text("".join(lines), encoding="utf-8")
    # trec_eval reads only whole grades, and no metric depends on their scale.
    scale = 1000 if any(grade % 1 for group in judged for grade in relevant_grades(group)) else 1
    lines = []
    for query_id, group in zip(query_ids, judged, strict=True):
        grades = dict(zip(map(_token, group.text_ids), group.labels, strict=True))
        grades |= {f"not-retrieved-{n}": grade for n, grade in enumerate(missed_grades(group), 1)}
        whole = {key: math.ceil(round(scale * grade, 6)) for key, grade in grades.items() if grade}
        lines += [f"{query_id} 0 {text_id} {grade}\n" for text_id, grade in whole.items()]
    private(folder / "qrels.txt").write_text("".join(lines), encoding="utf-8")


def _token(identifier: str) -> str:
    return re.sub(r"[\s%]", lambda mark: quote(mark[0]), identifier)


def _distinct(names: list[str]) -> list[str]:
    counts = Counter(names)
    return [name if counts[name] == 1 else f"{name}~{n}" for n, name in enumerate(names, 1)]


def check_plot(path: Path) -> None:
    require("matplotlib", extra="plot", purpose="A plot")
    if path.suffix.lower() not in PLOT_FORMATS:
        raise InputError(f"Cannot draw to {path}. End its name in {' or '.join(PLOT_FORMATS)}.")


def plot(
    path: Path,
    points: Mapping[str, tuple[float, float]],
    baseline: tuple[str, float],
    titles: tuple[str, str],
) -> None:
    """`points` are (latency, quality), and `titles` name those axes."""
    check_plot(path)
    from matplotlib.figure import Figure  # not pyplot, which would choose a global backend
    from matplotlib.ticker import LogLocator, NullFormatter

    figure = Figure(figsize=(7, 4.5), layout="constrained")
    axes = figure.subplots()
    axes.axhline(baseline[1], color="grey", linestyle="--", label=baseline[0])
    marks = [axes.scatter(*point, s=60, zorder=3) for point in points.values()]
    axes.set(xscale="log", xlabel=f"{titles[0]} (median)", ylabel=titles[1])
    if times := [latency for latency, _ in points.values()]:
        axes.set_xlim(min(times) / 2.5, max(times) * 2.5)
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.margins(y=0.15)
    axes.grid(alpha=0.3)
    names = [name.replace("$", r"\$") for name in (baseline[0], *points)]
    figure.legend([*axes.lines, *marks], names, loc="outside lower center", ncols=2, frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=150)
