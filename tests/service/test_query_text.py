import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rerank.service.proxy.query_text import find_query_text

TITLE = {"match": {"title": "reset my password"}}
BODY = {"match_phrase": {"body": {"query": "reset my password", "slop": 2}}}
BRAND = {"match": {"brand": "acme"}}
LONGER = {"match": {"tags": "a text that is longer than the question"}}


@pytest.mark.parametrize(
    ("query", "fields"),
    [
        (TITLE, ["title"]),
        ({"bool": {"must": [BRAND, TITLE], "should": BODY}}, ["title", "body"]),
        ({"bool": {"must": TITLE, "filter": [LONGER], "must_not": LONGER}}, ["title"]),
        ({"boosting": {"positive": TITLE, "negative": LONGER}}, ["title"]),
        ({"function_score": {"query": {"dis_max": {"queries": [BODY]}}}}, ["body"]),
        ({"combined_fields": {"query": "reset my password", "fields": ["a^2", "b"]}}, ["a", "b"]),
        ({"multi_match": {"query": "reset my password", "fields": ["*"]}}, []),
        ({"simple_query_string": {"query": '+reset | "my password"~2 -email'}}, []),
        ({"query_string": {"query": "reset^2 AND (my OR password*) NOT email"}}, []),
        ({"query_string": {"query": "faq:(reset my password) n:[1 TO 5] -a:b c:d"}}, ["faq"]),
    ],
)
def test_the_question_and_its_fields_are_found(query, fields):
    assert find_query_text(query) == ("reset my password", fields)


@pytest.mark.parametrize(
    "query",
    [
        None,
        {"match": {"year": 2020}},
        {"query_string": {"query": "*:*"}},
        {"constant_score": {"filter": TITLE}},
        {"pinned": {"ids": ["1"], "organic": TITLE}},
    ],
)
def test_some_queries_hold_no_question(query):
    assert find_query_text(query).text == ""


KEYS = st.sampled_from(["bool", "must", "match", "multi_match", "query_string", "query", "fields"])
LEAVES = st.none() | st.integers() | st.text('a:()"[- ^', max_size=12)


@settings(max_examples=100, deadline=None, database=None)
@given(st.recursive(LEAVES, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner)))
def test_a_malformed_query_is_left_for_the_server_to_refuse(query):
    assert isinstance(find_query_text(query).text, str)
