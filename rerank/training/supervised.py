"""Losses and development scores for learning from labels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from rerank.evaluation.metrics import mean_metrics
from rerank.models.blocks import Batch, PairNetwork
from rerank.scorers.base import length_sorted_batches
from rerank.scorers.light.folder import ModelInfo
from rerank.scorers.light.table import WordTable, padded
from rerank.training.batches import Example
from rerank.training.config import Config

_WORDS_A_PASS = {"cpu": 1536, "other": 65_536}  # a CPU pays for padding, a GPU for launches
_ADAGRAD_START = 0.1
_TIE_BREAK = 1e-7


@dataclass(frozen=True)
class Learner:
    """A classifier's examples have one text each, whose label is a position in `info.labels`."""

    network: PairNetwork
    table: WordTable
    info: ModelInfo
    config: Config
    device: torch.device

    def optimizer(self) -> torch.optim.Optimizer:
        weights, rate, l2 = self.network.parameters(), self.config.learning_rate, self.config.l2
        if self.config.optimizer == "adagrad":
            return torch.optim.Adagrad(
                weights, rate, weight_decay=l2, initial_accumulator_value=_ADAGRAD_START
            )
        return torch.optim.Adam(weights, rate, weight_decay=l2, fused=True)

    def logits(self, examples: Sequence[Example]) -> Tensor:
        """Return every pair's logits, (pairs, classes), in passes over texts of like length."""
        pairs = [(example.query, text) for example in examples for text in example.texts]
        lengths = np.array([len(text) for _, text in pairs])
        budget = _WORDS_A_PASS.get(self.device.type, _WORDS_A_PASS["other"])
        passes = list(length_sorted_batches(lengths, budget))
        outputs = []
        for positions in passes:
            queries, texts = zip(*(pairs[position] for position in positions), strict=True)
            arrays = self.table.arrays(padded(queries), padded(texts)[:, None])
            batch = Batch(*(torch.from_numpy(array).to(self.device) for array in arrays))
            outputs.append(self.network(batch)[:, 0])
        logits = torch.cat(outputs)[torch.from_numpy(np.argsort(np.concatenate(passes)))]
        return logits * self.info.logit_scale + self.info.logit_shift

    def loss(self, examples: Sequence[Example]) -> Tensor:
        sampled = [self._sampled(example) for example in examples]
        logits = self.logits([example for example, _ in sampled])
        return self._loss(logits, [labels for _, labels in sampled])

    def scores(self, examples: Sequence[Example]) -> list[np.ndarray]:
        """Return each example's logits, (texts, classes)."""
        with torch.no_grad():
            logits = self.logits(examples).cpu().numpy()
        return np.split(logits, np.cumsum([len(example.texts) for example in examples])[:-1])

    def validate(self, examples: Sequence[Example]) -> float:
        """Return MAP, or a classifier's accuracy. Small sets often tie: then the loss decides."""
        scores, labels = self.scores(examples), [example.group.labels or [] for example in examples]
        logits = np.concatenate(scores)
        if not np.isfinite(logits).all():
            return -1.0
        if self.info.labels:
            figure = float((logits.argmax(1) == np.concatenate(labels)).mean())
        else:
            groups = [example.group for example in examples]
            figure = mean_metrics(groups, [own[:, 0] for own in scores])["map"]
        return figure - _TIE_BREAK * min(10, float(self._loss(torch.from_numpy(logits), labels)))

    def _sampled(self, example: Example) -> tuple[Example, list[int]]:
        """Draw a question's texts afresh at each step, so that a deep list costs no more."""
        labels, most = example.group.labels or [], self.config.negatives
        if len(labels) <= most:
            return example, labels
        drawn = torch.randperm(len(labels)).tolist()
        relevant = [i for i in drawn if labels[i] > 0]
        irrelevant = [i for i in drawn if labels[i] <= 0]
        kept = relevant[:most] + irrelevant[:most]
        texts = [example.texts[i] for i in kept]
        return Example(example.group, example.query, texts), [labels[i] for i in kept]

    def _loss(self, logits: Tensor, labels: list[list[int]]) -> Tensor:
        flat = torch.tensor([label for own in labels for label in own], device=logits.device)
        if self.info.labels:
            return nn.functional.cross_entropy(logits, flat)
        scores, grades, sizes = logits[:, 0], flat.clamp(min=0).float(), list(map(len, labels))
        pointwise = nn.functional.binary_cross_entropy_with_logits(scores, grades.clamp(max=1))
        # Cross-entropy between the softmax over a question's texts and their share of its grades.
        pad = nn.utils.rnn.pad_sequence
        log_shares = pad(list(scores.split(sizes)), True, -1e4).log_softmax(-1)
        wanted = nn.functional.normalize(pad(list(grades.split(sizes)), True), p=1, dim=-1)
        listwise = -(wanted * log_shares).sum(-1).mean()
        weight = self.config.listwise_weight
        return weight * listwise + (1 - weight) * pointwise
