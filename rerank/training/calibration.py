"""Fitting a trained ranker's `relevance`, and its threshold for "no answer"."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from rerank.evaluation.labels.groups import Group
from rerank.evaluation.metrics import ranked_order, relevant_grades
from rerank.evaluation.thresholds import Verdict, platt_scaling, suggest_threshold
from rerank.ranking.values import sigmoid
from rerank.scorers.light.folder import ModelInfo
from rerank.training.student import Student

_REFUSAL_COST = 2  # of refusing a question that has an answer, against answering one that has none


def calibrated(
    student: Student, groups: Sequence[Group], unanswerable: Mapping[str, list[Group]] | None = None
) -> ModelInfo:
    """Fit to labelled groups that training did not see.

    Given `unanswerable` groups of several kinds, the threshold makes the fewest errors of both
    sorts, with wrong refusals counting double.
    """
    info, logits = student.info, student.scores(student.encode(groups))
    labels = [group.labels for group in groups]
    before = np.concatenate(logits) * info.logit_scale + info.logit_shift
    slope, offset = platt_scaling(before, np.concatenate(labels))
    scale, shift = slope * info.logit_scale, slope * info.logit_shift + offset
    info = replace(info, logit_scale=scale, logit_shift=shift)
    highest = sigmoid([scale * float(own.max()) + shift for own in logits])
    if not unanswerable:
        verdicts = [
            Verdict(top, grades[ranked_order(group, own)[0]] > 0, bool(relevant_grades(group)))
            for top, group, own, grades in zip(highest, groups, logits, labels, strict=True)
        ]
        return replace(info, answer_threshold=suggest_threshold(verdicts)[0])
    thresholds = np.arange(1, 200)[:, None] / 200
    kept, refused = (thresholds <= highest).mean(1), {}
    for kind, own in unanswerable.items():
        if own:
            wrong = np.array([each.max() for each in student.scores(student.encode(own))])
            refused[f"{kind}_refused"] = (thresholds > sigmoid(list(scale * wrong + shift))).mean(1)
    best = (_REFUSAL_COST * kept + sum(refused.values()) / max(1, len(refused))).argmax()
    rates = {"held_out_kept": kept[best]} | {kind: rate[best] for kind, rate in refused.items()}
    training = info.training | {name: round(float(rate), 3) for name, rate in rates.items()}
    return replace(info, answer_threshold=thresholds[best].item(), training=training)
