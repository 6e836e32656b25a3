"""`train`: from a config or a file of labelled data to a model folder."""

import os
from pathlib import Path
from typing import Any

from rerank.errors import ConfigError, require
from rerank.scorers.light.folder import SHIPPED, ModelInfo
from rerank.training.config import Config, merged, read_config, validated

Place = str | os.PathLike[str]


def train(
    source: Place,
    out: Place,
    *,
    data: Place | None = None,
    device: str = "cpu",
    cache: Place | None = None,
    **overrides: Any,
) -> ModelInfo:
    """Train a model, write its folder to `out`, and return what the folder's model.json holds.

    A run that was interrupted resumes when it is called again with the same arguments.

    :param source: a TOML config; or labelled data, to train on with the default config.
    :param data: the folder that a config's paths start from, by default the config's own;
        or labelled data, to use in place of the config's.
    :param cache: the folder for checkpoints and a teacher's scores.
    :param overrides: any keys of the config, such as `seed=1` or `network={"blocks": 2}`.
    """
    require("torch", extra="torch", purpose="Training")
    path, destination = Path(source).expanduser(), Path(out).expanduser()
    given = None if data is None else Path(data).expanduser()
    cache_folder = None if cache is None else Path(cache).expanduser()
    if path.suffix.lower() == ".toml":
        config, folder = read_config(path), given or path.parent
    elif given is None:
        config, folder, given = {}, Path(), path
    else:
        raise ConfigError(f"With --data, {path} must be a config that ends in .toml. Drop one.")

    if "distil" in config:
        from rerank.training.distil.run import distil

        return distil(
            merged(config, overrides), folder, destination, device=device, cache=cache_folder
        )

    from rerank.training.from_labels import train_from_labels

    if given is not None and (not given.is_dir() or (given / "qrels").is_dir() or given == path):
        config = {key: value for key, value in config.items() if key != "dev"}
        config["train"] = str(given.absolute())
        folder = path.parent if given != path else folder
    checked = validated(Config, merged(config, _from_here(overrides)))
    return train_from_labels(checked, folder, destination, device=device, cache=cache_folder)


def _from_here(overrides: dict[str, Any]) -> dict[str, Any]:
    """A path that the caller gives starts from the working folder, if it exists there."""
    paths = {key: overrides.get(key) for key in ("train", "dev", "vectors", "start_from")}
    return overrides | {
        key: Path(value).absolute()
        for key, value in paths.items()
        if isinstance(value, str | os.PathLike) and value not in SHIPPED and Path(value).exists()
    }
