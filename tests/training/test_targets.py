"""Mixing the teachers, and fitting word vectors."""

import numpy as np
import pytest

from rerank.evaluation.labels.groups import Group
from rerank.scorers.light.lexicon import unit
from rerank.training.plan import GroupSource
from rerank.training.targets import mix_teachers, with_cosines
from rerank.training.vector_fit import fitted_vectors


def source(cosine):
    return GroupSource(data="d", kind="passages", groups=1, teacher="t", cosine=cosine)


def test_a_group_that_the_cross_encoder_did_not_read_is_estimated_from_those_that_it_did():
    def group(cosines, bm25, read):
        logits = [10 * c + 4 * b - 6 for c, b in zip(cosines, bm25, strict=True)] if read else None
        return Group("q", list("abc"), [], bm25, logits, cosines=cosines)

    seen = [0.9, 0.5, 0.1], [0.2, 1.0, 0.4]
    groups = [group(*seen, True), group([0.3, 0.2, 0.7], [0.1, 0, 0.9], True), group(*seen, False)]
    mix_teachers([(source(20), groups)])
    assert groups[2].teacher_scores == pytest.approx(groups[0].teacher_scores)


@pytest.mark.parametrize(("cosine", "best"), [(1, 0), (20, 1)])
def test_the_cosine_counts_as_much_as_its_source_says(cosine, best):
    group = Group("q", ["a", "b"], teacher_scores=[2.0, 0.0], cosines=[0.3, 0.8])
    mix_teachers([(source(cosine), [group])])
    assert np.argmax(group.teacher_scores) == best


def test_a_cut_group_keeps_its_answer_and_the_encoders_best():
    class Angles:
        def vectors(self, texts):
            return np.array([[np.cos(float(text)), np.sin(float(text))] for text in texts])

    group = Group("0", ["0.9", "0.8", "0.1", "0.7", "0.2", "1.5"], [1, 0, 0, 0, 0, 0])
    (cut,) = with_cosines([group], 4, Angles())
    assert (cut.texts, cut.labels) == (["0.9", "0.1", "0.2", "1.5"], [1, 0, 0, 0])
    assert cut.cosines == pytest.approx(np.cos([0.9, 0.1, 0.2, 1.5]))


def test_fitted_vectors_sum_to_the_encoders_on_unseen_texts():
    random = np.random.default_rng(0)
    true = unit(random.standard_normal((40, 16))).astype(np.float32)
    weights = np.repeat([0.1, 1], 20).astype(np.float32)  # half of the words mean little
    texts = list(random.integers(0, 40, (20_000, 6)))
    targets = unit((true * weights[:, None])[texts].sum(1))
    first = unit(true + 0.1 * random.standard_normal(true.shape)).astype(np.float32)

    def agreement(vectors, weights):
        return (
            (unit((vectors * weights[:, None])[texts[:500]].sum(1)) * targets[:500]).sum(1).mean()
        )

    start = first, np.ones(40, np.float32)
    assert agreement(*start) < 0.75
    assert agreement(*fitted_vectors(*start, texts[500:], targets[500:])) > 0.9
