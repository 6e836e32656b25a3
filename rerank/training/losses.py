"""What a student is asked to lower: its distance from labels, or from a teacher."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from rerank.training.config import Config
from rerank.training.student import Example, Student

_ABSENT = -1e4
_TEMPERATURE = 2.0
_LABEL_BONUS = 3.0  # added to the teacher's logit for a known answer
_LABEL_WEIGHT = 0.2  # of the labels' own loss, where a teacher has scored the group too
_POINTWISE_WEIGHT = 0.5


def label_loss(student: Student, examples: Sequence[Example], config: Config) -> Tensor:
    sampled = [_sampled(example, config.negatives) for example in examples]
    return loss_of_logits(student, student.logits(sampled), sampled, config)


def loss_of_logits(
    student: Student, outputs: Tensor, examples: Sequence[Example], config: Config
) -> Tensor:
    """A classifier's examples have one text each, whose label is a position in `info.labels`."""
    logits = outputs * student.info.logit_scale + student.info.logit_shift
    labels = [label for example in examples for label in example.group.labels]
    flat = torch.tensor(labels, device=logits.device)
    if student.info.labels:
        return nn.functional.cross_entropy(logits, flat)
    scores, grades = logits[:, 0], flat.clamp(min=0).float()
    pointwise = nn.functional.binary_cross_entropy_with_logits(scores, grades.clamp(max=1))
    # Cross-entropy between the softmax over a question's texts and their share of its grades.
    wanted = nn.functional.normalize(_by_group(grades, examples, 0), p=1, dim=-1)
    listwise = -(wanted * _by_group(scores, examples, _ABSENT).log_softmax(-1)).sum(-1).mean()
    return config.listwise_weight * listwise + (1 - config.listwise_weight) * pointwise


def teacher_loss(student: Student, examples: Sequence[Example]) -> Tensor:
    """A group that no teacher has scored teaches by its labels alone."""
    logits = _by_group(student.logits(examples)[:, 0], examples, _ABSENT)  # (G, K)
    present, groups = logits > _ABSENT, [example.group for example in examples]
    labels = _grid((group.labels for group in groups), logits).clamp(max=1)
    teacher = _grid((group.teacher_scores for group in groups), logits)
    taught = logits.new_tensor([bool(group.teacher_scores) for group in groups])
    target = (teacher + _LABEL_BONUS * labels).masked_fill(~present, _ABSENT)

    soft_logits, soft_target = logits / _TEMPERATURE, target / _TEMPERATURE
    listwise = -(soft_target.softmax(-1) * soft_logits.log_softmax(-1)).sum(-1)
    # The listwise terms fix no absolute scale, and `relevance` needs one.
    errors = nn.functional.smooth_l1_loss(soft_logits, soft_target, reduction="none")
    pointwise = errors.sum(-1) / present.sum(-1)
    known = -(labels * soft_logits.log_softmax(-1)).sum(-1) / labels.sum(-1).clamp(min=1)
    from_teacher = taught * (listwise + _POINTWISE_WEIGHT * pointwise)
    return (from_teacher + torch.where(taught > 0, _LABEL_WEIGHT, 1.0) * known).mean()


def _by_group(values: Tensor, examples: Sequence[Example], padding: float) -> Tensor:
    sizes = [len(example.texts) for example in examples]
    return nn.utils.rnn.pad_sequence(list(values.split(sizes)), True, padding)


def _grid(rows: Iterable[Sequence[float]], like: Tensor) -> Tensor:
    """Lay out each group's labels or scores as (G, K), with zeros where there are none."""
    return like.new_tensor([[*row, *[0] * like.shape[1]][: like.shape[1]] for row in rows])


def _sampled(example: Example, most: int) -> Example:
    """Draw a question's texts afresh at each step, so that a deep list costs no more."""
    labels = example.group.labels
    if len(labels) <= most:
        return example
    drawn = torch.randperm(len(labels)).tolist()
    kept = [i for i in drawn if labels[i] > 0][:most] + [i for i in drawn if labels[i] <= 0][:most]
    group = replace(example.group, labels=[labels[i] for i in kept])
    return Example(group, example.query, [example.texts[i] for i in kept])
