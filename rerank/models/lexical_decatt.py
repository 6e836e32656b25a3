"""The shipped `decatt`: attend, compare, aggregate (Parikh et al., 2016) over match features."""

import torch
from torch import Tensor, nn

from rerank.models.blocks import Convolution, attention, masked, masked_max, weighted_mean
from rerank.models.lexical import LexicalNetwork, Matches

_LEAST_LEAD, _MOST_SALIENCE = 0.1, 8


class LexicalDecAtt(LexicalNetwork):
    def __init__(self, version: int, dimension: int, *, width: int = 48) -> None:
        super().__init__(version, dimension, width, 4 * width)
        self.query_context = Convolution(width, width, 3)
        self.text_context = Convolution(width, width, 3)
        self.intent = nn.Linear(width, width)
        self.attend_layer = nn.Linear(width, width)
        self.cosine_weight = nn.Parameter(torch.tensor(0.8))
        self.compare_query = nn.Linear(3 * width, width)
        self.compare_text = nn.Linear(3 * width, width)
        if version > 1:
            self.null_score = nn.Parameter(torch.tensor(0.4))
            self.salience = nn.Linear(width, 1)
            nn.init.zeros_(self.salience.weight)

    def compare(self, a: Tensor, b: Tensor, matches: Matches) -> tuple[Tensor, Tensor, Tensor]:
        a = a + self.query_context(a).relu()
        b = b + self.text_context(b).relu()

        # Attend.
        learned = self.attend_layer(a).relu() @ self.attend_layer(b).relu().transpose(-1, -2)
        scores = learned / 8 + 10 * self.cosine_weight * matches.cosines
        over_text, over_query = attention(scores, matches.query_mask, matches.text_mask)
        features, told = self.query_features(matches.query), a
        if self.version > 1:
            over_text = over_text * self._beside_null(scores, matches.text_mask)
            over_query = over_query * self._beside_null(
                scores.transpose(-1, -2), matches.query_mask
            )
            # A text word learns how well the word that it attends to is matched.
            told = a + features
        beta = over_text @ b  # (G, K, m, width)
        # Every text word also learns what kind of thing is asked for: a date, a name, a reason.
        intent = self.intent(masked_max(a, matches.query_mask)).unsqueeze(-2)
        alpha = over_query @ (told + intent)  # (G, K, n, width)

        # Compare.
        query_view = self.compare_query(torch.cat([a.expand_as(beta), beta, a * beta], -1))
        query_view = (query_view + features).relu()
        text_view = self.compare_text(torch.cat([b, alpha, b * alpha], -1)).relu()

        # Aggregate. The paper's sums would make the score follow the text's length.
        weights, text_weights = self.weigh(a, matches), matches.lead
        if self.version > 1:
            salience = self.salience(text_view).squeeze(-1).clamp(-_MOST_SALIENCE, _MOST_SALIENCE)
            text_weights = (matches.lead + _LEAST_LEAD) * salience.exp() * matches.text_mask
        pooled = [
            weighted_mean(query_view, weights),
            masked_max(query_view, matches.query_mask),
            weighted_mean(text_view, text_weights),
            masked_max(text_view, matches.text_mask),
        ]
        return torch.cat(pooled, -1), weights, over_text

    def _beside_null(self, scores: Tensor, mask: Tensor) -> Tensor:
        """Return the share of each row's attention that the paper's NULL word leaves, (..., 1)."""
        total = masked(scores, mask.unsqueeze(-2)).logsumexp(-1, keepdim=True)
        return torch.sigmoid(total - 10 * self.null_score)
