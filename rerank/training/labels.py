"""Learning from labels: choosing the data, and the network or the model to start from."""

import dataclasses
import math
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rerank.errors import ConfigError
from rerank.evaluation.labels.bm25 import commonest_language
from rerank.evaluation.labels.groups import Group
from rerank.evaluation.labels.layouts import layout_of
from rerank.evaluation.metrics import mean_metrics, relevant_grades
from rerank.models.registry import format_of, network_options
from rerank.scorers.light.folder import SHIPPED, ModelFolder, ModelInfo
from rerank.scorers.light.torch_engine import load_network
from rerank.scorers.light.words import script_of, split_words
from rerank.training.calibration import calibrated
from rerank.training.checkpoint import checkpoint_of
from rerank.training.config import Config
from rerank.training.loop import best_epoch, fit
from rerank.training.losses import label_loss, loss_of_logits
from rerank.training.splits import Splits, classification_splits, ranking_splits
from rerank.training.student import Example, Student
from rerank.training.word_vectors import build_lexicon

_DEFAULT_CLASSIFIER = "abcnn3"
_DEFAULT_CLASSIFIER_OPTIONS = {
    "span": 3,
    "similarity": "both",
    "second_pass": True,
    "features": ["lengths", "overlap", "negation"],
}
_SHALLOW, _SHALLOW_RATE = ("bcnn", "abcnn1", "abcnn2", "abcnn3"), 4e-3  # too slow at the usual one
_QUESTIONS_PER_STEP, _PAIRS_PER_STEP = 8, 32
_LEAST_SCRIPT_SHARE = 0.05
_TIE_BREAK = 1e-7


def learn_from_labels(
    config: Config,
    data: Path,
    device: torch.device,
    cache: Path,
    place: Path,
    groups: list[Group] | None,
) -> tuple[Student, ModelInfo]:
    """The config's paths start from `data`. `groups` stand for a `train` that has only ids."""
    start, splits = _start_and_splits(config, data, groups)
    info = _first_info(config, start, splits)
    if "learning_rate" not in config.model_fields_set and info.architecture in _SHALLOW:
        config = config.model_copy(update={"learning_rate": _SHALLOW_RATE})
    facts = _provenance(config, start, splits)
    size = config.batch_size or (_PAIRS_PER_STEP if info.labels else _QUESTIONS_PER_STEP)
    config = config.model_copy(update={"batch_size": size})
    texts = list(dict.fromkeys(t for group in splits.train for t in (group.query, *group.texts)))
    lexicon = start.lexicon if start else build_lexicon(config, data, texts, cache)
    language = "en" if info.labels else commonest_language(texts)  # a classifier uses no pack
    student = Student(info, lexicon, device, start=start, seed=config.seed, language=language)

    checkpoint = checkpoint_of(place, student, config, splits.train + splits.dev)
    validate = partial(_development_score, student, student.encode(splits.dev), config)
    before = validate() if start else -math.inf
    loss = partial(label_loss, config=config)
    scores = fit(student, splits.train, loss, validate, config, checkpoint)
    epoch = best_epoch(scores)
    if start and before > max(scores):
        student.network, epoch = load_network(start).to(device), 0
    facts |= {
        "metric": "accuracy" if info.labels else "MAP",
        "dev_before": round(before, 4) if start else None,
        "dev_by_epoch": [round(score, 4) for score in scores],
        "best_epoch": epoch,
        "dev": round(max(before, *scores), 4),
    }
    info = info if info.labels else calibrated(student, splits.dev)
    return student, dataclasses.replace(info, training=facts | student.languages)


def _development_score(student: Student, examples: Sequence[Example], config: Config) -> float:
    """Return MAP, or a classifier's accuracy. Small sets often tie: then the loss decides."""
    with torch.no_grad():
        logits, groups = student.logits(examples).cpu(), [example.group for example in examples]
    if not logits.isfinite().all():
        return -1.0
    if student.info.labels:
        labels = np.concatenate([group.labels for group in groups])
        figure = float((logits.argmax(1).numpy() == labels).mean())
    else:
        scores = logits[:, 0].split([len(group.texts) for group in groups])
        figure = mean_metrics(groups, [own.numpy() for own in scores])["map"]
    return figure - _TIE_BREAK * min(10, float(loss_of_logits(student, logits, examples, config)))


def _start_and_splits(
    config: Config, data: Path, groups: list[Group] | None
) -> tuple[ModelFolder | None, Splits]:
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
        classifies = bool(start.info.labels) if start else layout_of(train) == "pairs"
    if start and classifies != bool(start.info.labels):
        raise ConfigError(
            f"start_from names a {'classifier' if start.info.labels else 'ranking model'}, and the "
            f"task is {config.task}. To use only its word vectors, give it as `vectors`."
        )
    if classifies:
        return start, classification_splits(train, dev, config, start.info.labels if start else ())
    splits = ranking_splits(train, dev, config, groups)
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
    return dataclasses.replace(
        info, scripts=sorted(scripts.union(info.scripts)), **config.fusion_weights()
    )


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
    return ModelInfo(
        architecture,
        options,
        labels,
        config.max_query_words,
        config.window,
        [],
        format_version=format_of(architecture),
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
