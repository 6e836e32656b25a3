"""The shipped `abcnn3`: one ABCNN-3 block (Yin et al., 2016) over match features."""

import torch
from torch import Tensor

from rerank.models.blocks import (
    AttentionChannels,
    Convolution,
    closeness,
    masked_max,
    match_matrix,
    weighted_mean,
)
from rerank.models.lexical import LexicalNetwork, Matches

_UNRELATED = 0.45  # the closeness of unit vectors whose cosine is 0.25


class LexicalAbcnn(LexicalNetwork):
    def __init__(
        self, version: int, dimension: int, *, width: int = 48, max_length: int = 320
    ) -> None:
        super().__init__(version, dimension, width, 6 * width)
        self.channels = AttentionChannels(max_length, width)
        self.convolution = Convolution(2 * width, width, 3)

    def compare(self, a: Tensor, b: Tensor, matches: Matches) -> tuple[Tensor, Tensor, Tensor]:
        weights = self.weigh(a, matches)
        a = (a + self.query_features(matches.query)) * matches.query_mask.unsqueeze(-1)

        # Attention before the convolution. Unrelated words count for nothing, or the attention
        # channels would grow with the text's length.
        before = torch.relu(closeness(2 - 2 * matches.cosines) - _UNRELATED) / (1 - _UNRELATED)
        a_channel, b_channel = self.channels(before)
        a, a_mask = self.convolution.wide(torch.cat([a, a_channel], -1), matches.query_mask)
        b, b_mask = self.convolution.wide(torch.cat([b, b_channel], -1), matches.text_mask)

        # Attention after it.
        after = match_matrix(a, b, a_mask, b_mask)  # (G, K, m + 2, n + 2)
        a_mean, b_mean = weighted_mean(a, after.sum(-1)), weighted_mean(b, after.sum(-2))
        a_max, b_max = masked_max(a, a_mask), masked_max(b, b_mask)
        pooled = torch.cat([a_mean, b_mean, a_mean * b_mean, a_max, b_max, a_max * b_max], -1)

        both = before * after[..., 1:-1, 1:-1]
        return pooled, weights, both / both.sum(-1, keepdim=True).clamp(min=1e-4)
