"""A training config: TOML, checked key by key."""

import difflib
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self

import pydantic
from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt

from rerank.errors import ConfigError
from rerank.training.plan import Distillation

# What a model that training starts from has already fixed.
_FIXED_BY_A_START = (
    "architecture", "network", "vectors", "encode_vectors", "dimension", "max_vocabulary",
    "max_query_words", "window",
)  # fmt: skip
_ONLY_WITH_LABELS = (
    "task", "train", "dev", "split", "dev_share", "keep_unanswered", "start_from", "vectors",
    "encode_vectors", "dimension", "max_vocabulary", "listwise_weight", "negatives",
)  # fmt: skip
TEACHER_DEFAULTS: dict[str, Any] = {
    "window": 320, "epochs": 2, "patience": None, "batch_size": 16, "optimizer": "adamw",
    "learning_rate": 5e-3, "one_cycle": True, "l2": 0.02,
}  # fmt: skip


class Config(BaseModel):
    """docs/reference/training.md describes each key."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    task: Literal["ranking", "classification"] | None = None
    train: str | None = None
    dev: str | None = None
    split: str = "train"
    dev_share: float = Field(default=0.2, gt=0, lt=1)
    keep_unanswered: bool = True

    distil: Distillation | None = None
    share: float = Field(default=1, gt=0, le=1)
    use_teachers: bool = True

    start_from: str | None = None
    architecture: str | None = None
    network: dict[str, Any] = {}
    max_query_words: PositiveInt = 64
    window: PositiveInt = 128
    first_stage_weight: float | None = Field(default=None, ge=0, le=1)
    short_text_share: float | None = Field(default=None, ge=0, le=1)

    vectors: str = "decatt"
    encode_vectors: bool = False
    dimension: PositiveInt | None = None
    max_vocabulary: PositiveInt = 100_000

    seed: int = Field(default=0, ge=0, lt=2**32)
    epochs: PositiveInt = 10
    patience: PositiveInt | None = 3
    batch_size: PositiveInt | None = None
    optimizer: Literal["adam", "adamw", "adagrad", "muon"] = "adam"
    learning_rate: PositiveFloat = 1e-3
    one_cycle: bool = False
    l2: float = Field(default=0, ge=0)
    listwise_weight: float = Field(default=0.5, ge=0, le=1)
    negatives: PositiveInt = 15

    def network_keys(self) -> list[str]:
        """Return the keys that were set and that only a new network has a use for."""
        return [key for key in _FIXED_BY_A_START if key in self.model_fields_set]

    def fusion_weights(self) -> dict[str, Any]:
        """Return the score fusion's weights that were set, under their names in `ModelInfo`."""
        return self.model_dump(
            include={"first_stage_weight", "short_text_share"}, exclude_none=True
        )

    @pydantic.model_validator(mode="after")
    def _keys_agree(self) -> Self:
        unused = _ONLY_WITH_LABELS if self.distil else ("share", "use_teachers")
        if given := self.model_fields_set.intersection(unused):
            raise ValueError(f"{min(given)} has no use with{'out' * (not self.distil)} [distil]")
        if self.distil and not self.architecture:
            raise ValueError("[distil] needs an `architecture`")
        if self.start_from and (fixed := self.network_keys()):
            raise ValueError(f"start_from already fixes {fixed[0]}: remove one of the two")
        return self


def read_config(path: Path) -> dict[str, Any]:
    """`include` names a file beside the config, whose keys hold where the config has none."""
    config, seen = _read_toml(path), {path.resolve()}
    while "include" in config:
        path = path.parent / str(config.pop("include"))
        if path.resolve() in seen:
            raise ConfigError(f"{path} includes itself. Remove one `include`.")
        seen.add(path.resolve())
        config = merged(_read_toml(path), config)
    return config


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise ConfigError(f"Cannot read the config {path}: {error.strerror}.") from error
    except ValueError as error:
        raise ConfigError(f"{path} is not UTF-8 TOML: {error}.") from error


def merged(config: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Tables merge key by key. An override of None was not given."""
    result = dict(config)
    for key, value in overrides.items():
        if isinstance(value, Mapping) and isinstance(result.get(key), Mapping):
            result[key] = merged(result[key], value)
        elif value is not None:
            result[key] = str(value) if isinstance(value, Path) else value
    return result


def validated(mapping: Mapping[str, Any]) -> Config:
    """Raise a ConfigError that names every wrong key, and what a misspelt one may have meant."""
    try:
        return Config.model_validate(mapping)
    except pydantic.ValidationError as error:
        schema = Config.model_json_schema()
        tables = [schema, *schema.get("$defs", {}).values()]
        known = {key for table in tables for key in table.get("properties", ())}
        problems = [_problem(detail, known) for detail in error.errors()]
        raise ConfigError(f"The config is wrong. {' '.join(problems)}") from None


def _problem(detail: Mapping[str, Any], known: set[str]) -> str:
    key = ".".join(map(str, detail["loc"]))
    if detail["type"] == "extra_forbidden":
        name = str(detail["loc"][-1])
        near = difflib.get_close_matches(name, sorted(known - {name}), n=1)
        return f"There is no key {key!r}: " + (
            f"did you mean {near[0]!r}?" if near else "remove it."
        )
    if detail["type"] == "missing":
        return f"The key {key!r} is missing."
    if detail["type"] == "value_error":
        return f"{f'In {key}, ' if key else ''}{detail['ctx']['error']}."
    return f"{key} cannot be {detail['input']!r}. {detail['msg']}."
