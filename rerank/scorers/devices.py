"""Choosing a torch device, and keeping batches within its memory."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray

from rerank.errors import ModelError
from rerank.scorers.base import check_deadline, length_sorted_batches


def resolve_device(name: str) -> torch.device:
    """Take "cpu", "cuda", "cuda:1", "mps" or "auto"."""
    present = ["cuda"] * torch.cuda.is_available() + ["mps"] * torch.backends.mps.is_available()
    present.append("cpu")
    if name == "auto":
        return torch.device(present[0])
    if name not in [*present, *(f"cuda:{number}" for number in range(torch.cuda.device_count()))]:
        raise ModelError(
            f"There is no device {name!r} here: torch {torch.__version__} finds "
            f'{", ".join(present)}. Use one of those or "auto", or install a build of torch '
            "for your GPU."
        )
    return torch.device(name)


def run_in_batches(
    outputs: Callable[[NDArray[np.int64]], NDArray[np.float32]],
    lengths: NDArray[np.int64],
    budget: int,
    deadline: float | None,
) -> NDArray[np.float32]:
    """Call `outputs` on batches of positions, halving the budget when memory runs out."""
    done: list[tuple[NDArray[np.int64], NDArray[np.float32]]] = []
    waiting = np.argsort(-lengths, kind="stable")
    while len(waiting):
        check_deadline(deadline)
        batch = waiting[next(length_sorted_batches(lengths[waiting[:budget]], budget))]
        try:
            with torch.inference_mode():
                done.append((batch, outputs(batch)))
            waiting = waiting[len(batch) :]
        except RuntimeError as error:  # MPS has no error class of its own for this
            if "out of memory" not in str(error):
                raise
            if len(batch) == 1:
                raise ModelError(
                    "The device has no memory for even the smallest batch. "
                    'Free some, or use device="cpu".'
                ) from error
            budget = max(1, len(batch) // 2 * int(lengths[batch[0]]))
    positions, results = zip(*done, strict=True)
    return np.concatenate(results)[np.argsort(np.concatenate(positions))]
