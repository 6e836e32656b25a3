import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rerank.proxy.query_text import find_question, first_stage_of, whole_query

TITLE = {"match": {"title": "reset my password"}}
BODY = {"match_phrase": {"body": {"query": "reset my password", "slop": 2}}}
BRAND = {"match": {"brand": "acme"}}
LONGER = {"match": {"tags": "a text that is longer than the question"}}
POPULAR = {"field_value_factor": {"field": "sales"}, "boost_mode": "replace"}


def found(query, *named):
    question = find_question(query, named)
    return "ambiguous" if question.is_ambiguous else (question.text, question.fields)


@pytest.mark.parametrize(
    ("query", "fields"),
    [
        (TITLE, ["title"]),
        ({"bool": {"must": [TITLE], "should": [BRAND, BODY]}}, ["title", "body"]),
        ({"bool": {"should": [TITLE, {"match": {"title": "Password"}}]}}, ["title"]),
        ({"bool": {"must": [TITLE, {"match": {"a": {"query": "b", "boost": 0}}}]}}, ["title"]),
        (
            {"bool": {"must": [TITLE, {"nested": {"query": LONGER, "score_mode": "none"}}]}},
            ["title"],
        ),
        ({"bool": {"must": [TITLE, {"function_score": {"query": LONGER} | POPULAR}]}}, ["title"]),
        ({"query_string": {"query": "reset my password brand:a-very-long-name-of-a-brand"}}, []),
        ({"bool": {"must": TITLE, "filter": [LONGER], "must_not": LONGER}}, ["title"]),
        ({"boosting": {"positive": TITLE, "negative": LONGER}}, ["title"]),
        ({"function_score": {"query": {"dis_max": {"queries": [BODY]}}}}, ["body"]),
        ({"combined_fields": {"query": "reset my password", "fields": ["a^2", "b"]}}, ["a", "b"]),
        ({"multi_match": {"query": "reset my password", "fields": ["*"]}}, []),
        ({"simple_query_string": {"query": '+reset | "my password"~2 -email'}}, []),
        ({"query_string": {"query": "reset^2 AND (my OR password*) NOT email"}}, []),
        ({"query_string": {"query": "faq:(reset my password) n:[1 TO 5] -a:b"}}, ["faq"]),
    ],
)
def test_the_question_and_its_fields_are_found(query, fields):
    assert found(query) == ("reset my password", fields)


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
    assert find_question(query).text == ""


@pytest.mark.parametrize("role", ["must", "should"])
def test_named_fields_decide_among_texts_that_are_as_likely(role):
    query = {"bool": {role: [LONGER, {"match": {"title.english": "saw"}}, BRAND]}}
    assert found(query) == found(query, "title", "brand") == found(query, "body") == "ambiguous"
    assert found(query, "title") == found(query, "ti*", "body") == ("saw", ["title.english"])
    assert find_question(query, given="Saw")[:2] == ("Saw", ["title.english"])


LAMP = {"match": {"name": "lamp"}}
SHIPPING = {"match": {"tags": "free shipping"}}
SLIGHT = {"match": {"tags": {"query": "free shipping", "boost": 0.01}}}
EMBED = {"text_embedding": {"model_id": "a longer model's name", "model_text": "lamp"}}
KNN = {"field": "v", "query_vector_builder": EMBED, "filter": SHIPPING}
STANDARD = {"standard": {"query": LAMP}}


@pytest.mark.parametrize(
    ("body", "fields", "first_stage"),
    [
        ({"query": {"bool": {"must": LAMP, "should": SLIGHT}}}, ["name"], "bm25"),
        ({"query": {"bool": {"must": LAMP, "should": SHIPPING}}}, ["name"], "bm25"),
        ({"query": {"bool": {"should": [LAMP, SLIGHT]}}}, ["name"], "bm25"),
        ({"query": {"bool": {"filter": SHIPPING, "should": LAMP}}}, ["name"], "bm25"),
        ({"retriever": STANDARD}, ["name"], "bm25"),
        ({"knn": KNN}, [], "vector"),
        ({"retriever": {"knn": KNN}}, [], "vector"),
        ({"knn": [{"field": "v", "query_vector": [1]}], "query": LAMP}, ["name"], "hybrid"),
        ({"retriever": {"rrf": {"retrievers": [STANDARD, {"knn": KNN}]}}}, ["name"], "hybrid"),
        ({"retriever": {"linear": {"retrievers": [{"retriever": {"knn": KNN}}]}}}, [], "vector"),
        ({"query": {"semantic": {"field": "body", "query": "lamp"}}}, ["body"], "vector"),
        ({"query": {"sparse_vector": {"field": "v", "query": "lamp"}}}, [], "vector"),
        ({"query": {"neural": {"v": {"query_text": "lamp", "model_id": "12345"}}}}, [], "vector"),
    ],
)
def test_the_question_comes_from_what_decides_the_match(body, fields, first_stage):
    assert found(whole_query(body)) == ("lamp", fields)
    assert first_stage_of(body) == first_stage


NAMES = "bool must should boost match multi_match query_string query fields knn semantic field"
KEYS = st.sampled_from(f"{NAMES} retriever retrievers rrf standard".split())
LEAVES = st.none() | st.integers() | st.text('a:()"[- ^', max_size=12)


@settings(max_examples=100, deadline=None, database=None)
@given(st.recursive(LEAVES, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner)))
def test_a_malformed_query_is_left_for_the_server_to_refuse(query):
    assert isinstance(find_question(whole_query({"query": query, "retriever": query})).text, str)
