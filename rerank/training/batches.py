"""Groups as word rows, and batches of groups of like length."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

import numpy as np
import torch
from torch import Tensor

from rerank.data.groups import Group
from rerank.models.blocks import Batch
from rerank.scorers.light.folder import ModelInfo
from rerank.scorers.light.lexicon import Ints
from rerank.scorers.light.table import WordTable, padded
from rerank.scorers.light.words import split_words, without_question_marks

_BATCHES_A_POOL = 64


@dataclass
class Example:
    group: Group
    query: Ints
    texts: list[Ints]

    @property
    def longest(self) -> int:
        return max(map(len, self.texts))


def encode(groups: Sequence[Group], table: WordTable, info: ModelInfo) -> list[Example]:
    """Texts are cut to the model's window."""
    rows_of: dict[str, Ints] = {}
    examples = []
    for group in groups:
        for text in group.texts:
            if text not in rows_of:
                rows_of[text] = table.rows(split_words(text)[: info.window])
        query = table.rows(split_words(without_question_marks(group.query))[: info.max_query_words])
        examples.append(Example(group, query, [rows_of[text] for text in group.texts]))
    return examples


def shuffled_batches(examples: Sequence[Example], size: int, random: Random) -> list[list[Example]]:
    """Sort within random pools, so that batches carry little padding and differ each epoch."""
    order = random.sample(examples, len(examples))
    batches: list[list[Example]] = []
    for start in range(0, len(order), size * _BATCHES_A_POOL):
        pool = order[start : start + size * _BATCHES_A_POOL]
        pool.sort(key=lambda example: (int(4 * np.log2(1 + example.longest)), len(example.query)))
        batches.extend(pool[first : first + size] for first in range(0, len(pool), size))
    random.shuffle(batches)
    return batches


def collate(
    examples: Sequence[Example], table: WordTable, device: torch.device
) -> tuple[Batch, Tensor]:
    """Return the batch, and which of its (G, K) places hold a text."""
    counts = np.array([len(example.texts) for example in examples])
    present = np.arange(counts.max()) < counts[:, None]
    texts = padded([text for example in examples for text in example.texts])
    text = np.zeros((*present.shape, texts.shape[1]), np.int64)
    text[present] = texts
    arrays = table.arrays(padded([example.query for example in examples]), text)
    batch = Batch(*(torch.from_numpy(array).to(device) for array in arrays))
    return batch, torch.from_numpy(present).to(device)


def per_text(values: Sequence[Sequence[float] | None], like: Tensor) -> Tensor:
    """Lay out each group's labels or scores as (G, K), with zeros where there are none."""
    grid = np.zeros(like.shape, np.float32)
    for row, given in zip(grid, values, strict=True):
        if given is not None:
            row[: len(given)] = given
    return torch.from_numpy(grid).to(like.device)
