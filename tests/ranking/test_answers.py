"""What the shipped models make of ordinary questions and of awkward ones."""

import json

import pytest

from rerank import Reranker
from rerank.scorers.light.folder import SHIPPED_ROOT, ModelFolder
from tests.ranking.support import ANSWER, KETTLE, QUESTION, as_hits, filler, order


def test_the_answer_overtakes_better_bm25_scores(reranker):
    ranking = reranker.rank(QUESTION, as_hits(KETTLE))
    assert (ranking[0].text, ranking[0].id, ranking[0].index) == (ANSWER, "d2", 2)
    assert ranking[0].relevance > 0.3  # what docs/ranking.md promises of a good answer
    assert ranking.answered
    assert ranking.notices == []


@pytest.mark.parametrize(
    ("question", "answer"), [("when was the bridge built?", 0), ("who built the bridge?", 1)]
)
def test_the_kind_of_question_picks_among_equal_word_matches(question, answer):
    texts = ["The bridge was built in March 1887.", "The bridge was built by Thomas Telford."]
    assert Reranker().rank(question, texts)[0].index == answer


def test_a_synonym_counts(reranker):
    texts = ["Orders are packed in the morning.", "Pictures can be purchased at the desk."]
    assert reranker.rank("buy photos", texts)[0].index == 1


def test_one_irrelevant_hit_has_low_relevance(reranker):
    (only,) = reranker.rank(QUESTION, as_hits([KETTLE[1]]))
    assert only.relevance < 0.05


def test_an_astronomy_question_to_a_kettle_faq_has_no_good_answer(reranker):
    ranking = reranker.rank("how far is the Andromeda galaxy from the Earth?", as_hits(KETTLE))
    assert ranking.answered is False
    assert len(ranking) == len(KETTLE)


@pytest.mark.parametrize(("before", "after"), [(800, 0), (400, 400), (5000, 3000), (60_000, 0)])
def test_an_answer_deep_in_a_long_text_ranks_first(reranker, before, after):
    long = f"{filler(before)} {ANSWER} {filler(after)}"
    ranking = reranker.rank(QUESTION, [KETTLE[0], filler(900), long], first_stage_weight=0)
    assert ranking[0].index == 2
    assert any("Long texts (1)" in notice for notice in ranking.notices) == (before > 1000)


def test_a_pasted_page_as_the_question_is_cut_with_a_notice(reranker):
    ranking = reranker.rank(f"{QUESTION} {filler(500)}", KETTLE)
    assert ranking.notices == ["The model read only the question's first 64 words."]


@pytest.mark.parametrize("query", ["???", "🙂", "kettle"])
def test_texts_without_words_give_valid_json(reranker, query):
    ranking = reranker.rank(query, ["🙂", "...", ANSWER])
    assert len(json.loads(json.dumps(ranking.to_dict(), allow_nan=False))["results"]) == 3


def test_the_hit_that_holds_a_code_stays_first(reranker):
    texts = [
        "If the display shows E-4471, unplug the heater for a minute.",
        "E-4417 means that the lid is open.",
        "Error E-4470 is a low water level.",
    ]
    assert reranker.rank("E-4471", as_hits(texts))[0].index == 0
    assert reranker.rank("E-4471", texts[::-1])[0].index == 2


@pytest.mark.parametrize("query", ["วิธีล้างตะกรัน", "ケトルの水あかの落とし方", "물때 제거 방법"])
def test_an_unknown_script_keeps_the_first_stage_order(reranker, query):
    ranking = reranker.rank(query, as_hits(KETTLE), min_relevance=0.5)
    assert order(ranking) == [0, 1, 2, 3, 4]
    assert [ranked.score for ranked in ranking] == [ranked.hit["_score"] for ranked in ranking]
    assert {ranked.relevance for ranked in ranking} == {None}
    assert "does not read the language" in ranking.notices[0]
    assert "min_relevance was not applied" in ranking.notices[1]


@pytest.mark.parametrize("question", ["水壶的保修期是多久？", "水壺的保修期是多久"])
def test_chinese_needs_no_setting(reranker, question):
    texts = ["水壶烧开后会自动断电。", "请保持底座干燥。", "水壶的保修期为两年，自购买之日起计算。"]
    ranking = reranker.rank(question, texts)
    assert ranking[0].index == 2
    assert ranking.answered


@pytest.mark.parametrize(
    ("plain", "variant"),
    [
        ("RTX4090显卡", "ＲＴＸ４０９０显卡"),
        ("如何申请退货", "如何申請退貨"),
        ("café menu", "CAFE\u0301 menu?"),
    ],
)
def test_forms_of_one_text_score_alike(reranker, plain, variant):
    texts = ["RTX4090显卡如何申请退货", "The café has a menu."]
    assert reranker.relevance(variant, texts) == pytest.approx(reranker.relevance(plain, texts))


def test_shipped_weights_are_small_and_carry_their_terms(model):
    for folder, most in ((model, 20e6), ("languages", 40e6)):
        assert 0 < sum(path.stat().st_size for path in (SHIPPED_ROOT / folder).iterdir()) < most
    card = (ModelFolder(model).path / "README.md").read_text()
    assert all(term in card for term in ("CC BY-SA", "MS MARCO", "Apache-2.0", "model-labelled"))
