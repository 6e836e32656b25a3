"""The question is read as the hits spell it, and the first stage counts for what it knows."""

import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rerank import InputError, Reranker
from rerank.ranking.results import falling_relevances
from tests.ranking.support import ANSWER, KETTLE, QUESTION, as_hits, order

WIG = "Long curly brown wig for women"


@pytest.fixture(scope="module")
def reranker():
    return Reranker()


@pytest.mark.parametrize(
    ("typed", "right", "used"),
    [
        ("kinlde", "Kindle Paperwhite e-reader", "kindle"),
        ("athleic grens powedr", "Athletic Greens powder", "athletic greens powder"),
        ("brown bel", "Leather belt, brown", "brown belt"),
        ("bottle 750 ml", "Steel bottle 750ml", "bottle 750ml"),
        ("nova 128gb?", "Nova phone, 128 GB", "nova 128 gb?"),
        ("1.5l jug", "Glass jug, 1.5 L", "1.5 l jug"),
        ("wifi router", "Wi-Fi router", "wi-fi router"),
        ("wi fi router", "WiFi router", "wifi router"),
        ("tooth brush", "Bamboo toothbrushes", "toothbrushes"),
        ("toothbrush", "Bamboo tooth brush", "tooth brush"),
    ],
)
def test_a_word_that_no_hit_has_gives_way_to_theirs(reranker, typed, right, used):
    ranking = reranker.rank(typed, as_hits([right, f"{right}, two", WIG]))
    assert (ranking.query, ranking.query_used) == (typed, used)
    assert ranking[-1].text == WIG
    assert ranking[0].relevance == reranker.relevance(used, [ranking[0].text])[0]


@pytest.mark.parametrize(
    ("typed", "texts"),
    [
        ("KX-1382-A manual", ["KX-1383-A manual"]),
        ("get_vaule", ["Call get_value."]),
        ("getVaule", ["Call getValue."]),
        ("the HIPPA law", ["The HIPAA law"]),
        ("bottle 750ml", ["Bottle 760ml"]),
        ("red car", ["A red card", "A red van", "A red bus"]),
        ("red kettles", ["A red kettle"]),
        ("unminimize a window", ["Minimize a window"]),
        ("kinlde", [*["Kindle"] * 40, "The Kinlde brand"]),
    ],
)
def test_identifiers_real_words_and_words_that_a_hit_has_are_kept(reranker, typed, texts):
    assert reranker.rank(typed, texts).query_used is None


@settings(max_examples=150, derandomize=True, deadline=None)
@given(*[st.text("ab1 .-İß中\\u", min_size=1, max_size=30).filter(str.strip)] * 3)
def test_any_text_can_be_read(reranker, question, first, second):
    assert sorted(order(reranker.rank(question, [first, second]))) == [0, 1]


@pytest.mark.parametrize("gap", ["", " "])
def test_another_size_is_never_first(reranker, gap):
    texts = [f"Steel bottle {size}{gap}ml" for size in (350, 500)] + ["Flask, 750 ML"]
    for question in ("steel bottle 750ml", "steel bottle 750 ml"):
        assert reranker.rank(question, as_hits(texts))[0].index == 2


def test_escapes_are_read_as_their_characters(reranker):
    texts = ["订单通常在两到四个工作日内送达。", "三十天内可以退货。", "水壶的保修期为两年。😀"]
    escaped = [json.dumps(text)[1:-1] for text in texts]
    escaped[2] = escaped[2].replace("\\u4fdd", "\\u4fdd\\\n  ")  # as YAML folds a long line
    plain, read = (reranker.rank("水壶保修几年", own) for own in (texts, escaped))
    assert [(hit.index, hit.score) for hit in read] == [(hit.index, hit.score) for hit in plain]
    assert (read[0].text, read.language) == (escaped[2], "zh")


def test_scores_that_are_text_count(reranker):
    as_text = [hit | {"_score": str(hit["_score"])} for hit in as_hits(KETTLE)]
    first, second = (reranker.rank(QUESTION, own) for own in (as_hits(KETTLE), as_text))
    assert [hit.score for hit in first] == [hit.score for hit in second]


def test_a_synonym_that_only_the_search_knows_keeps_its_hits_first(reranker):
    swimsuits = ["One-piece swimsuit in black", "Women's swimsuit, black, with ruffles"]
    others = ["Black tights", "Black shoes", "Black socks", "Black hat", "Plain black mug"]
    ranking = reranker.rank("black cozzie", as_hits(swimsuits + others, [9, 8.6, 3, 3, 3, 3, 2.8]))
    assert {hit.text for hit in ranking[:2]} == set(swimsuits)
    clean = reranker.rank(QUESTION, as_hits(KETTLE))
    assert ranking.first_stage_weight > clean.first_stage_weight


@pytest.mark.parametrize("count", [2, 3, len(KETTLE)])
def test_a_shuffled_list_is_sorted_out(reranker, count):
    texts = [ANSWER, *(text for text in KETTLE if text != ANSWER)][:count]
    for seed in range(10):
        assert reranker.rank(QUESTION, random.Random(seed).sample(texts, count))[0].text == ANSWER


def test_what_the_user_states_holds(reranker):
    texts = [text for text in KETTLE if text != ANSWER] + [ANSWER]
    assert order(reranker.rank(QUESTION, texts, first_stage_weight=1)) == list(range(len(texts)))
    assert reranker.rank(QUESTION, texts, first_stage_weight=0.25).first_stage_weight == 0.25
    assert reranker.rank(QUESTION, texts, first_stage="vector").first_stage_weight >= 0.7


def test_scores_for_clients_fall_and_stay_on_the_scale_of_relevance(reranker):
    ranking = reranker.rank(QUESTION, [*KETTLE, KETTLE[0], ""], first_stage_weight=1)
    scores = falling_relevances(ranking)
    assert scores == sorted(set(scores), reverse=True) and scores[-1] == 0
    relevances = sorted((hit.relevance or 0 for hit in ranking), reverse=True)
    assert scores == pytest.approx(relevances, abs=1e-6)
    assert min(falling_relevances(Reranker("none").rank(QUESTION, KETTLE))) > 0.5


def test_a_language_is_found_or_named(reranker):
    assert reranker.rank(QUESTION, KETTLE).language == "en"
    assert Reranker(language="pt-BR").rank(QUESTION, KETTLE).language == "pt"
    with pytest.raises(InputError, match="ISO 639"):
        Reranker(language="German")


@pytest.mark.parametrize(
    "hit",
    [
        {"_source": {"title": "Care", "text": "x", "metadata": {"url": "https://a.example/b"}}},
        {"Title": "Care", "text": "x", "url": "https://a.example/b"},
    ],
)
def test_a_hit_has_a_title_a_source_and_metadata(reranker, hit):
    [ranked], [bare] = reranker.rank("care", [hit]), reranker.rank("care", ["x"])
    assert (ranked.title, ranked.source) == ("Care", ranked.metadata["url"])
    assert (bare.title, bare.source, bare.metadata) == ("", "", {})
