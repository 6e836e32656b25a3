"""Hits in every shape, and the ranking that comes back."""

import copy
import json
import pickle
import types

import pytest
from elastic_transport import ObjectApiResponse
from elasticsearch.dsl import Search
from elasticsearch.dsl.response import Response
from hypothesis import given, settings
from hypothesis import strategies as st

from rerank import InputError, Reranker
from rerank.ranking.hits import read_hits
from tests.ranking.support import ANSWER, KETTLE, QUESTION, Numbers, as_hits, order

NUMBERS = Reranker(Numbers())


def response(texts):
    return {"took": 1, "hits": {"total": {"value": len(texts)}, "hits": as_hits(texts)}}


@pytest.mark.parametrize("hits", [[], response([]), {"hits": {"total": 0}}, iter(())])
def test_no_hits_give_an_empty_ranking(reranker, hits):
    ranking = reranker.rank(QUESTION, hits)
    assert (list(ranking), ranking.notices, ranking.to_hits()) == ([], [], [])


def test_unreadable_hits_go_last_and_are_named(reranker):
    ranking = reranker.rank(QUESTION, ["ok", "", None, "  ", "kettle \ud800 limescale", 7])
    assert order(ranking) == [4, 0, 1, 2, 3, 5]
    assert [ranked.relevance is None for ranked in ranking] == [False] * 2 + [True] * 4
    assert ranking.notices == ["Hits with no text to read go last: 1, 2, 3, 5."]


@pytest.mark.parametrize(
    ("query", "hits", "options", "message"),
    [
        ("", ["1"], {}, "query is empty"),
        (None, ["1"], {}, "must be a string"),
        ("q" * 100_001, ["1"], {}, "limit is 100,000"),
        ("q", "a bare string", {}, r"pass \[text\]"),
        ("q", {"text": "1"}, {}, "not a search response"),
        ("q", [object()], {}, "type object"),
        ("q", ["1"] * 100_001, {}, "at most 100,000 hits"),
        ("q", ["1" * 16_000_001], {}, "Hit 0 has 16,000,001 characters"),
        ("q", ["1"], {"top_n": -1}, "top_n"),
        ("q", ["1"], {"min_relevance": 2}, "min_relevance"),
        ("q", ["1"], {"timeout": float("nan")}, "timeout"),
        ("q", [{"page_content": "1"}], {"field": "body"}, "text in body.*page_content"),
        ("q", ["1"], {"field": 3}, "dotted path"),
        ("q", [{"_source": {"faq": {"body": "1"}, "tag": 1}}], {}, "are: faq.body, tag"),
        ("q", [{"_source": {"faq": {"body": "1"}}}], {"field": "faq"}, "text in faq.*faq.body"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "",
)
def test_bad_arguments_get_a_named_error(query, hits, options, message):
    with pytest.raises(InputError, match=message):
        NUMBERS.rank(query, hits, **options)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda body: body,
        lambda body: body["hits"],
        lambda body: ObjectApiResponse(body, None),
        lambda body: Response(Search(), body),
        lambda body: list(Response(Search(), body)),
    ],
)
def test_a_whole_response_is_ranked_and_comes_back_in_its_shape(reranker, wrap):
    ranking = reranker.rank(QUESTION, wrap(response(KETTLE)))
    best, returned = ranking[0], ranking.to_hits()[0]
    assert (best.id, best.text, best.first_stage_score) == ("d2", ANSWER, 9.8)
    assert type(returned) is type(best.hit)
    again = reranker.rank(QUESTION, [returned, best.hit])
    assert {ranked.first_stage_score for ranked in again} == {best.score, 9.8}


@pytest.mark.parametrize(
    ("hit", "field", "text"),
    [
        ({"title": "a", "text": "b", "other": "c"}, None, "a b"),
        ({"_source": {"answer": "b", "question": "a"}}, None, "a b"),
        ({"page_content": "a", "metadata": {}}, None, "a"),
        ({"_score": 1.0, "_source": {"答案": "b", "问题": "a"}}, None, "a b"),
        ({"_source": {"description": "b", "name": "a", "sku": "c"}}, None, "a b"),
        ({"text": " ", "Page Content": "a", 1: "b"}, None, "a"),
        ({"title": "a", "page_content": "b", "subject": "c"}, None, "a b"),
        ({"_score": 1.0, "_source": {"title": "a", "page_content": "b"}}, None, "a b"),
        ({"_score": 1.0, "title": "a", "text": " ", "page_content": "b"}, None, "a b"),
        ({"_score": 1.0, "title": "a", "page_content": ""}, None, "a"),
        ({"title": "a", "body": "b", "page_content": "c"}, None, "a b"),
        ({"_source": {"faq": {"body": "a"}}}, "faq.body", "a"),
        ({"_source": {"faq.body": "a"}}, "faq.body", "a"),
        ({"_source": {"faq": [{"body": "a"}, {"body": ["b", 3]}]}}, "faq.body", "a b 3"),
        ({"fields": {"faq.body": ["a", "b"]}}, "faq.body", "a b"),
        ({"_source": {"x": "a", "y": "b"}}, ["y", "x"], "b a"),
        ({"_source": {"x": "a"}}, "_source.x", "a"),
        (types.SimpleNamespace(page="a"), lambda hit: hit.page, "a"),
    ],
)
def test_fields_are_read(hit, field, text):
    assert read_hits([hit], field)[0].text == text


def test_all_that_a_hit_holds_survives():
    extras = {"highlight": {"text": ["<em>1</em>"]}, "sort": [4], "inner_hits": {"a": {}}}
    hits = [{"_score": None, "_source": {"text": text}, **extras} for text in "12"]
    ranking = NUMBERS.rank("q", hits)
    assert ranking.to_hits() == [hits[r.index] | {"_score": r.score} for r in ranking]
    assert ranking[0].hit is hits[1]


def test_two_queries_leave_the_list_and_the_first_ranking_alone(reranker):
    hits = as_hits(KETTLE)
    first = reranker.rank(QUESTION, hits)
    before = copy.deepcopy(first)
    reranker.rank("warranty", hits).to_hits()[0]["_source"]["text"] = "changed"
    assert hits == as_hits(KETTLE)
    assert first == before


def test_a_ranking_serialises_and_slices(reranker):
    ranking = reranker.rank(QUESTION, [*as_hits(KETTLE), {"id": b"x", "text": ""}])
    assert pickle.loads(pickle.dumps(ranking)) == ranking == copy.deepcopy(ranking)
    assert json.loads(json.dumps(ranking.to_dict())) == ranking.to_dict()
    assert (order(ranking[1:3]), ranking[1:3].notices) == (order(ranking)[1:3], ranking.notices)


_KEYS = st.sampled_from(
    ["text", "title", "_source", "fields", "_id", "id", "_score", "a", "a.b", "b"]
)
_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=6),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(_KEYS, inner, max_size=4),
    max_leaves=8,
)


def assert_read_alike_on_both_paths(hits, field):
    def read(given):
        try:
            return repr([candidate[1:] for candidate in read_hits(given, field)])
        except InputError as error:
            return str(error)

    # Proxies are not dicts, so they take the general path.
    assert read(hits) == read(map(types.MappingProxyType, hits))


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    st.lists(st.dictionaries(_KEYS, _VALUES, max_size=4), max_size=3),
    st.floats(0, 50) | st.floats(),
    st.sampled_from([None, "a.b", ["a", "text"]]),
)
def test_any_mappings_are_ranked_whole_and_read_alike_on_both_paths(mappings, score, field):
    readable = {"text": "x", "a": "x", "a.b": "x"}
    hits = [{"_score": score} | hit for hit in [readable, *mappings]]
    assert_read_alike_on_both_paths(hits, field)
    lengths = types.SimpleNamespace(score=lambda query, texts: map(len, texts))
    ranking = Reranker(lengths).rank("q", hits, field=field)
    assert sorted(order(ranking)) == list(range(len(hits)))
    json.dumps(ranking.to_dict(), allow_nan=False)
