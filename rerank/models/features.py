"""The count features that ABCNN's output layer reads. Any paper network can take them."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from rerank.errors import ConfigError
from rerank.models.blocks import Words, same_words
from rerank.text.stems import stem_ids

_STOP_WORD_IDF = 0.35  # in 10,000 texts, a word that more than one in 25 has
_LONGEST_GRAM = 4
_TYPICAL_LENGTH = 16
# "t" is what is left of "n't".
_NEGATIONS = stem_ids(["no", "not", "t", "never", "none", "nobody", "nothing", "不", "没", "无"])
_GAIN = 10


def _lengths(a: Words, b: Words) -> list[Tensor]:
    return [torch.log((1 + side.mask.sum(-1)) / _TYPICAL_LENGTH) for side in (a, b)]


def _counts(a: Words, b: Words) -> list[Tensor]:
    """WordCnt and WgtWordCnt (Yang et al., 2015)."""
    found = same_words(a, b).amax(-1) * (a.idf > _STOP_WORD_IDF)
    return [found.sum(-1), (found * a.idf).sum(-1)]


def _overlap(a: Words, b: Words) -> list[Tensor]:
    """Each side's share of n-grams, and of IDF, that the other has: what BLEU and ROUGE count."""
    same = grams = same_words(a, b)
    shares = [
        (same.amax(axis) * side.idf).sum(-1) / side.idf.sum(-1).clamp(min=1e-4)
        for side, axis in ((a, -1), (b, -2))
    ]
    for shorter in range(_LONGEST_GRAM):
        for side, axis in ((a, -1), (b, -2)):
            shares.append(grams.amax(axis).sum(-1) / (side.mask.sum(-1) - shorter).clamp(min=1))
        grams = same * nn.functional.pad(grams, (1, 0, 1, 0))[..., :-1, :-1]
    a_length, b_length = _lengths(a, b)
    return [*(2 * share - 1 for share in shares), (a_length - b_length).abs()]


def _negation(a: Words, b: Words) -> list[Tensor]:
    """Whether exactly one side is negated."""
    negations = torch.tensor(_NEGATIONS, device=a.terms.device)
    a_negated, b_negated = (
        ((side.terms.unsqueeze(-1) == negations) * side.mask.unsqueeze(-1)).amax((-1, -2))
        for side in (a, b)
    )
    return [(a_negated - b_negated).abs()]


_FEATURES: dict[str, tuple[Callable[[Words, Words], list[Tensor]], int]] = {
    "lengths": (_lengths, 2),
    "counts": (_counts, 2),
    "overlap": (_overlap, 3 + 2 * _LONGEST_GRAM),
    "negation": (_negation, 1),
}


def pair_features(names: Sequence[str], a: Words, b: Words) -> Tensor:
    """Take a query (G, 1, m) and its texts (G, K, n). Return (G, K, features)."""
    zeros = torch.zeros_like(b.mask[..., 0])
    return torch.stack([zeros + value for name in names for value in _FEATURES[name][0](a, b)], -1)


class Regression(nn.Linear):
    """The linear part of a logistic regression over a few similarities or counts.

    Its weights must grow far larger than a network's. The gain lets one learning rate serve both.
    """

    def __init__(self, inputs: int, classes: int) -> None:
        super().__init__(inputs, classes)
        nn.init.zeros_(self.weight)
        nn.init.zeros_(self.bias)

    def forward(self, inputs: Tensor) -> Tensor:
        return _GAIN * super().forward(inputs)


class FeatureTerm(nn.Module):
    """Adds the named features' part to a network's logits."""

    def __init__(self, names: Sequence[str], classes: int) -> None:
        super().__init__()
        for name in names:
            if name not in _FEATURES:
                raise ConfigError(
                    f"There is no feature {name!r}. Choose from: {', '.join(_FEATURES)}."
                )
        self.names = list(names)
        count = sum(_FEATURES[name][1] for name in names)
        self.regression = Regression(count, classes) if names else None

    def forward(self, logits: Tensor, a: Words, b: Words) -> Tensor:
        if self.regression is None:
            return logits
        return logits + self.regression(pair_features(self.names, a, b))
