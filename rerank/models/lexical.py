"""What keeps the shipped networks at or above BM25 on text that they were not trained on.

Match features are measured on frozen unit vectors and on stems, so they mean the same in any
domain. A prior over them starts an untrained network near BM25.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from rerank.models.blocks import Batch, PairNetwork, cosine, same_words, weighted_mean

# In the order that trained weights expect. The kernel's layout.h has the same names.
# Format 1's networks read each list up to its count in FORMAT_1.
QUERY_FEATURES = (
    "bm25", "found", "count", "nearest", "loose", "close", "bigram", "early", "dense", "idf",
    "text_length", "whole", "code", "weight",
)  # fmt: skip
TEXT_FEATURES = (
    "found", "best", "best_idf", "share", "near", "around", "lead", "bigram", "whole", "weight",
)  # fmt: skip
PAIR_FEATURES = ("topic", "lead_topic", "matched_lead", "text_length", "query_idf", "missed_code")
PLACE_FEATURES = ("near_start", "near_end", "words_before", "idf_so_far", "weight")
FORMAT_1 = {QUERY_FEATURES: 11, TEXT_FEATURES: 8, PAIR_FEATURES: 5, PLACE_FEATURES: 4}
_CODE = 1 << 30  # ids of wholes from here on are codes
_HEAD_WIDTH = 64
_FIRST_PRIOR = (1.6, 0.5, 0.1, 0.1, 0.0, 0.0, -0.2)  # of the words, then of each pair feature
_FADE = 0.75  # of a word's influence, with each word of distance


class Matches(NamedTuple):
    cosines: Tensor  # (G, K, m, n)
    query: Tensor  # (G, K, m, QUERY_FEATURES)
    text: Tensor  # (G, K, n, TEXT_FEATURES)
    pair: Tensor  # (G, K, PAIR_FEATURES)
    query_mask: Tensor  # (G, 1, m)
    text_mask: Tensor  # (G, K, n)
    query_idf: Tensor  # (G, 1, m)
    query_weights: Tensor  # (G, 1, m)
    lead: Tensor  # (G, K, n); falls from 1 over a text's opening words, where titles are


def _nearby(values: Tensor, reach: int) -> Tensor:
    """Sum (G, K, n) over each position and `reach` on either side."""
    span = 2 * reach + 1
    return nn.functional.avg_pool1d(values, span, stride=1, padding=reach) * span


def _read_by(version: int, names: tuple[str, ...]) -> tuple[str, ...]:
    return names[: FORMAT_1[names]] if version == 1 else names


def _stacked(version: int, names: tuple[str, ...], features: dict[str, Tensor]) -> Tensor:
    return torch.stack([features[name] for name in _read_by(version, names)], -1)


def match_features(batch: Batch, version: int) -> Matches:
    asked, meant = (
        batch.query.unsqueeze(1),
        batch._replace(vectors=batch.meanings, idf=batch.rarities),
    )
    query, text = meant.words(asked), meant.words(batch.text)
    query_weights, text_weights = batch.weights[asked], batch.weights[batch.text]
    query_wholes, text_wholes = batch.wholes[asked], batch.wholes[batch.text]
    query_code, text_code = (query_wholes >= _CODE).float(), (text_wholes >= _CODE).float()

    same = same_words(query, text)
    same_whole = same * (query_wholes.unsqueeze(-1) == text_wholes.unsqueeze(-2))
    # One code is never a synonym of another.
    other_codes = query_code.unsqueeze(-1) * text_code.unsqueeze(-2) * (1 - same)
    cosines = query.vectors @ text.vectors.transpose(-1, -2) * (1 - other_codes)
    similar = torch.relu(cosines) * (1 - same)  # other words only
    soft = similar * similar + same
    bigram = nn.functional.pad(same[..., :-1, :-1] * same[..., 1:, 1:], (1, 0, 1, 0))

    share = query.idf / query.idf.sum(-1, keepdim=True).clamp(min=1e-4)
    length = text.mask.sum(-1, keepdim=True)  # (G, K, 1)
    log_length = torch.log(1 + length) / 4
    lead = text.mask / (1 + ((text.mask.cumsum(-1) - 1) / 12) ** 2)
    covered = (soft * share.unsqueeze(-1)).amax(-2)  # (G, K, n): the query's share in this word
    near, around = torch.tanh(_nearby(covered, 4)), torch.tanh(_nearby(covered, 14) / 2)
    best = soft.amax(-2)
    of_text = {
        "found": same.amax(-2),
        "best": best,
        "best_idf": best * text.idf,
        "share": covered * 4,
        "near": near,
        "around": around,
        "lead": lead,
        "bigram": bigram.amax(-2),
        "whole": same_whole.amax(-2),
        "weight": text_weights,
    }

    count = same.sum(-1)  # (G, K, m)
    found, nearest = count.clamp(max=1), similar.amax(-1)
    zeros = torch.zeros_like(count)
    of_query = {
        "bm25": (count / (count + 0.5 + length / 200) + torch.maximum(found, nearest)) / 2,
        "found": found,
        "count": torch.log(1 + count),
        "nearest": nearest,
        "loose": torch.log(1 + torch.relu(similar - 0.3).sum(-1)),
        "close": torch.log(1 + 2 * torch.relu(similar - 0.55).sum(-1)),
        "bigram": bigram.amax(-1),
        "early": (soft * lead.unsqueeze(-2)).amax(-1),
        "dense": (soft * near.unsqueeze(-2)).amax(-1),
        "idf": zeros + query.idf,
        "text_length": zeros + log_length,
        "whole": same_whole.amax(-1),
        "code": zeros + query_code,
        "weight": zeros + query_weights,
    }

    topic, lead_weights = weighted_mean(query.vectors, query_weights), text_weights * lead
    of_pair = {
        "topic": cosine(topic, weighted_mean(text.vectors, text_weights)),
        "lead_topic": cosine(topic, weighted_mean(text.vectors, lead_weights)),
        "matched_lead": weighted_mean(best.unsqueeze(-1), text.idf * lead).squeeze(-1),
        "text_length": log_length.squeeze(-1),
        "query_idf": torch.zeros_like(length[..., 0]) + torch.log(1 + query.idf.sum(-1)),
        "missed_code": (query_code * (1 - of_query["whole"]) * query.idf).amax(-1),
    }
    return Matches(
        cosines,
        _stacked(version, QUERY_FEATURES, of_query),
        _stacked(version, TEXT_FEATURES, of_text),
        _stacked(version, PAIR_FEATURES, of_pair),
        query.mask,
        text.mask,
        query.idf,
        query_weights,
        lead,
    )


class QueryReader(nn.Module):
    """Tells each query word where it stands and what comes before and after it.

    That is how the thing asked for is told from the topic. It runs once a query, so it is cheap.
    """

    def __init__(self, version: int, width: int) -> None:
        super().__init__()
        self.version = version
        self.place = nn.Linear(len(_read_by(version, PLACE_FEATURES)), width, bias=False)
        self.surroundings = nn.Linear(2 * width, width)

    def forward(self, words: Tensor, matches: Matches) -> Tensor:
        """Take and return (..., m, width)."""
        mask, idf = matches.query_mask, matches.query_idf
        index, length = mask.cumsum(-1) - 1, mask.sum(-1, keepdim=True)
        places = {
            "near_start": 1 / (1 + index / 2),
            "near_end": 1 / (1 + (length - 1 - index) / 2),
            "words_before": index / length.clamp(min=1),
            "idf_so_far": idf.cumsum(-1) / idf.sum(-1, keepdim=True).clamp(min=1e-4),
            "weight": matches.query_weights,
        }
        words = words + self.place(_stacked(self.version, PLACE_FEATURES, places))
        distance = index.unsqueeze(-1) - index.unsqueeze(-2)  # (..., m, m)
        before = (distance > 0) * _FADE ** distance.abs() * (1 - _FADE) / _FADE
        active = words.relu() * mask.unsqueeze(-1)
        sides = torch.cat([before @ active, before.transpose(-1, -2) @ active], -1)
        return words + self.surroundings(sides)


class LexicalNetwork(PairNetwork):
    """Word encoder, match features, prior and head. A subclass compares the two texts."""

    def __init__(self, version: int, dimension: int, width: int, pooled_width: int) -> None:
        super().__init__()
        self.version = version
        of_query, of_text, of_pair = (
            len(_read_by(version, names))
            for names in (QUERY_FEATURES, TEXT_FEATURES, PAIR_FEATURES)
        )
        self.word_hidden = nn.Linear(dimension + 1, 2 * width)
        self.word_output = nn.Linear(2 * width, width)
        nn.init.normal_(self.word_hidden.weight, std=0.7)  # its inputs have unit length
        self.query_reader = QueryReader(version, width)
        self.text_features = nn.Linear(of_text, width, bias=False)
        self.query_features = nn.Linear(of_query, width, bias=False)
        self.importance = nn.Linear(width, 1)
        self.prior_hidden = nn.Linear(of_query, 16)
        self.prior_output = nn.Linear(16, 1)
        self.prior_weights = nn.Parameter(torch.tensor(_FIRST_PRIOR[: 1 + of_pair]))
        self.head_hidden = nn.Linear(pooled_width + of_pair, _HEAD_WIDTH)
        self.head_output = nn.Linear(_HEAD_WIDTH, 1)
        for layer in (self.importance, self.prior_output, self.head_output):
            nn.init.zeros_(layer.weight)
        nn.init.constant_(self.prior_output.bias, -0.8)

    def compare(self, a: Tensor, b: Tensor, matches: Matches) -> tuple[Tensor, Tensor, Tensor]:
        """Take the words of the query (G, 1, m, width) and of the texts (G, K, n, width).

        Return the pooled comparison (G, K, pooled_width), the query words' weights (G, 1, m)
        and the alignment (G, K, m, n).
        """
        raise NotImplementedError

    def weigh(self, query: Tensor, matches: Matches) -> Tensor:
        idf = matches.query_idf + matches.query_weights
        return idf * torch.sigmoid(self.importance(query).squeeze(-1))

    def forward(self, batch: Batch) -> Tensor:
        a, b, matches = self._encode(batch)
        pooled, weights, _ = self.compare(a, b, matches)
        per_word = matches.query[..., [QUERY_FEATURES.index("bm25")]] + self.prior_output(
            self.prior_hidden(matches.query).relu()
        )
        signals = torch.cat([weighted_mean(per_word, weights), matches.pair], -1)
        prior = 10 * (signals * self.prior_weights).sum(-1, keepdim=True)
        hidden = self.head_hidden(torch.cat([pooled, matches.pair], -1)).relu()
        return prior + 3 * self.head_output(hidden)

    def alignment(self, batch: Batch) -> Tensor:
        return self.compare(*self._encode(batch))[2]

    def _encode(self, batch: Batch) -> tuple[Tensor, Tensor, Matches]:
        matches = match_features(batch, self.version)
        inputs = torch.cat([batch.vectors, batch.idf.unsqueeze(-1)], -1)
        words = self.word_output(self.word_hidden(inputs).relu())  # once per distinct word
        a = nn.functional.embedding(batch.query.unsqueeze(1), words)
        a = self.query_reader(a, matches)
        b = nn.functional.embedding(batch.text, words) + self.text_features(matches.text)
        return a * matches.query_mask.unsqueeze(-1), b * matches.text_mask.unsqueeze(-1), matches
