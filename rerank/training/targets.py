"""What the student should say of each pair: a cross-encoder's logit and an encoder's cosine."""

from collections.abc import Sequence

import numpy as np

from rerank.evaluation.labels.groups import Group
from rerank.evaluation.thresholds import platt_scaling
from rerank.training.plan import GroupSource
from rerank.training.teacher import Teacher

_BEST_KEPT = 2
_EVIDENCE_SPREAD = 35  # this many cosines, or BM25 shares, vary as much as a cross-encoder's logit
_LOGITS_PER_LOG_ODDS = 3  # the scale that the loss's temperature suits
_LOG_ODDS_OF_CODES = -4, 0  # a similar identifier, and the right one


def with_cosines(groups: Sequence[Group], size: int, encoder: Teacher) -> list[Group]:
    """Add the encoder's cosines, and cut each group to the `size` texts that teach most.

    Those are the first (its answer, if that is known), the encoder's best, and an easy negative.
    """
    rows = {text: row for row, text in enumerate(texts_of(groups))}
    vectors, cut = encoder.vectors(list(rows)), []
    for group in groups:
        cosines = vectors[[rows[text] for text in group.texts]] @ vectors[rows[group.query]]
        best = np.argsort(-cosines, kind="stable")[:_BEST_KEPT].tolist()
        kept = list(dict.fromkeys([0, *best, len(cosines) - 1, *range(len(cosines))]))[:size]
        group.cosines = cosines.tolist()
        cut.append(group.only(kept))
    return cut


def texts_of(groups: Sequence[Group]) -> list[str]:
    return list(dict.fromkeys(text for group in groups for text in (group.query, *group.texts)))


def mix_teachers(sources: Sequence[tuple[GroupSource, list[Group]]]) -> None:
    """Turn the `teacher_scores` of one cross-encoder's sources into targets, in place.

    A cross-encoder costs a pass per pair and an encoder one per text, so most groups have only
    cosines. Their logits are estimated from those and BM25, by a fit to the groups that have both.
    """
    encoded = [group for _, groups in sources for group in groups if group.cosines]
    read = [group for group in encoded if group.teacher_scores]
    labelled = [g for _, own in sources for g in own if g.teacher_scores and any(g.labels)]
    if read:
        logits = np.concatenate([group.teacher_scores for group in read])
        fit = np.linalg.lstsq(np.vstack([_evidence(group) for group in read]), logits, None)[0]
        usual = np.vstack([_evidence(group) for group in encoded]).mean(0)
        for source, groups in sources:
            added = np.array([source.cosine, source.bm25, 0])
            for group in (group for group in groups if group.cosines):
                evidence = _evidence(group)
                own = (group.teacher_scores or evidence @ fit) + (evidence - usual) @ added
                group.teacher_scores = (own / (1 + added.sum() / _EVIDENCE_SPREAD)).tolist()
    if labelled:  # so that every teacher, and so every language, means the same by a logit
        scale, shift = platt_scaling(
            np.concatenate([group.teacher_scores for group in labelled]),
            np.concatenate([group.labels for group in labelled]),
        )
        for group in (group for _, groups in sources for group in groups if group.teacher_scores):
            log_odds = scale * np.array(group.teacher_scores) + shift
            group.teacher_scores = (_LOGITS_PER_LOG_ODDS * log_odds).tolist()


def score_codes(groups: Sequence[Group]) -> None:
    """Labels alone would put a similar identifier second. It should also be no answer."""
    for group in groups:
        log_odds = (_LOG_ODDS_OF_CODES[label > 0] for label in group.labels)
        group.teacher_scores = [_LOGITS_PER_LOG_ODDS * own for own in log_odds]


def _evidence(group: Group) -> np.ndarray:
    """Return (texts, 3): the cosine, BM25's share of a full match, and a constant."""
    ones = np.ones(len(group.texts))
    bm25 = np.minimum(group.first_stage_scores or 0 * ones, 1.2)
    return np.stack([np.array(group.cosines), bm25, ones], 1)
