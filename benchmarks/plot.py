"""Draw quality against latency, from what quality.py, vectors.py and speed.py write with --save.

    python -m benchmarks.plot quality.json speed.json docs/quality-latency.svg

A peer is shown with or without the blend, whichever is better for it.
"""

import argparse
import json
from pathlib import Path
from typing import NamedTuple

import matplotlib
from matplotlib.figure import Figure

_OURS, _PEER = "#0b6bcb", "#6b7280"


class Point(NamedTuple):
    label: str
    in_quality: str
    in_speed: str
    colour: str


_POINTS = (
    Point("decatt", "decatt", "decatt", _OURS),
    Point("abcnn3", "abcnn3", "abcnn3", _OURS),
    Point("with vectors", "vectors", "with vectors", _OURS),
    Point("decatt, then\nMiniLM-L6 on 10", "decatt, then ms-marco-MiniLM-L6-v2", "cascade", _OURS),
    Point(
        "TinyBERT-L2\n(timed in int8)", "ms-marco-TinyBERT-L2-v2", "TinyBERT-L2, int8 ONNX", _PEER
    ),
    Point("MiniLM-L6\non all 100", "ms-marco-MiniLM-L6-v2", "MiniLM-L6", _PEER),
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("quality", "speed", "picture"):
        parser.add_argument(name, type=Path)
    arguments = parser.parse_args()
    quality, speed = (json.loads(path.read_text()) for path in (arguments.quality, arguments.speed))
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "rerank"})
    figure = Figure(figsize=(7, 3.8), layout="constrained")
    axes = figure.subplots()
    for label, in_quality, in_speed, colour in _POINTS:
        mean = quality[in_quality]
        if colour == _PEER:
            mean = max(mean, quality[f"{in_quality}, no first-stage scores"])
        place = speed[f"sentences/100/2/{in_speed}"], mean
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
    figure.savefig(arguments.picture, metadata={"Date": None})


if __name__ == "__main__":
    main()
