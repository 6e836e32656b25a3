"""Architectures by the names that model folders and configs use."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from rerank.errors import ConfigError
from rerank.models.blocks import PairNetwork
from rerank.models.lexical_abcnn import LexicalAbcnn
from rerank.models.lexical_decatt import LexicalDecAtt

ARCHITECTURES: dict[str, Callable[..., PairNetwork]] = {
    "lexical-decatt": LexicalDecAtt,
    "lexical-abcnn3": LexicalAbcnn,
}


def build_network(architecture: str, dimension: int, options: Mapping[str, Any]) -> PairNetwork:
    """`options` are the keyword arguments of the architecture's class."""
    if architecture not in ARCHITECTURES:
        raise ConfigError(
            f"There is no architecture {architecture!r}. Choose from: {', '.join(ARCHITECTURES)}."
        )
    network = ARCHITECTURES[architecture]
    known = list(inspect.signature(network).parameters)[1:]
    for name in options:
        if name not in known:
            raise ConfigError(f"{architecture} has no option {name!r}. It has: {', '.join(known)}.")
    return network(dimension, **options)
