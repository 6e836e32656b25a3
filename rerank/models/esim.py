"""ESIM (Chen et al., ACL 2017): the recurrent rival that the other networks are compared with."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from rerank.models.blocks import Batch, PairNetwork, attention, masked_max, weighted_mean
from rerank.models.features import FeatureTerm


class BiLstm(nn.Module):
    """Two LSTMs, the second over each sentence reversed within its own length.

    A bidirectional `nn.LSTM` would read the padding first, and packing fails on empty sentences.
    """

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.forwards = nn.LSTM(inputs, width, batch_first=True)
        self.backwards = nn.LSTM(inputs, width, batch_first=True)

    def forward(self, sequence: Tensor, mask: Tensor) -> Tensor:
        """Map (G, K, length, inputs) to (G, K, length, 2 * width), zero at padding."""
        rows, present = sequence.flatten(0, 1), mask.flatten(0, 1).unsqueeze(-1)
        mirror = (present.sum(1, keepdim=True) - present.cumsum(1)).long()
        backwards = self.backwards(rows.gather(1, mirror.expand_as(rows)))[0]
        both = [self.forwards(rows)[0], backwards.gather(1, mirror.expand_as(backwards))]
        return (torch.cat(both, -1) * present).reshape(*sequence.shape[:3], -1)


class Esim(PairNetwork):
    """`features` add ABCNN's count features to the output."""

    def __init__(
        self,
        dimension: int,
        *,
        classes: int = 1,
        width: int = 300,
        dropout: float = 0.5,
        features: Sequence[str] = (),
    ) -> None:
        super().__init__()
        self.dropout = nn.Dropout(dropout)
        self.encode = BiLstm(dimension, width)
        self.projection = nn.Linear(8 * width, width)
        self.compose = BiLstm(width, width)
        self.hidden = nn.Linear(8 * width, width)
        self.output = nn.Linear(width, classes)
        self.features = FeatureTerm(features, classes)

    def forward(self, batch: Batch) -> Tensor:
        query, text = batch.words(batch.query[:, None]), batch.words(batch.text)
        a = self.encode(self.dropout(query.vectors), query.mask)
        b = self.encode(self.dropout(text.vectors), text.mask)
        over_b, over_a = attention(a @ b.transpose(-1, -2), query.mask, text.mask)
        pooled = [*self._pooled(a, over_b @ b, query.mask), *self._pooled(b, over_a @ a, text.mask)]
        hidden = torch.tanh(self.hidden(self.dropout(torch.cat(pooled, -1))))
        return self.features(self.output(self.dropout(hidden)), query, text)

    def _pooled(self, words: Tensor, aligned: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        words, mask = words.expand_as(aligned), mask.expand_as(aligned[..., 0])
        enhanced = torch.cat([words, aligned, words - aligned, words * aligned], -1)
        composed = self.compose(self.dropout(self.projection(enhanced).relu()), mask)
        return weighted_mean(composed, mask), masked_max(composed, mask)
