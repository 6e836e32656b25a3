"""Fitting word vectors so that their sum over a text points where a sentence encoder's does."""

from collections.abc import Sequence
from random import Random

import numpy as np
import torch
from torch import Tensor, nn

from rerank.progress import progress_bar
from rerank.scorers.light.lexicon import Floats, Ints
from rerank.scorers.light.tokeniser import Tokeniser

_EPOCHS = 3
_TEXTS_PER_STEP, _TEXTS_PER_RUN = 512, 64
_RATE, _WEIGHT_RATE = 3e-3, 2e-2
_RANKING_WEIGHT, _TEMPERATURE = 0.15, 0.07
_ITSELF = -1e4
_MAX_WORDS = 200


def lexicon_rows(tokeniser: Tokeniser, texts: Sequence[str]) -> list[Ints]:
    """Return for each text the rows that its meaning sums: those of its parts and their wholes."""
    lexicon, every = tokeniser.lexicon, []
    rows_of: dict[str, list[int]] = {}
    for text in texts:
        words = tokeniser.words(text)[:_MAX_WORDS]
        for word in set(words).difference(rows_of):
            forms = lexicon.canonical_forms(word.split())
            rows_of[word] = [lexicon.rows[form] for form in forms if form in lexicon.rows]
        every.append(np.array([row for word in words for row in rows_of[word]], np.int64))
    return every


def fitted_vectors(
    vectors: Floats, weights: Floats, texts: Sequence[Ints], targets: Floats
) -> tuple[Floats, Floats]:
    """Take and return unit vectors (words, dimension) and weights (words,).

    `targets` are the texts' unit vectors, (texts, dimension). A map that all words share, and a
    power of the first weights, carry what is learnt over to words that no text has.
    """
    first, first_log_weights = torch.from_numpy(vectors), torch.from_numpy(weights).log()[:, None]
    changes = nn.Parameter(torch.zeros_like(first))
    log_factors = nn.Parameter(torch.zeros_like(first_log_weights))
    shared, power = nn.Parameter(torch.eye(first.shape[1])), nn.Parameter(torch.ones(()))
    rates = {changes: _RATE, log_factors: _WEIGHT_RATE}
    optimizers: list[torch.optim.Optimizer] = [
        torch.optim.SparseAdam([{"params": [p], "lr": rate} for p, rate in rates.items()]),
        torch.optim.Adam([shared, power], _RATE / 3),
    ]
    batches = _batches(texts, Random(0))
    falling = [
        torch.optim.lr_scheduler.LinearLR(each, 1, 0.02, len(batches)) for each in optimizers
    ]
    with progress_bar("Fitting word vectors", len(batches)) as advance:
        for batch in batches:
            rows, places = np.unique(np.concatenate([texts[at] for at in batch]), False, True)
            used = torch.from_numpy(rows)
            lengths = torch.tensor([len(texts[at]) for at in batch])
            own = first[used] + nn.functional.embedding(used, changes, sparse=True)
            log_weights = nn.functional.embedding(used, log_factors, sparse=True)
            table = own * (power * first_log_weights[used] + log_weights).exp()
            starts = lengths.cumsum(0) - lengths
            sums = nn.functional.embedding_bag(torch.from_numpy(places), table, starts, mode="sum")
            _loss(
                nn.functional.normalize(sums @ shared), torch.from_numpy(targets[batch])
            ).backward()
            for optimizer, schedule in zip(optimizers, falling, strict=True):
                optimizer.step()
                optimizer.zero_grad()
                schedule.step()
            advance(1)
    with torch.no_grad():
        table = (first + changes) @ shared * (power * first_log_weights + log_factors).exp()
        return nn.functional.normalize(table).numpy(), table.norm(dim=1).numpy()


def _loss(sums: Tensor, targets: Tensor) -> Tensor:
    """Each text's sum should point at its target, and rank the other texts as the encoder does."""
    own = torch.eye(len(sums)) * _ITSELF
    wanted = (targets @ targets.T / _TEMPERATURE + own).softmax(-1)
    ranking = nn.functional.cross_entropy(sums @ sums.T / _TEMPERATURE + own, wanted)
    return _RANKING_WEIGHT * ranking - (sums * targets).sum(-1).mean()


def _batches(texts: Sequence[Ints], random: Random) -> list[list[int]]:
    """Texts come in the order of their groups, so neighbours stay together: they are rivals."""
    usable = [at for at, text in enumerate(texts) if len(text)]
    runs = [usable[at : at + _TEXTS_PER_RUN] for at in range(0, len(usable), _TEXTS_PER_RUN)]
    order = [at for _ in range(_EPOCHS) for run in random.sample(runs, len(runs)) for at in run]
    return [order[at : at + _TEXTS_PER_STEP] for at in range(0, len(order), _TEXTS_PER_STEP)]
