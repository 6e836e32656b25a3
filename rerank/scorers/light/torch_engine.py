"""The torch module, in batches packed across queries: the path for GPUs."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from rerank.forking import Lock
from rerank.models.blocks import Batch, PairNetwork
from rerank.models.registry import build_network
from rerank.scorers.devices import run_in_batches
from rerank.scorers.light.engine import Engine, Job
from rerank.scorers.light.folder import ModelFolder
from rerank.scorers.light.lexicon import CODE, Floats, Ints, Lexicon
from rerank.scorers.light.table import ROW_BITS, ROW_MASK, Arrays, WordTable

_WORDS_PER_BATCH = 131_072
_TEXTS_PER_GROUP = 25  # which share one encoding of their query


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


class DeviceWords:
    """The lexicon and the latest `WordTable`, kept on a device so that a word is sent only once."""

    def __init__(self, lexicon: Lexicon, device: torch.device) -> None:
        self._device, self._listed = device, len(lexicon.vocabulary)
        known = lexicon.codes, lexicon.scales * lexicon.weights, lexicon.idf
        self._codes, self._scales, self._idf = (torch.tensor(a, device=device) for a in known)
        self._table: WordTable | None = None
        self._columns: list[Tensor] = []
        self._lock = Lock()

    def columns(self, table: WordTable) -> list[Tensor]:
        """Return the table's vectors, terms, IDF and weights."""
        with self._lock:
            held = self._columns if table is self._table else []
            start, end = len(held[0]) if held else 0, len(table)
            if start < end:
                rows = slice(start, end)
                arrays = (
                    table.vectors(rows),
                    table.terms[rows],
                    table.idf[rows],
                    table.weights[rows],
                )
                new = [torch.from_numpy(array).to(self._device) for array in arrays]
                held = [torch.cat(both) for both in zip(held, new, strict=True)] if held else new
                self._table, self._columns = table, held
            return held

    def batch(self, columns: list[Tensor], query: Tensor, text: Tensor) -> Batch:
        """`WordTable.arrays`, with a row for every word: finding the distinct ones would stall."""
        words = torch.cat([query.new_zeros(1), query.ravel(), text.ravel()])
        places = torch.arange(len(words), device=words.device) * (words != 0)
        rows, wholes = words & ROW_MASK, words >> ROW_BITS
        vectors, terms, idf, weights = (column[rows] for column in columns)

        known = wholes % CODE - 1
        listed = (known >= 0) & (known < self._listed)
        known = known * listed
        sums = vectors * weights[:, None] + self._codes[known] * self._scales[known, None]
        lengths = sums.norm(dim=1).clamp(min=1e-9)
        return Batch(
            vectors,
            terms,
            idf,
            places[1 : 1 + query.numel()].view_as(query),
            places[1 + query.numel() :].view_as(text),
            wholes,
            torch.where(listed[:, None], sums / lengths[:, None], vectors),
            torch.where(listed, lengths, weights),
            torch.where(listed, (idf + self._idf[known]) / 2, idf),
        )


class TorchEngine(Engine):
    characters_per_step = 1_600_000  # a batch costs hundreds of kernel launches, whatever its size

    def __init__(self, folder: ModelFolder, device: torch.device) -> None:
        super().__init__(folder)
        self.name, self._device = f"torch on {device}", device
        self._network = load_network(folder).to(device)
        self._words = DeviceWords(folder.lexicon, device)

    def run(self, table: WordTable, jobs: Sequence[Job], deadline: float | None) -> list[Floats]:
        words, spans, places = _grouped(jobs)
        columns, (sent_words, sent_spans) = self._words.columns(table), self._sent(words, spans)

        def outputs(groups: Ints) -> Floats:
            own, lengths = sent_spans[self._sent(groups)[0]], spans[groups, :, 1]
            query = _cut(sent_words, own[:, 0], lengths[:, 0].max())
            text = _cut(sent_words, own[:, 1:], lengths[:, 1:].max())
            return self._network(self._words.batch(columns, query, text)).cpu().numpy()

        sizes = (spans.shape[1] - 1) * (spans[:, 0, 1] + spans[:, 1, 1])
        every = np.concatenate(run_in_batches(outputs, sizes, _WORDS_PER_BATCH, deadline))
        return [every[own] for own in places]

    def align(self, arrays: Arrays) -> Floats | None:
        with torch.inference_mode():
            alignment = self._network.alignment(Batch(*self._sent(*arrays)))
        return None if alignment is None else alignment.cpu().numpy()

    def _sent(self, *arrays: np.ndarray) -> list[Tensor]:
        return [torch.from_numpy(array).to(self._device) for array in arrays]


def _grouped(jobs: Sequence[Job]) -> tuple[Ints, Ints, list[Ints]]:
    """Put each job's texts, longest first, into G groups of K. Empty texts fill its last group.

    Return all words, after one of padding; the start and length of each group's query and texts,
    (G, 1 + K, 2); and for each job the places of its texts among the G * K.
    """
    usual = math.ceil(sum(len(job.lengths) for job in jobs) / len(jobs))
    size = math.ceil(usual / math.ceil(usual / _TEXTS_PER_GROUP))
    counts = [math.ceil(len(job.lengths) / size) for job in jobs]
    queries, texts = (
        np.zeros((sum(counts), 2), np.int64),
        np.zeros((sum(counts) * size, 2), np.int64),
    )
    words, places, offset, group = [np.zeros(1, np.int64)], [], 1, 0
    for job, count in zip(jobs, counts, strict=True):
        own = group * size + np.argsort(np.argsort(-job.lengths))
        texts[own, 0], texts[own, 1] = offset + job.starts, job.lengths
        queries[group : group + count] = offset + len(job.words), len(job.query)
        words += [job.words, job.query]
        places.append(own)
        offset, group = offset + len(job.words) + len(job.query), group + count
    return np.concatenate(words), np.hstack([queries[:, None], texts.reshape(-1, size, 2)]), places


def _cut(words: Tensor, spans: Tensor, longest: int) -> Tensor:
    """Turn starts and lengths (..., 2) into padded words (..., longest)."""
    steps = torch.arange(max(1, longest), device=words.device)
    return words[(spans[..., :1] + steps) * (steps < spans[..., 1:])]
