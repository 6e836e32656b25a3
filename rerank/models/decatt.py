"""The decomposable attention model (Parikh, Täckström, Das and Uszkoreit, EMNLP 2016)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from rerank.models.blocks import Batch, PairNetwork, attention, masked_softmax
from rerank.models.features import FeatureTerm

_FARTHEST = 10  # words further apart than this share one distance bias


def _feed_forward(inputs: int, width: int, dropout: float) -> nn.Sequential:
    return nn.Sequential(
        *(nn.Dropout(dropout), nn.Linear(inputs, width), nn.ReLU()),
        *(nn.Dropout(dropout), nn.Linear(width, width), nn.ReLU()),
    )


class IntraAttention(nn.Module):
    """Appends to each word what it attends to in its own sentence."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.attend = _feed_forward(width, width, dropout)
        # One for each offset from -10 to 10, and a last one for all others.
        self.distance_bias = nn.Parameter(torch.zeros(2 * _FARTHEST + 2))

    def forward(self, words: Tensor, mask: Tensor) -> Tensor:
        places = torch.ones_like(mask[0, 0]).cumsum(0).long()
        offsets = places.unsqueeze(-1) - places
        slots = torch.where(offsets.abs() > _FARTHEST, 2 * _FARTHEST + 1, offsets + _FARTHEST)
        keys = self.attend(words)
        scores = keys @ keys.transpose(-1, -2) + self.distance_bias[slots]
        return torch.cat([words, masked_softmax(scores, mask.unsqueeze(-2), -1) @ words], -1)


class DecAtt(PairNetwork):
    """The defaults are the paper's. `features` add ABCNN's count features to the output."""

    def __init__(
        self,
        dimension: int,
        *,
        classes: int = 1,
        width: int = 200,
        intra: bool = False,
        dropout: float = 0.2,
        features: Sequence[str] = (),
    ) -> None:
        super().__init__()
        self.projection = nn.Linear(dimension, width, bias=False)
        nn.init.normal_(self.projection.weight, std=0.5)  # its inputs have unit length
        self.intra = IntraAttention(width, dropout) if intra else None
        encoded = 2 * width if intra else width
        self.attend = _feed_forward(encoded, width, dropout)  # F
        self.compare = _feed_forward(2 * encoded, width, dropout)  # G
        self.aggregate = _feed_forward(2 * width, width, dropout)  # H
        self.output = nn.Linear(width, classes)
        self.features = FeatureTerm(features, classes)

    def forward(self, batch: Batch) -> Tensor:
        (a, a_mask), (b, b_mask) = self._encode(batch)
        over_b, over_a = self._attention(a, b, a_mask, b_mask)
        beta, alpha = over_b @ b, over_a @ a  # (G, K, m + 1, encoded), (G, K, n + 1, encoded)
        v1 = self.compare(torch.cat([a.expand_as(beta), beta], -1)) * a_mask.unsqueeze(-1)
        v2 = self.compare(torch.cat([b, alpha], -1)) * b_mask.unsqueeze(-1)
        logits = self.output(self.aggregate(torch.cat([v1.sum(-2), v2.sum(-2)], -1)))
        return self.features(logits, batch.words(batch.query[:, None]), batch.words(batch.text))

    def alignment(self, batch: Batch) -> Tensor:
        (a, a_mask), (b, b_mask) = self._encode(batch)
        return self._attention(a, b, a_mask, b_mask)[0][..., 1:, 1:]

    def _encode(self, batch: Batch) -> list[tuple[Tensor, Tensor]]:
        """Return each side's words and mask, after a NULL word whose vector is zero."""
        projected = self.projection(nn.functional.normalize(batch.vectors, dim=-1))
        sides = []
        for positions in (batch.query[:, None], batch.text):
            words = nn.functional.pad(nn.functional.embedding(positions, projected), (0, 0, 1, 0))
            mask = nn.functional.pad((positions > 0).to(words.dtype), (1, 0), value=1)
            sides.append((self.intra(words, mask) if self.intra else words, mask))
        return sides

    def _attention(
        self, a: Tensor, b: Tensor, a_mask: Tensor, b_mask: Tensor
    ) -> tuple[Tensor, Tensor]:
        return attention(self.attend(a) @ self.attend(b).transpose(-1, -2), a_mask, b_mask)
