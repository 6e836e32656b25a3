"""Mixing the teachers, fitting word vectors, and the cache of slow steps."""

import numpy as np
import pytest

from rerank.evaluation.labels.groups import Group
from rerank.scorers.light.lexicon import unit
from rerank.training import cache
from rerank.training.plan import GroupSource, SecondEncoder
from rerank.training.targets import average_cosines, mix_teachers, with_cosines
from rerank.training.vector_fit import fitted_vectors


def source(cosine):
    return GroupSource(data="d", kind="passages", groups=1, teacher="t", cosine=cosine)


def test_a_group_that_the_cross_encoder_did_not_read_is_estimated_from_those_that_it_did():
    def group(cosines, bm25, read):
        logits = [10 * c + 4 * b - 6 for c, b in zip(cosines, bm25, strict=True)] if read else None
        return Group("q", list("abc"), None, bm25, logits, cosines=cosines)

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


def test_a_second_encoder_counts_as_much_as_the_first_however_narrow_its_cosines():
    class Narrow:
        def vectors(self, texts):
            cosines = {"query: q": 1, "text: a": 0.80, "text: b": 0.82, "text: c": 0.81}
            return np.array([[cosines[t], np.sqrt(1 - cosines[t] ** 2)] for t in texts])

    group = Group("q", list("abc"), cosines=[0.1, 0.3, 0.5])
    second = SecondEncoder(model="e5", query_prompt="query: ", text_prompt="text: ")
    average_cosines([group], second, Narrow())
    assert group.cosines == pytest.approx([0.1, 0.4, 0.4])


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


def test_changed_code_or_inputs_reuse_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "_PACKAGE", tmp_path)
    (tmp_path / "mining").mkdir()
    made = iter([b"first", b"second", b"third"])

    def result(key, code):
        (tmp_path / "mining/kinds.py").write_text(code)
        return cache.cached(tmp_path / "cache", "groups", key, ["mining"], lambda: next(made))

    found = [result(1, "old"), result(1, "old"), result(1, "new"), result(2, "new")]
    assert found == [b"first", b"first", b"second", b"third"]
