"""Fitting a trained ranker's `relevance`, and its threshold for "no answer"."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rerank.data.groups import Group
from rerank.evaluation.calibration import Verdict, platt_scaling, suggest_threshold
from rerank.evaluation.metrics import ranked_order, relevant_grades
from rerank.ranking.blend import sigmoid
from rerank.scorers.light.folder import ModelInfo
from rerank.training.student import Student


def calibrated(
    student: Student, groups: Sequence[Group], unanswerable: Sequence[Group] = ()
) -> ModelInfo:
    """Fit to labelled groups that training did not see.

    Given `unanswerable` groups, the threshold is the one with equal error rates: it refuses the
    same share of `groups` as it answers of those.
    """
    info, logits = student.info, student.scores(student.encode(groups))
    labels = [group.labels or [] for group in groups]
    before = np.concatenate(logits) * info.logit_scale + info.logit_shift
    slope, offset = platt_scaling(before, np.concatenate(labels))
    scale, shift = slope * info.logit_scale, slope * info.logit_shift + offset
    info = replace(info, logit_scale=scale, logit_shift=shift)
    highest = sigmoid(scale * np.array([own.max() for own in logits]) + shift)
    if not unanswerable:
        verdicts = [
            Verdict(top, grades[ranked_order(group, own)[0]] > 0, bool(relevant_grades(group)))
            for top, group, own, grades in zip(highest, groups, logits, labels, strict=True)
        ]
        return replace(info, answer_threshold=suggest_threshold(verdicts)[0])
    wrong = np.array([own.max() for own in student.scores(student.encode(unanswerable))])
    thresholds = np.arange(1, 200)[:, None] / 200
    kept = (highest >= thresholds).mean(1)
    refused = (sigmoid(scale * wrong + shift) < thresholds).mean(1)
    best = np.minimum(kept, refused).argmax()
    rates = {"held_out_kept": kept[best], "off_topic_turned_away": refused[best]}
    training = info.training | {name: round(float(rate), 3) for name, rate in rates.items()}
    return replace(info, answer_threshold=thresholds[best].item(), training=training)
