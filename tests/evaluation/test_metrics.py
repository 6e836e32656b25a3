import math

import numpy as np
import pytest
import pytrec_eval
from hypothesis import given, settings
from hypothesis import strategies as st

from rerank.evaluation.labels.groups import Group
from rerank.evaluation.metrics import (
    classification_metrics,
    first_stage_recall,
    mean_metrics,
    paired_bootstrap,
    question_metrics,
    ranked_order,
)
from rerank.evaluation.thresholds import (
    Verdict,
    calibration,
    platt_scaling,
    suggest_threshold,
    triggering,
)


def test_metrics_count_the_relevant_documents_that_were_not_retrieved():
    group = Group("q", ["a", "b", "c"], [2, 0, 1], grades=[1, 2, 1])
    unanswerable = Group("other", ["a"], [0])
    ideal = 2 + 1 / math.log2(3) + 1 / 2
    assert mean_metrics([group, unanswerable], [[0.1, 0.9, 0.5], [1]]) == pytest.approx(
        {
            "map": (1 / 2 + 2 / 3) / 3,
            "mrr": 1 / 2,
            "ndcg@10": (1 / math.log2(3) + 2 / 2) / ideal,
            "p@1": 0,
        }
    )
    assert first_stage_recall(group) == pytest.approx(2 / 3)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.integers(0, 3), min_size=1, max_size=30), st.lists(st.integers(1, 3)))
def test_the_metrics_are_trec_evals(labels, missed):
    names = {"map": "map", "mrr": "recip_rank", "ndcg@10": "ndcg_cut_10", "p@1": "P_1"}
    run = {str(rank): -float(rank) for rank in range(len(labels))}
    qrels = {str(rank): grade for rank, grade in enumerate(labels + missed)}
    expected = pytrec_eval.RelevanceEvaluator({"q": qrels}, set(names.values())).evaluate(
        {"q": run}
    )
    group = Group("q", list(run), labels, grades=labels + missed)
    found = question_metrics([group], [list(run.values())])
    assert {name: own[0] for name, own in found.items()} == pytest.approx(
        {name: expected["q"][measure] for name, measure in names.items()}
    )


def test_scores_too_close_for_single_precision_still_rank():
    for labels, scores in (([1, 0], [1 + 1e-12, 1]), ([0, 1], [1, 1 + 1e-12])):
        assert mean_metrics([Group("q", ["a", "b"], labels)], [scores])["p@1"] == 1


def test_a_constant_score_gains_nothing_from_the_sources_order():
    groups = [Group(f"q{n}", ["a", "b", "c", "d"], [1, 0, 0, 0]) for n in range(400)]
    backwards = [Group(g.query, g.texts[::-1], g.labels[::-1]) for g in groups]
    found = mean_metrics(groups, np.zeros((400, 4)))
    assert found == mean_metrics(backwards, np.zeros((400, 4)))
    assert 0.19 < found["p@1"] < 0.31
    assert ranked_order(Group("q", ["same", "same"], [1, 0]), [0, 0]) == [1, 0]


def test_the_bootstrap_is_paired_and_as_wide_as_theory_says():
    random = np.random.default_rng(0)
    baseline, gains = random.normal(0, 5, 400), random.normal(0.1, 0.2, 400)
    mean, low, high = paired_bootstrap(baseline + gains, baseline)
    assert mean == pytest.approx(gains.mean())
    assert (mean - low, high - mean) == pytest.approx([1.96 * gains.std() / 20] * 2, rel=0.1)


def test_a_classifiers_metrics():
    found = classification_metrics(np.array(list("1110")), np.array(list("1100")))
    expected = {"accuracy": 3 / 4, "f1:1": 4 / 5, "f1:0": 2 / 3, "macro_f1": 11 / 15}
    assert found == pytest.approx(expected)


def test_calibration_weighs_each_bin_by_its_pairs():
    found = calibration([0.25, 0.25, 0.25, 0.25, 1.0], [1, 0, 0, 0, 0])
    assert (found["ece"], found["brier"]) == pytest.approx((1 / 5, 1.75 / 5))


def test_a_wrong_first_hit_costs_both_precision_and_recall():
    verdicts = [
        Verdict(0.9, correct=True, answerable=True),
        Verdict(0.8, correct=False, answerable=True),
        Verdict(0.7, correct=False, answerable=False),
        Verdict(0.6, correct=False, answerable=False),
        Verdict(0.1, correct=True, answerable=True),
    ]
    found = triggering(verdicts, 0.5)
    assert (found.precision, found.recall, found.f1) == pytest.approx((1 / 4, 1 / 3, 2 / 7))


@pytest.mark.parametrize("seed", range(10))
def test_no_threshold_beats_the_suggested_one(seed):
    random = np.random.default_rng(seed)
    verdicts = [
        Verdict(confidence, n % 2 == 0 and random.random() < confidence, n % 2 == 0)
        for n, confidence in enumerate([*random.random(40).round(1), -1.0])
    ]
    best = max(triggering(verdicts, threshold).f1 for threshold in np.arange(21) / 20)
    assert triggering(verdicts, suggest_threshold(verdicts)[0]).f1 == pytest.approx(best)


def test_with_no_unanswerable_question_the_threshold_keeps_nine_in_ten():
    verdicts = [Verdict(n / 10, True, True) for n in range(1, 11)]
    threshold, rule = suggest_threshold(verdicts)
    assert triggering(verdicts, threshold).recall == 0.9
    assert "90%" in rule


@pytest.mark.parametrize(("scale", "shift"), [(2.0, -1.0), (0.02, 1.0)])
def test_platt_scaling_finds_the_curve_that_made_the_labels(scale, shift):
    random = np.random.default_rng(0)
    logits = random.normal(0, 2 / scale, 5000)
    labels = random.random(5000) < 1 / (1 + np.exp(-scale * logits - shift))
    assert platt_scaling(logits, labels) == pytest.approx((scale, shift), rel=0.1)
