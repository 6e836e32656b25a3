"""The torch module, in batches packed across queries: the path for GPUs."""

from collections.abc import Sequence

import numpy as np
import torch

from rerank.models.blocks import Batch, PairNetwork
from rerank.models.registry import build_network
from rerank.scorers.devices import run_in_batches
from rerank.scorers.light.engine import Engine, Job
from rerank.scorers.light.folder import ModelFolder
from rerank.scorers.light.lexicon import Floats, Ints
from rerank.scorers.light.table import Arrays, WordTable, padded

_WORDS_PER_BATCH = 65_536


def load_network(folder: ModelFolder) -> PairNetwork:
    with torch.random.fork_rng(devices=[]):  # loading leaves the caller's random state alone
        network = build_network(
            folder.info.architecture, folder.lexicon.dimension, folder.info.network
        )
    try:
        network.load_state_dict({k: torch.tensor(v) for k, v in folder.weights().items()})
    except RuntimeError as error:
        raise folder.misfit(error) from error
    return network.eval()


def batch_on(device: torch.device, arrays: Arrays) -> Batch:
    return Batch(*(torch.from_numpy(array).to(device) for array in arrays))


def batch_of_pairs(
    device: torch.device, table: WordTable, pairs: Sequence[tuple[Ints, Ints]]
) -> Batch:
    """Each query and text, as rows of the table, make a group of their own."""
    queries, texts = zip(*pairs, strict=True)
    return batch_on(device, table.arrays(padded(queries), padded(texts)[:, None]))


class TorchEngine(Engine):
    def __init__(self, folder: ModelFolder, device: torch.device) -> None:
        super().__init__(folder)
        self.name, self._device = f"torch on {device}", device
        self._network = load_network(folder).to(device)

    def run(self, table: WordTable, jobs: Sequence[Job], deadline: float | None) -> list[Floats]:
        pairs = [(job.query, text) for job in jobs for text in job.texts]

        def outputs(positions: Ints) -> Floats:
            batch = batch_of_pairs(self._device, table, [pairs[at] for at in positions])
            return self._network(batch)[:, 0].cpu().numpy()

        sizes = np.array([len(query) + len(text) for query, text in pairs])
        every = run_in_batches(outputs, sizes, _WORDS_PER_BATCH, deadline)
        return np.split(every, np.cumsum([len(job.texts) for job in jobs])[:-1])

    def align(self, arrays: Arrays) -> Floats | None:
        with torch.inference_mode():
            alignment = self._network.alignment(batch_on(self._device, arrays))
        return None if alignment is None else alignment.cpu().numpy()
