"""Draw the README's picture of quality against latency.

Its figures are what `quality suites`, `quality signals` and `speed peers --all` write with --save.
A peer is shown with or without score fusion, whichever is better for it.
"""

import json
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from benchmarks.command import parser_for

_OURS, _PEER = "#0b6bcb", "#6b7280"
_POINTS = {  # each label's names in the two files
    "decatt": ("decatt", "decatt"),
    "abcnn3": ("abcnn3", "abcnn3"),
    "with vectors": ("with vectors", "with vectors"),
    "decatt, then\nMiniLM-L6 on 10": ("refine", "cascade"),
    "TinyBERT-L2\n(int8, sorted batches)": ("ms-marco-TinyBERT-L2-v2", "TinyBERT-L2, sorted"),
    "MiniLM-L6\non all 100": ("ms-marco-MiniLM-L6-v2", "MiniLM-L6"),
}


def main() -> None:
    parser = parser_for(__doc__)
    for name in ("quality", "speed", "picture"):
        parser.add_argument(name, type=Path)
    given = parser.parse_args()
    quality, speed = (json.loads(path.read_text()) for path in (given.quality, given.speed))
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "rerank"})
    figure = Figure(figsize=(7, 3.8), layout="constrained")
    axes = figure.subplots()
    for label, (in_quality, in_speed) in _POINTS.items():
        mean, colour = quality[in_quality], _OURS
        if in_quality.startswith("ms-marco"):
            mean, colour = max(mean, quality[f"{in_quality}, bare texts"]), _PEER
        place = speed[in_speed], mean
        axes.scatter(*place, color=colour, s=60)
        axes.annotate(
            label, place, (0, -10), textcoords="offset points", ha="center", va="top", color=colour
        )
    axes.axhline(quality["BM25"], color=_PEER, linestyle=":")
    axes.text(0.01, quality["BM25"] + 0.002, "BM25 alone", transform=axes.get_yaxis_transform())
    axes.set(xscale="log", xlabel="milliseconds for 100 sentences, two CPU threads")
    axes.set(ylabel="mean MAP or nDCG@10, six English sets")
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.margins(x=0.15, y=0.1)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(given.picture, metadata={"Date": None})
