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


class TorchEngine(Engine):
    def __init__(self, folder: ModelFolder, device: torch.device) -> None:
        super().__init__(folder)
        self._device = device
        self._network = load_network(folder).to(device)

    def run(self, table: WordTable, jobs: Sequence[Job], deadline: float | None) -> list[Floats]:
        pairs = [(job.query, text) for job in jobs for text in job.texts()]

        def outputs(positions: Ints) -> Floats:
            queries, texts = zip(*(pairs[position] for position in positions), strict=True)
            batch = self._on_device(table.arrays(padded(queries), padded(texts)[:, None]))
            return self._network(batch)[:, 0].cpu().numpy()

        lengths = np.array([len(query) + len(text) for query, text in pairs])
        every = run_in_batches(outputs, lengths, _WORDS_PER_BATCH, deadline)
        return np.split(every, np.cumsum([len(job.lengths) for job in jobs[:-1]], dtype=np.int64))

    def align(self, arrays: Arrays) -> Floats | None:
        with torch.inference_mode():
            alignment = self._network.alignment(self._on_device(arrays))
        return None if alignment is None else alignment.cpu().numpy()

    def _on_device(self, arrays: Arrays) -> Batch:
        """Move all the arrays in one transfer, widest type first so that each stays aligned."""
        named = sorted(arrays._asdict().items(), key=lambda item: -item[1].itemsize)
        packed = np.concatenate([array.ravel().view(np.uint8) for _, array in named])
        pieces = torch.from_numpy(packed).to(self._device).split([a.nbytes for _, a in named])
        tensors = {
            name: piece.view(getattr(torch, array.dtype.name)).view(array.shape)
            for (name, array), piece in zip(named, pieces, strict=True)
        }
        return Batch(**tensors)
