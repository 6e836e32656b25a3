"""The weights that make an order of the signals."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from rerank.ranking.field_signals import FieldScale
from rerank.ranking.memory import Memory

T = TypeVar("T")

FIELD = "field:"  # before a path, as the name of its signal


class EncoderWeights(NamedTuple):
    """A pair's logit is `model × logit + vector × (similarity − neutral)`.

    `python -m benchmarks.quality vector-weight` fits them.
    """

    model: float = 0.37
    vector: float = 4.4
    neutral: float = 0.55


# This encoder ranks less well than the English ones, so it counts for less.
_ENCODERS = {"paraphrase-multilingual-MiniLM-L12-v2": EncoderWeights(0.75, 2.3, 0.8)}
# What of a cross-encoder's logit is added, without vectors and beside them.
CROSS_ENCODERS = {
    "ms-marco-MiniLM-L6-v2": (0.6, 0.1),
    "ms-marco-MiniLM-L-6-v2": (0.6, 0.1),  # its earlier name
    "mmarco-mMiniLMv2-L12-H384-v1": (0.6, 0.45),
}


@dataclass(frozen=True)
class Profile:
    # By the signal's name in signals.py. One that is not here is not measured.
    weights: Mapping[str, float] = field(
        default_factory=lambda: {"model": 1, "vector": 1, "first_stage": 1, "refine": 1}
    )
    name: str = "shipped"
    scales: Mapping[str, FieldScale] = field(default_factory=dict)  # by the field's path
    memory: Memory | None = None

    @property
    def fields(self) -> tuple[str, ...]:
        return tuple(self.scales)

    def of_encoder(self, name: str) -> EncoderWeights:
        return _of_model(_ENCODERS, name) or EncoderWeights()

    def of_cross_encoder(self, name: str, *, beside_vectors: bool) -> float | None:
        """None means that it orders its hits alone."""
        weights = _of_model(CROSS_ENCODERS, name)
        return self.weights["refine"] * weights[beside_vectors] if weights else None


def _of_model(table: Mapping[str, T], name: str) -> T | None:
    """A copy in a folder, or under another owner on the hub, keeps the last part of its name."""
    return table.get(name.replace("\\", "/").rstrip("/").rpartition("/")[2])
