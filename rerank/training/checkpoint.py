"""How far a run has got, kept in one file so that the same run resumes."""

import glob
import hashlib
import os
import pickle
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from rerank.errors import ModelError
from rerank.evaluation.labels.groups import Group
from rerank.training.config import Config
from rerank.training.student import Student

_SECONDS_PER_CHECKPOINT = 60
_DIGEST_CHARACTERS = 16


def checkpoint_of(place: Path, student: Student, config: Config, groups: Sequence[Group]) -> Path:
    """`place` is a folder and the model's name. The rest says all that the run depends on."""
    digest = hashlib.sha256(config.model_dump_json().encode())
    for group in groups:
        digest.update(repr((group.query, group.texts, group.labels, group.teacher_scores)).encode())
    weights = [value.cpu().numpy() for value in student.network.state_dict().values()]
    for array in (student.lexicon.codes, student.lexicon.scales, *weights):
        digest.update(np.asarray(array).tobytes())
    nearest = next(path for path in place.absolute().parents if path.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise ModelError(f"Cannot write in {nearest}. Choose another folder.")
    return place.with_name(f".{place.name}-{digest.hexdigest()[:_DIGEST_CHARACTERS]}.checkpoint")


def delete_checkpoints(place: Path) -> None:
    """Also those of earlier attempts at this model, which nothing will resume."""
    pattern = f".{glob.escape(place.name)}-{'?' * _DIGEST_CHARACTERS}.checkpoint"
    for path in place.parent.glob(pattern):
        path.unlink()


class Progress:
    """It starts from the checkpoint at `path`, if there is one."""

    def __init__(
        self, network: nn.Module, optimizers: list[torch.optim.Optimizer], path: Path | None
    ) -> None:
        self.step = 0
        self.scores: list[float] = []  # on development data, one per epoch
        self.best: dict[str, Tensor] = {}  # the weights that gave the highest of those
        self._parts: list[nn.Module | torch.optim.Optimizer] = [network, *optimizers]
        self._path, self._saved_at = path, time.monotonic()
        if path is None or not path.exists():
            return
        try:
            self.step, self.scores, self.best, states = torch.load(path, "cpu", weights_only=True)
            for part, state in zip(self._parts, states, strict=True):
                part.load_state_dict(state)
        except (pickle.UnpicklingError, EOFError, OSError, RuntimeError, ValueError) as error:
            raise ModelError(
                f"The checkpoint {path} cannot be resumed. Delete it to start again."
            ) from error

    def is_due(self) -> bool:
        return time.monotonic() - self._saved_at >= _SECONDS_PER_CHECKPOINT

    def save(self) -> None:
        if self._path:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            states = [part.state_dict() for part in self._parts]
            partial = self._path.with_suffix(".partial")
            torch.save((self.step, self.scores, self.best, states), partial)
            partial.replace(self._path)
            self._saved_at = time.monotonic()
