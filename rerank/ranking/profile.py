"""The weights that make an order of the signals."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

T = TypeVar("T")


class EncoderWeights(NamedTuple):
    """A pair's logit is `model × logit + vector × (similarity − neutral)`: benchmarks.vectors."""

    model: float = 0.37
    vector: float = 4.4
    neutral: float = 0.55


# This encoder ranks less well than the English ones, so it counts for less.
_ENCODERS = {"paraphrase-multilingual-MiniLM-L12-v2": EncoderWeights(0.75, 2.3, 0.8)}


@dataclass(frozen=True)
class Profile:
    # By the signal's name in signals.py. One that is not here is not measured.
    weights: Mapping[str, float] = field(
        default_factory=lambda: {"model": 1, "vector": 1, "first_stage": 1}
    )
    # The first stage's share, by its kind. After BM25 the model advises one, by the texts' length.
    shares: Mapping[str, float] = field(default_factory=lambda: {"vector": 0.7, "hybrid": 0.7})

    def of_encoder(self, name: str) -> EncoderWeights:
        return _of_model(_ENCODERS, name) or EncoderWeights()


def _of_model(table: Mapping[str, T], name: str) -> T | None:
    """A copy in a folder, or under another owner on the hub, keeps the last part of its name."""
    return table.get(name.replace("\\", "/").rstrip("/").rpartition("/")[2])
