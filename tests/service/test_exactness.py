"""A reply through the proxy differs from the cluster's own in nothing but order and scores."""

import gzip
import json

import pytest

from rerank.proxy.planning import LeaveAloneError, plan_search
from rerank.service.config import MAX_SEARCHES
from rerank.settings import Settings
from tests.service.differential import differences
from tests.service.harness import KETTLE, NDJSON, RERANKED, Stars, ids


def test_generated_searches_differ_only_in_order(server_url, server_kind):
    found, outcomes = differences(server_url, server_kind, 60)
    assert found == []
    assert outcomes["reranked"] > 60


@pytest.mark.parametrize("named", [{}, {"rerank_field": "parts.says"}])
def test_a_child_that_the_query_excludes_is_not_read(serve, es_url, es_client, es_index, named):
    mappings = {"properties": {"parts": {"type": "nested"}}}
    es_client.indices.create(index=es_index, mappings=mappings)
    for number, parts in enumerate([{"kettle": True, "kettle *****": False}, {"a kettle *": True}]):
        document = {"parts": [{"says": says, "live": live} for says, live in parts.items()]}
        es_client.index(index=es_index, id=str(number), document=document, refresh=True)
    live = {"must": {"match": {"parts.says": "kettle"}}, "filter": {"term": {"parts.live": True}}}
    search, scorer = {"query": {"nested": {"path": "parts", "query": {"bool": live}}}}, Stars()
    reply = serve(scorer, es=es_url).post(
        f"/{es_index}/_search", params={"rerank_weight": 0} | named, json=search
    )
    assert ids(reply.json()) == [1, 0]
    assert scorer.calls == [("kettle", ["kettle", "a kettle *"])]


def test_words_with_no_field_inside_nested_read_the_child_and_not_its_parent():
    query = {"nested": {"path": "parts", "query": {"query_string": {"query": "kettle"}}}}
    assert plan_search({}, {"query": query}, Settings()).fields.names == ["parts.*"]


def test_a_knn_query_keeps_the_k_that_its_size_gave_it():
    knn = {"field": "v", "query_vector": [1]}
    query = {"bool": {"should": [KETTLE, {"knn": knn}, {"knn": knn | {"num_candidates": 4}}]}}
    body = plan_search({}, {"query": query, "size": 7}, Settings()).wider_search().body
    assert [one["knn"]["k"] for one in body["query"]["bool"]["should"][1:]] == [7, 4]
    assert "k" not in knn


def test_a_hybrid_query_is_widened_only_within_its_pagination_depth():
    def size(start=0, **options):
        body = {"query": {"hybrid": {"queries": [KETTLE], **options}}, "from": start}
        return plan_search({}, body, Settings()).wider_search().body["size"]

    assert (size(), size(pagination_depth=50), size(10, pagination_depth=50)) == (10, 100, 100)
    with pytest.raises(LeaveAloneError):
        size(10)


@pytest.mark.parametrize("kind", ["rrf", "linear"])
@pytest.mark.parametrize(("start", "size", "sent"), [(40, 20, 50), (0, 10, 50), (0, 60, 60)])
def test_a_fusing_retriever_is_asked_for_no_more_than_its_window(kind, start, size, sent):
    fusing = {"retrievers": [{"standard": {"query": KETTLE}}], "rank_window_size": 50}
    body = {"retriever": {kind: fusing}, "from": start, "size": size}
    assert plan_search({}, body, Settings()).wider_search().body["size"] == sent


def test_a_dot_after_a_backslash_is_part_of_a_key(client, shop):
    query, marked = {"match": {"name.english": "kettle"}}, {"fields": {"name.english": {}}}
    path = r"hits.hits.highlight.name\.english"
    reply = client.search(index=shop, query=query, highlight=marked, size=1, filter_path=path)
    assert list(reply["hits"]["hits"][0]["highlight"]) == ["name.english"]


def test_gzip_may_come_in_several_members(proxy, shop):
    body = json.dumps({"query": KETTLE}).encode()
    reply = proxy.post(
        f"/{shop}/_search",
        content=gzip.compress(body[:9]) + gzip.compress(body[9:]),
        headers={"content-type": "application/json", "content-encoding": "gzip"},
    )
    assert ids(reply.json()) == RERANKED[:10]


def test_our_parameters_leave_an_msearch_that_is_too_long_to_rerank(proxy, shop):
    lines = f'{{"rerank_depth": 5}}\n{json.dumps({"query": KETTLE, "size": 1})}\n'
    reply = proxy.post(f"/{shop}/_msearch", content=lines * (MAX_SEARCHES + 1), headers=NDJSON)
    assert list(map(ids, reply.json()["responses"])) == [[0]] * (MAX_SEARCHES + 1)
