"""`train` and `adapt`. They import torch only when they are called."""

import os
import time
from collections.abc import Iterable
from pathlib import Path
from random import Random
from typing import TYPE_CHECKING, Any

import platformdirs

from rerank.errors import ConfigError, InputError, ModelError, require
from rerank.evaluation.labels.queries import read_query_log
from rerank.scorers.light.folder import SHIPPED, ModelFolder, ModelInfo, check_destination
from rerank.scorers.loading import default_cross_encoder
from rerank.search.searcher import Searcher
from rerank.training.card import model_card
from rerank.training.config import TEACHER_DEFAULTS, Config, merged, read_config, validated
from rerank.training.from_index import labelled_groups
from rerank.training.mining.corpus_queries import sample_documents

if TYPE_CHECKING:
    from rerank.training.adaptation import Adaptation

Place = str | os.PathLike[str]


def train(
    source: Place,
    out: Place,
    *,
    data: Place | None = None,
    device: str = "cpu",
    cache: Place | None = None,
    searcher: Searcher | None = None,
    position_bias: float = 1,
    **overrides: Any,
) -> ModelInfo:
    """Train a model, write its folder to `out`, and return what the folder's model.json holds.

    A run that was interrupted resumes when it is called again with the same arguments.

    :param source: a TOML config; or labelled data, to train on with the default config.
    :param data: the folder that a config's paths start from, by default the config's own;
        or labelled data, to use in place of the config's.
    :param cache: the folder for checkpoints and a teacher's scores.
    :param searcher: for clicks or judgements by id, the index that has the texts.
    :param position_bias: for a click log, as in `evaluate`.
    :param overrides: any keys of the config, such as `seed=1` or `network={"blocks": 2}`.
    """
    require("torch", extra="torch", purpose="Training")
    from rerank.models.registry import checked_options
    from rerank.scorers.devices import resolve_device
    from rerank.training.checkpoint import delete_checkpoints
    from rerank.training.distillation import distil
    from rerank.training.labels import learn_from_labels
    from rerank.training.saving import save_model

    config, folder = _config(_path(source), None if data is None else _path(data), overrides)
    destination, kept = _destination(out), _path(cache or default_cache())
    if config.architecture:
        checked_options(config.architecture, config.network)
    groups = labelled_groups(folder / (config.train or ""), searcher, position_bias)
    place = (kept if cache or config.distil else destination.parent) / destination.name
    resolved = resolve_device(device)
    if config.distil:
        student, info = distil(config, folder, resolved, kept, place)
    else:
        student, info = learn_from_labels(config, folder, resolved, kept, place, groups)
    card = model_card(destination.name, info)
    save_model(destination, student.network, student.lexicon, info, card)
    delete_checkpoints(place)
    return info


def adapt(
    index: str | Searcher,
    out: Place,
    *,
    model: Place = "decatt",
    queries: Place | Iterable[str] | None = None,
    minutes: float = 5,
    teacher: str | None = None,
    device: str = "cpu",
    seed: int = 0,
    cache: Place | None = None,
) -> "Adaptation":
    """Fine-tune `model` on an index's texts, and write it to `out` if that made it better.

    :param index: an index's name, or a `Searcher`. It is only read.
    :param queries: real queries, or a file of them, to use beside those made from the corpus.
    :param minutes: how long the whole run may take.
    :param teacher: a cross-encoder. By default one is chosen for the corpus's language.
    :param cache: the folder for the teacher's scores, which a second run reuses.
    """
    if not 0 < minutes < float("inf"):
        raise InputError(f"minutes must be more than 0, not {minutes!r}.")
    deadline = time.monotonic() + 60 * minutes
    require("torch", extra="torch", purpose="Adapting a model")
    from rerank.training.adaptation import adapt_model
    from rerank.training.teacher import Teacher

    destination, start = _destination(out), ModelFolder(model)
    if start.info.labels:
        raise ModelError(f"{model} is a pair classifier. Only a ranking model can be adapted.")
    searcher = index if isinstance(index, Searcher) else Searcher(index)
    log, documents = read_query_log(queries), sample_documents(searcher.export(), Random(seed))
    teacher = teacher or default_cross_encoder([document.full_text for document in documents])
    scorer = Teacher(teacher, _path(cache or default_cache()), device)
    return adapt_model(start, documents, log, scorer, destination, seed=seed, deadline=deadline)


def default_cache() -> Path:
    return platformdirs.user_cache_path("rerank", appauthor=False)


def _path(place: Place) -> Path:
    return Path(place).expanduser()


def _destination(out: Place) -> Path:
    check_destination(_path(out))
    return _path(out).resolve()


def _config(path: Path, data: Path | None, overrides: dict[str, Any]) -> tuple[Config, Path]:
    """Return the config, and the folder that its paths start from."""
    if path.suffix.lower() == ".toml":
        config, folder = read_config(path), data or path.parent
    elif data is None:
        config, folder, data = {}, Path(), path
    else:
        raise ConfigError(f"With --data, {path} must be a config that ends in .toml. Drop one.")
    if "distil" in config:
        config = TEACHER_DEFAULTS | config
    elif data is not None and (not data.is_dir() or (data / "qrels").is_dir() or data == path):
        config = {key: value for key, value in config.items() if key != "dev"}
        config["train"] = str(data.absolute())
        folder = path.parent if data != path else folder
    return validated(merged(config, _from_here(overrides))), folder


def _from_here(overrides: dict[str, Any]) -> dict[str, Any]:
    """A path that the caller gives starts from the working folder, if it exists there."""
    paths = {key: overrides.get(key) for key in ("train", "dev", "vectors", "start_from")}
    return overrides | {
        key: Path(value).absolute()
        for key, value in paths.items()
        if isinstance(value, str | os.PathLike) and value not in SHIPPED and Path(value).exists()
    }
