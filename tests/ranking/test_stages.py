"""The blend, the cascade, thresholds and timeouts."""

import asyncio
import time
import types

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rerank import InputError, ModelError, Reranker
from rerank.scorers import torch_networks
from rerank.scorers.loading import default_cross_encoder, load_scorer
from tests.ranking.support import ANSWER, KETTLE, QUESTION, Numbers, as_hits, filler, order

TINYBERT = "cross-encoder/ms-marco-TinyBERT-L2-v2"


@pytest.mark.parametrize("weight", [0.45, 0.9])  # above 0.5, only the spread's floor saves it
@pytest.mark.parametrize("scores", [[10.001, 10.0], [10.0, 10.0], [1e-14, 0.0], [3.0, 2.99, 2.98]])
def test_a_small_first_stage_gap_never_overturns_a_large_one_of_the_model(scores, weight):
    hits = as_hits(["-4", "4", "-4"][: len(scores)], scores)
    assert Reranker(Numbers(), first_stage_weight=weight).rank("q", hits)[0].index == 1


def test_a_first_stage_gap_counts_by_its_size_until_it_is_large():
    def part(scores):
        ranking = Reranker(Numbers(), first_stage_weight=0.5).rank(
            "q", as_hits(["4", "-4"], scores)
        )
        return ranking[0].parts["first_stage"]

    # The weight, times the logits' spread of 4, times the standardised score.
    assert part([10.1, 9.9]) == pytest.approx(0.5 * 4 * 0.1)
    assert part([12.0, 8.0]) == part([19.0, 1.0]) == pytest.approx(0.5 * 4)


@pytest.mark.parametrize(
    ("weight", "expected"), [(0, [1, 0, 2]), (None, [0, 1, 2]), (1, [0, 2, 1])]
)
def test_the_first_stage_settles_a_near_tie(weight, expected):
    hits = as_hits(["3", "3.1", "-3"], [20.0, 5.0, 6.0])
    assert order(Reranker(Numbers(), first_stage_weight=weight).rank("q", hits)) == expected


def test_the_blend_needs_a_score_on_every_hit():
    ranking = Reranker(Numbers()).rank("q", as_hits(["3", "3.1", "-3"], [20.0, 5.0, None]))
    assert order(ranking) == [1, 0, 2]
    assert ranking.notices == ["Some hits have no _score, so only their order counts."]


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.lists(st.tuples(st.integers(-900, 900) | st.none(), st.floats(-1e6, 1e6)), max_size=8),
    st.booleans(),
    st.booleans(),
)
def test_scores_are_never_negative_and_never_rise(pairs, with_model, refined):
    texts = ["" if logit is None else str(logit) for logit, _ in pairs]
    reranker = Reranker(
        Numbers() if with_model else "none", refine=Numbers(-1) if refined else None, refine_top=3
    )
    scores = [ranked.score for ranked in reranker.rank("q", as_hits(texts, [s for _, s in pairs]))]
    assert len(scores) == len(pairs)
    assert scores == sorted(scores, reverse=True)
    assert all(score >= 0 for score in scores)


def test_ties_keep_the_input_order():
    assert order(Reranker(Numbers()).rank("q", ["1", "2", "1", "2"])) == [1, 3, 0, 2]


def test_min_relevance_applies_before_top_n():
    reranker = Reranker(Numbers(), first_stage_weight=1)
    hits = as_hits(["-5", "2", "3", "4"])
    assert order(reranker.rank("q", hits, min_relevance=0.5, top_n=2)) == [1, 2]
    assert order(reranker.rank("q", hits, top_n=0)) == []


def test_refining_reorders_only_the_best_and_leaves_relevance_alone():
    refiner, texts = Numbers(-100), ["1", "5", "3", "4", "2"]
    ranking = Reranker(Numbers(), refine=refiner, refine_top=3).rank("q", texts)
    assert [ranked.text for ranked in ranking] == ["3", "4", "5", "2", "1"]
    assert refiner.seen == [["5", "4", "3"]]
    plain = Reranker(Numbers()).relevance("q", texts)
    assert [ranked.relevance for ranked in ranking] == [plain[index] for index in order(ranking)]


def test_the_refiner_gets_only_the_best_window_of_a_long_text():
    seen = []
    refiner = types.SimpleNamespace(score=lambda query, texts: seen.extend(texts) or [0])
    Reranker(refine=refiner).rank(QUESTION, [f"{filler(2000)} {ANSWER} {filler(2000)}"])
    assert ANSWER in seen[0]
    assert len(seen[0].split()) <= 320


def test_a_stage_that_will_not_fit_is_left_out(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])

    def slow(query, texts):
        clock[0] += 1
        return [-float(text) for text in texts]

    reranker = Reranker(Numbers(), refine=types.SimpleNamespace(score=slow))
    assert order(reranker.rank("q", ["1", "2"], timeout=5)) == [0, 1]
    hurried = reranker.rank("q", ["1", "2"], timeout=0.5)
    assert (order(hurried), clock) == ([1, 0], [1])
    assert hurried.skipped is None
    assert "cross-encoder was left out" in hurried.notices[0]
    assert "the model's order" in hurried.notices[0]


def test_with_no_time_at_all_the_first_stage_stands(reranker):
    ranking = reranker.rank(QUESTION, as_hits(KETTLE), timeout=0)
    assert (order(ranking), ranking.answered) == ([0, 1, 2, 3, 4], None)
    assert "timeout" in ranking.notices[0]


@pytest.mark.parametrize(
    ("reason", "query", "hits", "timeout"),
    [
        (None, QUESTION, KETTLE, None),
        ("no-hits", QUESTION, [], None),
        ("no-text", QUESTION, ["", " "], None),
        ("unreadable-query", "???", KETTLE, 0),
        ("timeout", QUESTION, KETTLE, 0),
    ],
)
def test_a_ranking_says_why_the_model_did_not_score(reranker, reason, query, hits, timeout):
    ranking = reranker.rank(query, hits, timeout=timeout)
    assert ranking.skipped == ranking[:1].skipped == reason
    assert Reranker("none").rank(QUESTION, KETTLE).skipped == "no-model"


def test_a_failing_refiner_keeps_the_models_order(caplog):
    broken = types.SimpleNamespace(score=lambda query, texts: 1 / 0)
    ranking = Reranker(Numbers(), refine=broken).rank("q", ["1", "3", "2"])
    assert (order(ranking), ranking.skipped) == ([1, 2, 0], None)
    assert "cross-encoder was left out, as it failed" in ranking.notices[0]
    assert "ZeroDivisionError" in caplog.text
    with pytest.raises(ZeroDivisionError):  # as the only model, it has no order to fall back on
        Reranker("none", refine=broken).rank("q", ["1"])


def test_arank_and_rank_many_agree_with_rank(reranker):
    work = [(QUESTION, as_hits(KETTLE)), ("???", KETTLE), ("warranty", []), ("cord", KETTLE)]
    expected = [reranker.rank(query, hits, top_n=3) for query, hits in work]
    assert reranker.rank_many(iter(work), top_n=3) == expected
    assert asyncio.run(reranker.arank(*work[0], top_n=3, timeout=60)) == expected[0]
    with pytest.raises(InputError, match="pairs"):
        reranker.rank_many([QUESTION])


@pytest.mark.parametrize("returned", [[1], [1, float("nan")], None, ["a", "b"]])
def test_a_faulty_scorer_is_named(returned):
    scorer = types.SimpleNamespace(score=lambda query, texts: returned)
    with pytest.raises(ModelError, match="one finite number for each of its 2 texts"):
        Reranker(scorer).rank("q", ["a", "b"])


@pytest.fixture(scope="module")
def tinybert():
    return load_scorer(TINYBERT)


def test_a_transformer_scores_as_transformers_itself_does(tinybert):
    import transformers

    inputs = transformers.AutoTokenizer.from_pretrained(TINYBERT)(
        [QUESTION] * len(KETTLE), KETTLE, padding=True, return_tensors="pt"
    )
    network = transformers.AutoModelForSequenceClassification.from_pretrained(TINYBERT)
    expected = network(**inputs).logits[:, 0].tolist()
    assert tinybert.score(QUESTION, KETTLE) == pytest.approx(expected, abs=0.25)  # bf16's error


def test_without_bf16_a_refiner_has_8_bit_weights_and_its_logits_stand_alone(monkeypatch):
    import torch

    monkeypatch.setattr(torch_networks, "_fastest_precision", lambda _: torch.float32)
    full, refiner = (load_scorer(TINYBERT, threads=2, refines=role) for role in (False, True))
    texts = [*KETTLE, filler(900)]
    expected, found = full.score(QUESTION, texts), refiner.score(QUESTION, texts)
    assert found == pytest.approx(expected, abs=0.4)
    assert found != pytest.approx(expected, abs=1e-3)
    assert found == [refiner.score(QUESTION, [text])[0] for text in texts]


@pytest.mark.parametrize("kind", sorted(torch_networks._FIRST_TOKEN_HEADS))
def test_each_kind_of_refiner_that_is_quantised_takes_any_length(kind):
    import torch
    import transformers

    sizes = {"hidden_size": 16, "num_attention_heads": 2, "intermediate_size": 32, "vocab_size": 50}
    sizes |= {"num_hidden_layers": 2, "num_labels": 32, "initializer_range": 0.2}
    config = transformers.AutoConfig.for_model(kind, **sizes)
    torch.manual_seed(0)
    network = transformers.AutoModelForSequenceClassification.from_config(config).eval()
    inputs = {"input_ids": torch.arange(2, 20)[None], "attention_mask": torch.ones(1, 18).long()}
    expected = network(**inputs).logits.detach()
    torch_networks._skip_unread_outputs(network)
    ids, mask = (array.numpy() for array in inputs.values())
    found = torch.from_numpy(torch_networks.in_8_bits(network, list(inputs))(ids, mask, 0 * ids))
    torch.testing.assert_close(found, expected, atol=0.05 * expected.abs().max(), rtol=0)


@pytest.mark.parametrize("kind", sorted(torch_networks._FIRST_TOKEN_HEADS))
def test_skipping_unread_outputs_changes_no_logit(kind):
    import torch
    import transformers

    sizes = {"hidden_size": 16, "num_attention_heads": 2, "intermediate_size": 32, "vocab_size": 50}
    config = transformers.AutoConfig.for_model(kind, num_hidden_layers=2, **sizes)
    network = transformers.AutoModelForSequenceClassification.from_config(config).eval()
    ids = torch.arange(2, 20).view(2, 9)
    expected = network(ids).logits
    torch_networks._skip_unread_outputs(network)
    assert network.base_model(ids).last_hidden_state.shape == (2, 1, 16)
    torch.testing.assert_close(network(ids).logits, expected, atol=1e-6, rtol=0)


@pytest.mark.parametrize("role", ["model", "refine"])
def test_a_transformer_finds_a_late_answer_alone_or_as_the_refiner(tinybert, role):
    texts = [KETTLE[1], "\ud800", f"{filler(4000)} {ANSWER}"]
    ranking = Reranker(**{role: tinybert}).rank(QUESTION, texts)
    assert ranking[0].index == 2
    assert ("refine" in ranking[0].parts) == (role == "refine")


def test_an_english_transformer_stays_out_of_a_chinese_ranking(tinybert):
    ranking = Reranker(refine=tinybert).rank("如何申请退货", ["保修两年", "退货请在七天内申请"])
    assert ranking[0].index == 1
    assert "outside its vocabulary" in ranking.notices[0]


def test_the_default_cross_encoder_is_multilingual_for_any_language_but_english():
    assert "ms-marco" in default_cross_encoder(KETTLE)
    for text in ("Wie entkalke ich den Wasserkocher?", "水壶里有水垢怎么清除？"):
        assert "mmarco" in default_cross_encoder([text])
