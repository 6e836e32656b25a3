"""The one way to train. Labels, distillation and `adapt` differ only in their `Task`."""

import copy
import glob
import hashlib
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from rerank.errors import ModelError
from rerank.evaluation.labels.groups import Group
from rerank.scorers.light.folder import ModelInfo
from rerank.training.card import model_card
from rerank.training.config import Config
from rerank.training.loop import Outcome, fit
from rerank.training.saving import save_model
from rerank.training.student import Example, Student

_DIGEST_CHARACTERS = 16


@dataclass(frozen=True)
class Task:
    student: Student
    config: Config
    groups: Sequence[Group]
    held_out: Sequence[Group]
    loss: Callable[[Student, Sequence[Example], Config], Tensor]
    validate: Callable[[Student, Sequence[Example]], float]  # on those; higher is better
    # Returns what the trained model's folder will say, or None if it is not worth writing.
    finish: Callable[[Outcome], ModelInfo | None]
    may_keep_start: bool = False  # its first weights stay if no epoch beats them


def run_task(task: Task, out: Path, checkpoints: Path | None) -> ModelInfo | None:
    """Fit, finish and save. Given a folder for `checkpoints`, the same run resumes."""
    name = out.resolve().name  # now, as saving replaces the folder, which may be the working one
    student, network, config = task.student, task.student.network, task.config
    checkpoint = checkpoints and _checkpoint(task, checkpoints, name)
    first_weights = copy.deepcopy(network.state_dict())
    validate = partial(task.validate, student, student.encode(task.held_out))
    before = validate() if task.may_keep_start else None
    with torch.random.fork_rng(devices=[]):  # the caller's random state is left alone
        examples = student.encode(task.groups)
        outcome = fit(
            network,
            examples,
            lambda batch: task.loss(student, batch, config),
            validate,
            config,
            checkpoint,
        )
    outcome.before = before
    if outcome.best_epoch == 0:
        network.load_state_dict(first_weights)
    if info := task.finish(outcome):
        save_model(out, network, student.lexicon, info, model_card(name, info))
    if checkpoints:  # also those of earlier attempts at this model, which nothing will resume
        for path in checkpoints.glob(f".{glob.escape(name)}-{'?' * _DIGEST_CHARACTERS}.checkpoint"):
            path.unlink()
    return info


def _checkpoint(task: Task, folder: Path, model: str) -> Path:
    """Name it for all that the run depends on, so that only the same run resumes it."""
    digest = hashlib.sha256(task.config.model_dump_json().encode())
    for group in (*task.groups, *task.held_out):
        digest.update(repr((group.query, group.texts, group.labels, group.teacher_scores)).encode())
    weights = [value.cpu().numpy() for value in task.student.network.state_dict().values()]
    for array in (task.student.lexicon.codes, task.student.lexicon.scales, *weights):
        digest.update(np.asarray(array).tobytes())
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise ModelError(f"Cannot write in {nearest}. Choose another folder.")
    return folder / f".{model}-{digest.hexdigest()[:_DIGEST_CHARACTERS]}.checkpoint"
