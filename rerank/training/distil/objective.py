"""The distillation loss."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from rerank.models.blocks import PairNetwork
from rerank.ranking.blend import Values
from rerank.scorers.light.table import WordTable
from rerank.training.batches import Example, collate, per_text

_TEMPERATURE = 2.0
_LABEL_BONUS = 3.0  # added to the teacher's logit for a known answer
_LABEL_WEIGHT = 0.2  # of the labels' own loss, where a teacher has scored the group too
_POINTWISE_WEIGHT = 0.5
_WEIGHT_DECAY = 0.02
_ABSENT = -1e4
_GROUPS_A_PASS = 8


def optimizer_for(network: PairNetwork, learning_rate: float) -> torch.optim.Optimizer:
    return torch.optim.AdamW(
        network.parameters(), learning_rate, weight_decay=_WEIGHT_DECAY, fused=True
    )


@dataclass(frozen=True)
class Objective:
    network: PairNetwork
    table: WordTable
    device: torch.device

    def __call__(self, examples: Sequence[Example]) -> Tensor:
        batch, present = collate(examples, self.table, self.device)
        logits = self.network(batch)[..., 0].masked_fill(~present, _ABSENT)  # (G, K)
        groups = [example.group for example in examples]
        labels = per_text([group.labels for group in groups], logits).clamp(max=1)
        teacher = per_text([group.teacher_scores for group in groups], logits)
        taught = logits.new_tensor([group.teacher_scores is not None for group in groups])
        target = (teacher + _LABEL_BONUS * labels).masked_fill(~present, _ABSENT)

        soft_logits, soft_target = logits / _TEMPERATURE, target / _TEMPERATURE
        listwise = -(soft_target.softmax(-1) * soft_logits.log_softmax(-1)).sum(-1)
        # The listwise terms fix no absolute scale, and `relevance` needs one.
        errors = nn.functional.smooth_l1_loss(soft_logits, soft_target, reduction="none")
        pointwise = errors.sum(-1) / present.sum(-1)
        known = -(labels * soft_logits.log_softmax(-1)).sum(-1) / labels.sum(-1).clamp(min=1)
        from_teacher = taught * (listwise + _POINTWISE_WEIGHT * pointwise)
        return (from_teacher + torch.where(taught > 0, _LABEL_WEIGHT, 1.0) * known).mean()

    def logits(self, examples: Sequence[Example]) -> list[Values]:
        """Return each group's logits, without gradients."""
        order = sorted(range(len(examples)), key=lambda position: examples[position].longest)
        found: dict[int, Values] = {}
        for start in range(0, len(order), _GROUPS_A_PASS):
            positions = order[start : start + _GROUPS_A_PASS]
            batch, _ = collate([examples[at] for at in positions], self.table, self.device)
            with torch.no_grad():
                rows = self.network(batch)[..., 0].cpu().double().numpy()
            for position, row in zip(positions, rows, strict=True):
                found[position] = row[: len(examples[position].texts)]
        return [found[position] for position in range(len(examples))]
