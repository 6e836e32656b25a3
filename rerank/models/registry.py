"""Architectures by the names that model folders and configs use."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import pydantic

from rerank.errors import ConfigError
from rerank.models.abcnn import Abcnn
from rerank.models.blocks import PairNetwork
from rerank.models.decatt import DecAtt
from rerank.models.esim import Esim
from rerank.models.lexical_abcnn import LexicalAbcnn
from rerank.models.lexical_decatt import LexicalDecAtt

ARCHITECTURES: dict[str, Callable[..., PairNetwork]] = {
    "bcnn": partial(Abcnn, 0),
    "abcnn1": partial(Abcnn, 1),
    "abcnn2": partial(Abcnn, 2),
    "abcnn3": partial(Abcnn, 3),
    "decatt": DecAtt,
    "esim": Esim,
    "lexical-decatt": partial(LexicalDecAtt, 1),
    "lexical-abcnn3": partial(LexicalAbcnn, 1),
    "lexical-decatt-2": partial(LexicalDecAtt, 2),
    "lexical-abcnn3-2": partial(LexicalAbcnn, 2),
}

# Every whole-number option is a size or a count.
_RANGES = {int: pydantic.PositiveInt}


def format_of(architecture: str) -> int:
    """Return the format of a new model's folder. Only the second generation reads wholes."""
    return 2 if architecture.endswith("-2") else 1


def network_options(architecture: str) -> dict[str, inspect.Parameter]:
    """Return the keyword arguments of the architecture's class."""
    if architecture not in ARCHITECTURES:
        raise ConfigError(
            f"There is no architecture {architecture!r}. Choose from: {', '.join(ARCHITECTURES)}."
        )
    parameters = inspect.signature(ARCHITECTURES[architecture]).parameters
    return {name: parameter for name, parameter in parameters.items() if name != "dimension"}


def checked_options(architecture: str, options: Mapping[str, Any]) -> dict[str, Any]:
    known = network_options(architecture)
    checked = {}
    for name, value in options.items():
        if name not in known:
            raise ConfigError(f"{architecture} has no option {name!r}. It has: {', '.join(known)}.")
        kind = _RANGES.get(known[name].annotation, known[name].annotation)
        try:
            checked[name] = pydantic.TypeAdapter(kind).validate_python(value)
        except pydantic.ValidationError as error:
            raise ConfigError(
                f"{architecture}'s option {name} cannot be {value!r}. {error.errors()[0]['msg']}."
            ) from None
    return checked


def build_network(architecture: str, dimension: int, options: Mapping[str, Any]) -> PairNetwork:
    checked = checked_options(architecture, options)
    try:
        return ARCHITECTURES[architecture](dimension, **checked)
    except ValueError as error:
        raise ConfigError(f"Cannot build {architecture}: {error}") from error
