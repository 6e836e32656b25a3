"""The training loop: seeded, resumable, and ending on the best development score."""

import copy
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from random import Random

import torch
from torch import Tensor, nn

from rerank.errors import ModelError
from rerank.evaluation.labels.groups import Group
from rerank.progress import progress_bar
from rerank.training.checkpoint import Progress
from rerank.training.config import Config
from rerank.training.student import Example, Student

_MAX_GRADIENT_NORM = 5.0
_BATCHES_PER_POOL = 64
_ADAGRAD_START = 0.1
_LEAST_MUON_SIDE = 32  # smaller matrices, and vectors, are left to AdamW


@torch.random.fork_rng(devices=[])  # the caller's random state is left alone
def fit(
    student: Student,
    groups: Sequence[Group],
    loss_of: Callable[[Student, Sequence[Example]], Tensor],
    validate: Callable[[], float],
    config: Config,
    checkpoint: Path | None = None,
) -> list[float]:
    """Return `validate`'s score after each epoch. The student keeps the weights of the highest."""
    network, examples = student.network, student.encode(groups)
    optimizers, size = _optimizers(network, config), config.batch_size or 1
    done = Progress(network, optimizers, checkpoint)
    steps_per_epoch = math.ceil(len(examples) / size)
    total = steps_per_epoch * config.epochs
    with progress_bar("Training", total, completed=done.step) as advance:
        while (epoch := len(done.scores)) < config.epochs and not _stalled(done.scores, config):
            batches = _shuffled_batches(examples, size, Random(f"{config.seed} {epoch}"))
            network.train()
            for batch in batches[done.step - epoch * steps_per_epoch :]:
                # Seeding each step makes a resumed run equal to an unbroken one.
                torch.default_generator.manual_seed(config.seed * 1_000_003 + done.step)
                factor = _one_cycle((done.step + 0.5) / total) if config.one_cycle else 1
                _differentiate(network, loss_of(student, batch), done.step)
                for optimizer in optimizers:
                    optimizer.param_groups[0]["lr"] = config.learning_rate * factor
                    optimizer.step()
                done.step += 1
                advance(1)
                if done.is_due():
                    done.save()
            network.eval()
            done.scores.append(validate())
            if best_epoch(done.scores) == len(done.scores):
                done.best = copy.deepcopy(network.state_dict())
            done.save()
    network.load_state_dict(done.best)
    network.eval()
    return done.scores


def best_epoch(scores: list[float]) -> int:
    return scores.index(max(scores)) + 1


def _optimizers(network: nn.Module, config: Config) -> list[torch.optim.Optimizer]:
    weights, rate, l2 = list(network.parameters()), config.learning_rate, config.l2
    if config.optimizer == "adagrad":
        start = _ADAGRAD_START
        return [torch.optim.Adagrad(weights, rate, 0, l2, initial_accumulator_value=start)]
    if config.optimizer == "adam":
        return [torch.optim.Adam(weights, rate, weight_decay=l2, fused=True)]

    def for_muon(weight: Tensor) -> bool:
        is_matrix = weight.ndim == 2 and min(weight.shape) >= _LEAST_MUON_SIDE
        return is_matrix and config.optimizer == "muon"

    rest = [weight for weight in weights if not for_muon(weight)]
    adamw = torch.optim.AdamW(rest, rate, weight_decay=l2, fused=True)
    if matrices := list(filter(for_muon, weights)):
        return [adamw, torch.optim.Muon(matrices, rate, l2, adjust_lr_fn="match_rms_adamw")]
    return [adamw]


def _shuffled_batches(
    examples: Sequence[Example], size: int, random: Random
) -> list[list[Example]]:
    """Sort within random pools, so that batches carry little padding and differ each epoch."""
    order = random.sample(examples, len(examples))
    batches: list[list[Example]] = []
    for start in range(0, len(order), size * _BATCHES_PER_POOL):
        pool = order[start : start + size * _BATCHES_PER_POOL]
        pool.sort(key=lambda e: (int(4 * math.log2(1 + max(map(len, e.texts)))), len(e.query)))
        batches.extend(pool[first : first + size] for first in range(0, len(pool), size))
    random.shuffle(batches)
    return batches


def _one_cycle(progress: float) -> float:
    """Warm the learning rate up, then let it fall to zero."""
    return min(progress / 0.05, (1 - progress) / 0.95)


def _stalled(scores: list[float], config: Config) -> bool:
    return bool(config.patience and scores and len(scores) - best_epoch(scores) >= config.patience)


def _differentiate(network: nn.Module, loss: Tensor, step: int) -> None:
    network.zero_grad()
    loss.backward()
    norm = nn.utils.clip_grad_norm_(network.parameters(), _MAX_GRADIENT_NORM, foreach=True)
    if not (loss + norm).isfinite():
        raise ModelError(
            f"The loss diverged at step {step + 1}: it or its gradient is no longer finite. "
            "Lower the learning rate. No model was written."
        )
