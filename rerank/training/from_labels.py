"""One supervised run: choose the network, fit it, calibrate it and save it."""

import copy
import dataclasses
import glob
import hashlib
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rerank.data.datasets import holds_pairs
from rerank.errors import ConfigError, ModelError
from rerank.evaluation.calibration import Verdict, platt_scaling, suggest_threshold
from rerank.evaluation.metrics import ranked_order, relevant_grades
from rerank.models.registry import build_network, checked_options, network_options
from rerank.ranking.blend import sigmoid
from rerank.scorers.devices import resolve_device
from rerank.scorers.light.folder import SHIPPED, ModelFolder, ModelInfo
from rerank.scorers.light.lexicon import Lexicon
from rerank.scorers.light.table import WordTable
from rerank.scorers.light.torch_engine import load_network
from rerank.scorers.light.words import script_of, split_words
from rerank.training.batches import Example, encode
from rerank.training.card import model_card
from rerank.training.config import Config
from rerank.training.loop import Schedule, fit
from rerank.training.saving import check_destination, save_model
from rerank.training.splits import Splits, classification_splits, ranking_splits
from rerank.training.supervised import Learner
from rerank.training.vectors import build_lexicon

_DEFAULT_CLASSIFIER = "abcnn3"
_DEFAULT_CLASSIFIER_OPTIONS = {
    "span": 3,
    "similarity": "both",
    "second_pass": True,
    "features": ["lengths", "overlap", "negation"],
}
_SHALLOW, _SHALLOW_RATE = ("bcnn", "abcnn1", "abcnn2", "abcnn3"), 4e-3  # too slow at the usual one
_QUESTIONS_A_STEP, _PAIRS_A_STEP = 8, 32
_LEAST_SCRIPT_SHARE = 0.05
_DIGEST_CHARACTERS = 16


def train_from_labels(
    config: Config, data: Path, out: Path, *, device: str, cache: Path | None
) -> ModelInfo:
    """The config's paths start from `data`."""
    check_destination(out)
    name = out.resolve().name  # now, as saving replaces the folder, which may be the working one
    place = resolve_device(device)
    if config.architecture:
        checked_options(config.architecture, config.network)
    start, splits = _start_and_splits(config, data)
    texts = list(dict.fromkeys(t for group in splits.train for t in (group.query, *group.texts)))
    info = _first_info(config, start, splits)
    if "learning_rate" not in config.model_fields_set and info.architecture in _SHALLOW:
        config = config.model_copy(update={"learning_rate": _SHALLOW_RATE})
    lexicon = start.lexicon if start else build_lexicon(config, data, texts, cache)

    with torch.random.fork_rng(devices=[]):  # the caller's random state is left alone
        torch.manual_seed(config.seed)
        if start:
            network = load_network(start)
        else:
            network = build_network(info.architecture, lexicon.dimension, info.network)
        learner = Learner(network.to(place), WordTable(lexicon), info, config, place)
        examples, dev = (encode(part, learner.table, info) for part in (splits.train, splits.dev))
        checkpoint = _checkpoint(out, cache, learner, lexicon, splits)
        figures = _fitted(learner, examples, dev, checkpoint, may_keep_start=start is not None)

    if not info.labels:
        info = _calibrated(learner, dev)
    info = dataclasses.replace(info, training=_provenance(config, start, splits) | figures)
    save_model(out, network, lexicon, info, model_card(name, info))
    # Also those of earlier attempts at this model, which nothing will resume.
    any_run = _checkpoint_name(glob.escape(name), "?" * _DIGEST_CHARACTERS)
    for path in checkpoint.parent.glob(any_run):
        path.unlink()
    return info


def _start_and_splits(config: Config, data: Path) -> tuple[ModelFolder | None, Splits]:
    if config.train is None:
        raise ConfigError("The config names no data. Set `train`, or give a file to --data.")
    train = data / Path(config.train).expanduser()
    dev = data / Path(config.dev).expanduser() if config.dev else None
    start = None
    if name := config.start_from:
        start = ModelFolder(name if name in SHIPPED else data / Path(name).expanduser())
    if config.task:
        classifies = config.task == "classification"
    else:
        classifies = bool(start.info.labels) if start else holds_pairs(train)
    if start and classifies != bool(start.info.labels):
        raise ConfigError(
            f"start_from names a {'classifier' if start.info.labels else 'ranking model'}, and the "
            f"task is {config.task}. To use only its word vectors, give it as `vectors`."
        )
    if classifies:
        return start, classification_splits(train, dev, config, start.info.labels if start else ())
    splits = ranking_splits(train, dev, config)
    if start is None and config.architecture is None:
        if fixed := config.network_keys():
            raise ConfigError(f"{fixed[0]} applies to a new network. Name its `architecture` too.")
        start = ModelFolder(SHIPPED[0])
    return start, splits


def _first_info(config: Config, start: ModelFolder | None, splits: Splits) -> ModelInfo:
    initials = Counter(word[0] for group in splits.train for word in split_words(group.query))
    counts: Counter[str] = Counter()
    for initial in filter(str.isalpha, initials):
        counts[script_of(initial)] += initials[initial]
    scripts = {name for name, n in counts.items() if n >= _LEAST_SCRIPT_SHARE * counts.total()}
    info = start.info if start else _new_info(config, splits.labels)
    if config.first_stage_weight is not None:
        info = dataclasses.replace(info, first_stage_weight=config.first_stage_weight)
    return dataclasses.replace(info, scripts=sorted(scripts.union(info.scripts)))


def _new_info(config: Config, labels: list[str]) -> ModelInfo:
    architecture = config.architecture or _DEFAULT_CLASSIFIER
    options = ({} if config.architecture else _DEFAULT_CLASSIFIER_OPTIONS) | config.network
    known = network_options(architecture)
    if labels and "classes" not in known:
        raise ConfigError(f"{architecture} can only rank. To classify, use abcnn3, decatt or esim.")
    derived = {
        "classes": len(labels) or 1,
        "max_length": max(config.window, config.max_query_words),
    }
    for name, value in derived.items():
        if options.get(name, value) != value:
            raise ConfigError(f"network.{name} follows from the data and `window`. Remove it.")
    options |= {name: value for name, value in derived.items() if name in known}
    return ModelInfo(architecture, options, labels, config.max_query_words, config.window, [])


def _checkpoint(
    out: Path, cache: Path | None, learner: Learner, lexicon: Lexicon, splits: Splits
) -> Path:
    """Name it for all that the run depends on, so that only the same run resumes it."""
    digest = hashlib.sha256(learner.config.model_dump_json().encode())
    for group in (*splits.train, *splits.dev):
        digest.update(repr((group.query, group.texts, group.labels)).encode())
    weights = [value.cpu().numpy() for value in learner.network.state_dict().values()]
    for array in (lexicon.codes, lexicon.scales, *weights):
        digest.update(np.asarray(array).tobytes())
    out = out.resolve()
    folder = cache or out.parent
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise ModelError(f"Cannot write in {nearest}. Choose another folder.")
    return folder / _checkpoint_name(out.name, digest.hexdigest()[:_DIGEST_CHARACTERS])


def _checkpoint_name(model: str, run: str) -> str:
    return f".{model}-{run}.checkpoint"


def _fitted(
    learner: Learner,
    examples: Sequence[Example],
    dev: Sequence[Example],
    checkpoint: Path,
    *,
    may_keep_start: bool,
) -> dict[str, Any]:
    """Leave the best weights in the network, and return the development figures."""
    network, config = learner.network, learner.config
    first_weights = copy.deepcopy(network.state_dict())
    before = learner.validate(dev) if may_keep_start else None
    size = config.batch_size or (_PAIRS_A_STEP if learner.info.labels else _QUESTIONS_A_STEP)
    schedule = Schedule(config.epochs, size, config.seed, config.one_cycle, config.patience)
    outcome = fit(
        network,
        learner.optimizer(),
        examples,
        learner.loss,
        lambda: learner.validate(dev),
        schedule,
        checkpoint,
    )
    best, best_epoch = max(outcome.scores), outcome.best_epoch
    if before is not None and before > best:
        network.load_state_dict(first_weights)
        best, best_epoch = before, 0
    return {
        "metric": "accuracy" if learner.info.labels else "MAP",
        "dev_before": None if before is None else round(before, 4),
        "dev_by_epoch": [round(score, 4) for score in outcome.scores],
        "best_epoch": best_epoch,
        "dev": round(best, 4),
    }


def _calibrated(learner: Learner, dev: Sequence[Example]) -> ModelInfo:
    """Fit `relevance` and the threshold for "no answer" to the development questions."""
    groups, logits = [example.group for example in dev], [s[:, 0] for s in learner.scores(dev)]
    labels = [group.labels or [] for group in groups]
    scale, shift = platt_scaling(np.concatenate(logits), np.concatenate(labels))
    highest = sigmoid(scale * np.array([own.max() for own in logits], np.float64) + shift)
    verdicts = [
        Verdict(top, own_labels[ranked_order(group, own)[0]] > 0, bool(relevant_grades(group)))
        for top, group, own, own_labels in zip(
            highest.tolist(), groups, logits, labels, strict=True
        )
    ]
    return dataclasses.replace(
        learner.info,
        logit_scale=scale * learner.info.logit_scale,
        logit_shift=scale * learner.info.logit_shift + shift,
        answer_threshold=suggest_threshold(verdicts)[0],
    )


def _provenance(config: Config, start: ModelFolder | None, splits: Splits) -> dict[str, Any]:
    """Files go by name alone: a model folder is shared, and its maker's paths are private."""
    settings = config.model_dump(exclude_defaults=True)
    for key in settings.keys() & {"train", "dev", "vectors", "start_from"}:
        if Path(settings[key]).expanduser().is_absolute():
            settings[key] = Path(settings[key]).name
    measured = sum(bool(splits.labels or relevant_grades(group)) for group in splits.dev)
    facts = {"config": settings, "train_size": len(splits.train), "dev_size": measured}
    if start:
        facts["started_from"] = {"model": start.path.name, "training": start.info.training}
    return facts
