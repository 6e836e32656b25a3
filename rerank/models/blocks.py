"""What the networks share. Sequences are (..., length, width); masks, 0 or 1, (..., length)."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

_MASKED = -1e4  # exp() of it is exactly 0, and half precision can hold it


class Words(NamedTuple):
    vectors: Tensor  # (..., length, dimension); zero at padding
    terms: Tensor  # (..., length); equal for equal stems, 0 at padding
    idf: Tensor  # (..., length); 0 to 1
    mask: Tensor  # (..., length)


class Batch(NamedTuple):
    """G queries of m words, each with K texts of n words. Word 0 is padding."""

    vectors: Tensor  # (words, dimension)
    terms: Tensor  # (words,)
    idf: Tensor  # (words,)
    query: Tensor  # (G, m), positions in the tensors of words
    text: Tensor  # (G, K, n), likewise
    wholes: Tensor  # (words,); the code or the Chinese word that each is part of, or 0
    meanings: Tensor  # (words, dimension); its vector, turned towards its whole's
    weights: Tensor  # (words,); its share in the meaning of a text
    rarities: Tensor  # (words,); its IDF, averaged with its whole's

    def words(self, positions: Tensor) -> Words:
        vectors = nn.functional.embedding(positions, self.vectors)
        mask = (positions > 0).to(vectors.dtype)
        return Words(vectors, self.terms[positions], self.idf[positions], mask)


class PairNetwork(nn.Module):
    """`forward` maps a batch to logits (G, K, classes); a ranking network has one class."""

    def forward(self, batch: Batch) -> Tensor:
        raise NotImplementedError

    def alignment(self, batch: Batch) -> Tensor | None:
        """Return how much each query word attends to each text word, (G, K, m, n), if it does."""
        return None


def same_words(a: Words, b: Words) -> Tensor:
    """Return 1 where two words share a stem, (..., m, n)."""
    return (a.terms.unsqueeze(-1) == b.terms.unsqueeze(-2)) * a.mask.unsqueeze(-1)


def masked(scores: Tensor, mask: Tensor) -> Tensor:
    return scores + (1 - mask) * _MASKED


def masked_softmax(scores: Tensor, mask: Tensor, dim: int) -> Tensor:
    """`mask` broadcasts to `scores`. Where it masks everything the result is 0, not NaN."""
    return torch.softmax(masked(scores, mask), dim) * mask


def attention(scores: Tensor, a_mask: Tensor, b_mask: Tensor) -> tuple[Tensor, Tensor]:
    """Turn scores (..., m, n) into a's weights over b (..., m, n) and b's over a (..., n, m)."""
    over_b = masked_softmax(scores, b_mask.unsqueeze(-2), -1)
    over_a = masked_softmax(scores, a_mask.unsqueeze(-1), -2)
    return over_b, over_a.transpose(-1, -2)


def weighted_mean(sequence: Tensor, weights: Tensor) -> Tensor:
    """With a mask for weights this is ABCNN's all-ap."""
    total = (weights.unsqueeze(-2) @ sequence).squeeze(-2)
    return total / weights.sum(-1, keepdim=True).clamp(min=1e-4)


def masked_max(sequence: Tensor, mask: Tensor) -> Tensor:
    """An empty sequence gives zeros."""
    highest = masked(sequence, mask.unsqueeze(-1)).max(-2).values
    return highest * mask.amax(-1, keepdim=True)


def cosine(a: Tensor, b: Tensor) -> Tensor:
    squared_lengths = (a * a).sum(-1) * (b * b).sum(-1)
    return (a * b).sum(-1) / squared_lengths.clamp(min=1e-12).sqrt()


def closeness(squared_distance: Tensor) -> Tensor:
    """Return 1 / (1 + distance).

    The floor keeps gradients finite for identical words, and hides the rounding error of the
    expanded square, which the root would magnify.
    """
    return 1 / (1 + squared_distance.clamp(min=1e-4).sqrt())


def match_matrix(a: Tensor, b: Tensor, a_mask: Tensor, b_mask: Tensor) -> Tensor:
    """ABCNN's attention matrix A, (..., m, n), zero at padding."""
    squares = (a * a).sum(-1).unsqueeze(-1) + (b * b).sum(-1).unsqueeze(-2)
    squared_distance = squares - 2 * a @ b.transpose(-1, -2)
    return closeness(squared_distance) * a_mask.unsqueeze(-1) * b_mask.unsqueeze(-2)


def shifted(sequence: Tensor, span: int, padding: int) -> list[Tensor]:
    """Return the `span` views that a sliding window sees, after padding both ends with zeros."""
    padded = nn.functional.pad(sequence, (0, 0, padding, padding))
    return [padded[..., start : start - span + 1 or None, :] for start in range(span)]


class Convolution(nn.Module):
    """A convolution over time with full-width filters. Its input must be zero at padding."""

    def __init__(self, inputs: int, outputs: int, span: int) -> None:
        super().__init__()
        self.span = span
        self.filters = nn.Linear(span * inputs, outputs)

    def forward(self, sequence: Tensor) -> Tensor:
        """Keep the length, for an odd span."""
        return self.filters(torch.cat(shifted(sequence, self.span, self.span // 2), -1))

    def wide(self, sequence: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """ABCNN's wide convolution: return span - 1 more rows, after tanh, and their mask."""
        windows = torch.cat(shifted(sequence, self.span, self.span - 1), -1)
        wide_mask = torch.cat(shifted(mask.unsqueeze(-1), self.span, self.span - 1), -1).amax(-1)
        return torch.tanh(self.filters(windows)) * wide_mask.unsqueeze(-1), wide_mask


class AttentionChannels(nn.Module):
    """ABCNN-1's attention feature maps, A W and A' W. W ties the model to a maximum length."""

    def __init__(self, max_length: int, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(max_length, width)))

    def forward(self, matches: Tensor) -> tuple[Tensor, Tensor]:
        m, n = matches.shape[-2:]
        return matches @ self.weight[:n], matches.transpose(-1, -2) @ self.weight[:m]
