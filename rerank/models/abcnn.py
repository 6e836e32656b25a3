"""BCNN and ABCNN-1, -2 and -3 (Yin, Schütze, Xiang and Zhou, TACL 2016)."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn

from rerank.models.blocks import (
    AttentionChannels,
    Batch,
    Convolution,
    PairNetwork,
    Words,
    closeness,
    cosine,
    match_matrix,
    same_words,
    shifted,
    weighted_mean,
)
from rerank.models.features import FeatureTerm, Regression


class Side(NamedTuple):
    """One sentence at one level of the stack."""

    rows: Tensor  # (..., length, width); zero at padding
    mask: Tensor  # (..., length)
    vector: Tensor  # (..., width)


def _side(rows: Tensor, mask: Tensor) -> Side:
    return Side(rows, mask, weighted_mean(rows, mask))


def _unshared(words: Words, shared: Tensor) -> Side:
    """Drop the shared words and close the gaps, by a product that ONNX can express."""
    kept = words.mask * (1 - shared)
    places = torch.ones_like(kept).cumsum(-1)
    moves = (places.unsqueeze(-1) == kept.cumsum(-1).unsqueeze(-2)) * kept.unsqueeze(-2)
    return _side(moves @ words.vectors, moves.sum(-1))


class Block(nn.Module):
    """Wide convolution and average pooling, with attention before them, between, or both."""

    def __init__(
        self, inputs: int, width: int, span: int, variant: int, max_length: int, residual: bool
    ) -> None:
        super().__init__()
        self.channels = AttentionChannels(max_length, inputs) if variant in (1, 3) else None
        self.attends_after = variant in (2, 3)
        self.convolution = Convolution(inputs * (2 if self.channels else 1), width, span)
        self.norm = nn.LayerNorm(width) if residual else None
        widens = residual and inputs != width
        self.skip = nn.Linear(inputs, width, bias=False) if widens else nn.Identity()

    def forward(self, a: Side, b: Side) -> tuple[Side, Side]:
        x, y = a.rows, b.rows
        if self.channels:
            x_channel, y_channel = self.channels(match_matrix(x, y, a.mask, b.mask))
            x = torch.cat([x.expand_as(x_channel), x_channel], -1)
            y = torch.cat([y, y_channel], -1)
        x, x_weights = self.convolution.wide(x, a.mask)  # (..., m + span - 1, width)
        y, y_weights = self.convolution.wide(y, b.mask)
        if self.attends_after:
            matches = match_matrix(x, y, x_weights, y_weights)
            x_weights, y_weights = matches.sum(-1), matches.sum(-2)
        return self._pooled(a, x, x_weights), self._pooled(b, y, y_weights)

    def _pooled(self, before: Side, convolved: Tensor, weights: Tensor) -> Side:
        """Return w-ap's rows, back at the sentence's length, and all-ap's vector."""
        span, mask = self.convolution.span, before.mask.unsqueeze(-1)
        rows = torch.stack(shifted(convolved * weights.unsqueeze(-1), span, 0)).sum(0)
        if not self.attends_after:
            rows = rows / span
        if self.norm:
            return _side(self.norm(self.skip(before.rows) + rows) * mask, before.mask)
        return Side(rows * mask, before.mask, weighted_mean(convolved, weights))


class Abcnn(PairNetwork):
    """`variant` 0 is BCNN. The defaults are the paper's for answer selection, with one block.

    `second_pass` also reads the pair without its shared words, as the paper does for entailment.
    `residual` departs from the paper: blocks add their input and normalise, and an MLP reads
    every level's pooled vectors.
    """

    def __init__(
        self,
        variant: int,
        dimension: int,
        *,
        classes: int = 1,
        blocks: int = 1,
        width: int = 50,
        span: int = 4,
        max_length: int = 40,
        similarity: Literal["cosine", "euclidean", "both"] = "cosine",
        features: Sequence[str] = ("lengths", "counts"),
        second_pass: bool = False,
        residual: bool = False,
    ) -> None:
        super().__init__()
        self.max_length, self.similarity, self.second_pass = max_length, similarity, second_pass
        widths = [dimension] + [width] * blocks
        self.blocks = nn.ModuleList(
            Block(inputs, width, span, variant, max_length, residual) for inputs in widths[:-1]
        )
        passes = 2 if second_pass else 1
        self.output = Regression(passes * len(widths) * (2 if similarity == "both" else 1), classes)
        self.features = FeatureTerm(features, classes)
        self.head = None
        if residual:
            hidden = nn.Linear(passes * 4 * sum(widths), 2 * width)
            self.head = nn.Sequential(hidden, nn.ReLU(), nn.Linear(2 * width, classes))

    def forward(self, batch: Batch) -> Tensor:
        a = batch.words(batch.query[:, None, : self.max_length])
        b = batch.words(batch.text[..., : self.max_length])
        levels = self._levels(_side(a.vectors, a.mask), _side(b.vectors, b.mask))
        if self.second_pass:
            same = same_words(a, b)
            levels += self._levels(_unshared(a, same.amax(-1)), _unshared(b, same.amax(-2)))
        similarities = [value for x, y in levels for value in self._similarities(x, y)]
        logits = self.output(torch.stack(similarities, -1))
        if self.head:
            pooled = [part for x, y in levels for part in (x.expand_as(y), y, x * y, (x - y).abs())]
            logits = logits + self.head(torch.cat(pooled, -1))
        return self.features(logits, a, b)

    def _levels(self, a: Side, b: Side) -> list[tuple[Tensor, Tensor]]:
        """Return both sentence vectors for the words themselves, then for each block."""
        levels = [(a.vector, b.vector)]
        for block in self.blocks:
            a, b = block(a, b)
            levels.append((a.vector, b.vector))
        return levels

    def _similarities(self, x: Tensor, y: Tensor) -> list[Tensor]:
        angular = [cosine(x, y)] if self.similarity != "euclidean" else []
        distant = [closeness(((x - y) ** 2).sum(-1))] if self.similarity != "cosine" else []
        return angular + distant
