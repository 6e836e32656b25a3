"""The training loop: seeded, resumable, and ending on the best development score."""

import math
import pickle
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from random import Random

import torch
from torch import Tensor, nn

from rerank.errors import ModelError
from rerank.progress import progress_bar
from rerank.training.config import Config
from rerank.training.student import Example

_SECONDS_PER_CHECKPOINT = 60
_MAX_GRADIENT_NORM = 5.0
_BATCHES_PER_POOL = 64
_ADAGRAD_START = 0.1
_LEAST_MUON_SIDE = 32  # smaller matrices, and vectors, are left to AdamW


@dataclass
class Outcome:
    step: int = 0
    scores: list[float] = field(default_factory=list)  # on development data, one per epoch
    before: float | None = None  # the first weights' score, if they may be kept

    @property
    def best_epoch(self) -> int:
        """0 stands for the first weights."""
        if self.before is not None and self.before > max(self.scores):
            return 0
        return self.scores.index(max(self.scores)) + 1


def fit(
    network: nn.Module,
    examples: Sequence[Example],
    loss_of: Callable[[Sequence[Example]], Tensor],
    validate: Callable[[], float],
    config: Config,
    checkpoint: Path | None = None,
) -> Outcome:
    """Train, and leave `network` with the weights of the epoch that `validate` scored highest.

    A `checkpoint` that exists is resumed, so its name must identify the recipe and the data.
    The caller deletes it once the model is saved.
    """
    optimizers, size = _optimizers(network, config), config.batch_size or 1
    state = _State(network, optimizers, checkpoint)
    outcome = state.outcome
    steps_per_epoch = math.ceil(len(examples) / size)
    total = steps_per_epoch * config.epochs
    with progress_bar("Training", total, completed=outcome.step) as advance:
        while len(outcome.scores) < config.epochs and not _stalled(outcome, config.patience):
            epoch = len(outcome.scores)
            random = Random(f"{config.seed} {epoch}")
            batches = _shuffled_batches(examples, size, random)
            network.train()
            for batch in batches[outcome.step - epoch * steps_per_epoch :]:
                # Seeding each step makes a resumed run equal to an unbroken one.
                torch.default_generator.manual_seed(config.seed * 1_000_003 + outcome.step)
                factor = _one_cycle((outcome.step + 0.5) / total) if config.one_cycle else 1
                _differentiate(network, loss_of(batch), outcome.step)
                for optimizer in optimizers:
                    optimizer.param_groups[0]["lr"] = config.learning_rate * factor
                    optimizer.step()
                outcome.step += 1
                advance(1)
                state.save(if_due=True)
            network.eval()
            with torch.no_grad():
                outcome.scores.append(validate())
            if outcome.best_epoch == len(outcome.scores):
                state.best = {name: value.clone() for name, value in network.state_dict().items()}
            state.save()
    network.load_state_dict(state.best)
    network.eval()
    return outcome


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


def _stalled(outcome: Outcome, patience: int | None) -> bool:
    return bool(
        patience and outcome.scores and len(outcome.scores) - outcome.best_epoch >= patience
    )


def _differentiate(network: nn.Module, loss: Tensor, step: int) -> None:
    network.zero_grad()
    loss.backward()
    norm = nn.utils.clip_grad_norm_(network.parameters(), _MAX_GRADIENT_NORM, foreach=True)
    if not (loss + norm).isfinite():
        raise ModelError(
            f"The loss diverged at step {step + 1}: it or its gradient is no longer finite. "
            "Lower the learning rate. No model was written."
        )


class _State:
    """All that resuming needs, in one file."""

    def __init__(
        self, network: nn.Module, optimizers: list[torch.optim.Optimizer], path: Path | None
    ) -> None:
        self.outcome = Outcome()
        self.best: dict[str, Tensor] = {}
        self._network, self._optimizers, self._path = network, optimizers, path
        self._saved_at = time.monotonic()
        if path is not None and path.exists():
            try:
                self._load(path)
            except (pickle.UnpicklingError, EOFError, OSError, RuntimeError, KeyError) as error:
                raise ModelError(
                    f"The checkpoint {path} cannot be resumed. Delete it to start again."
                ) from error

    def save(self, *, if_due: bool = False) -> None:
        if self._path is None or (
            if_due and time.monotonic() - self._saved_at < _SECONDS_PER_CHECKPOINT
        ):
            return
        state = {
            "outcome": asdict(self.outcome),
            "network": self._network.state_dict(),
            "best": self.best,
            "optimizers": [optimizer.state_dict() for optimizer in self._optimizers],
        }
        self._path.parent.mkdir(parents=True, exist_ok=True)
        torch.save(state, partial := self._path.with_suffix(".partial"))
        partial.replace(self._path)
        self._saved_at = time.monotonic()

    def _load(self, path: Path) -> None:
        state = torch.load(path, "cpu", weights_only=True)
        self.outcome, self.best = Outcome(**state["outcome"]), state["best"]
        self._network.load_state_dict(state["network"])
        for optimizer, own in zip(self._optimizers, state["optimizers"], strict=True):
            optimizer.load_state_dict(own)
