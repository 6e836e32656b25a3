"""`_msearch`, sorts that lead with the score, retrievers and kNN."""

import json

import pytest
from elasticsearch import BadRequestError, Elasticsearch

from rerank.service.config import MAX_SEARCHES
from tests.service.harness import KETTLE, NDJSON, RERANKED, Broken, Stars, ids, timeless

SORT = ["_score", {"price": "asc"}]


def test_each_search_of_an_msearch_has_its_outcome(client, es_client, shop):
    boosted = {"function_score": {"query": {"match": {"blurb": "kettle"}}, "weight": 2}}
    searches = [
        {}, {"query": KETTLE, "size": 3},
        {}, {"query": KETTLE, "sort": [{"price": "desc"}], "size": 2},
        {"index": f"{shop}-absent"}, {"query": KETTLE},
        {"preference": "a"}, {"query": boosted, "from": 10, "size": 4, "_source": False},
    ]  # fmt: skip
    reply = client.msearch(index=shop, searches=searches)
    ours, theirs = reply["responses"], es_client.msearch(index=shop, searches=searches)["responses"]
    assert reply.meta.headers["x-rerank"] == (
        "reranked, skipped; reason=sort, skipped; reason=cluster-error, reranked"
    )
    assert (ids(ours[0]), ids(ours[3])) == (RERANKED[:3], RERANKED[10:14])
    assert list(map(timeless, ours[1:3])) == list(map(timeless, theirs[1:3]))
    assert [one["status"] for one in ours] == [200, 200, 404, 200]


def test_an_msearch_takes_our_parameters_for_all_or_for_one(serve, es_proxy, seen, shop):
    service, search = serve(Stars(), es=es_proxy.url), json.dumps({"query": KETTLE, "size": 1})
    body = f'{{}}\n{search}\n{{"rerank_depth": 0}}\n{search}\r\n\n{search}\n'
    target = f"/{shop}/_msearch?rerank_depth=5&filter_path=responses.hits.hits._id"
    reply = service.post(target, content=body, headers=NDJSON).json()
    assert reply == {"responses": [{"hits": {"hits": [{"_id": one}]}} for one in "404"]}
    assert len(seen) == 2


def test_a_malformed_or_huge_msearch_is_the_clusters_to_answer(proxy, client, shop):
    with pytest.raises(BadRequestError, match="nonsense"):
        client.msearch(index=shop, searches=[{}, {"query": KETTLE}, {}, {"nonsense": 1}])
    for body in ("", "{}", "{}\n{\n", "[]\n[]\n"):
        assert proxy.post(f"/{shop}/_msearch", content=body, headers=NDJSON).status_code >= 400
    reply = client.msearch(index=shop, searches=[{}, {"query": KETTLE}] * (MAX_SEARCHES + 1))
    assert reply.meta.headers["x-rerank"] == "skipped; reason=too-many-searches"
    assert ids(reply["responses"][MAX_SEARCHES]) == list(range(10))


def all_pages(client, **search):
    found, after = [], None
    while hits := client.search(query=KETTLE, search_after=after, **search)["hits"]["hits"]:
        found, after = found + hits, hits[-1]["sort"]
    return found


@pytest.mark.parametrize("size", [1, 5, 12])
@pytest.mark.parametrize("sort", [SORT, ["_score:desc", "price:asc"]], ids=["body", "URL"])
def test_search_after_walks_the_reranked_order_and_then_the_rest(client, shop, sort, size):
    hits = all_pages(client, index=shop, sort=sort, size=size)
    assert [int(hit["_id"]) for hit in hits] == RERANKED
    assert [hit["sort"] for hit in hits] == [[hit["_score"], int(hit["_id"])] for hit in hits]


def test_so_it_does_within_a_point_in_time(client, shop, knn_url):
    pit = client.open_point_in_time(index=shop, keep_alive="1m")["id"]
    hits = all_pages(client, pit={"id": pit}, sort=["_score"], size=5)
    assert [int(hit["_id"]) for hit in hits] == RERANKED
    assert client.close_point_in_time(id=pit)["succeeded"]


@pytest.mark.parametrize("options", [{"scorer": Broken()}, {"scorer": Stars(), "share": 0}])
def test_no_hit_is_lost_when_a_later_page_is_not_reranked(serve, client, es_url, shop, options):
    search = {"query": KETTLE, "sort": SORT, "size": 5}
    cursor = client.search(index=shop, **search)["hits"]["hits"][-1]["sort"]
    other = serve(es=es_url, **options).post(
        f"/{shop}/_search", json=search | {"search_after": cursor}
    )
    assert ids(other.json()) == list(range(5))


def test_a_cursor_of_another_sort_is_left_alone(client, shop):
    reply = client.search(index=shop, query=KETTLE, sort=[{"price": "asc"}], search_after=[27])
    assert ids(reply) == [28, 29]


def test_a_standard_retriever_is_reranked(client, shop, knn_url):
    retriever = {"standard": {"query": KETTLE, "filter": {"term": {"colour": "red"}}}}
    assert ids(client.search(index=shop, retriever=retriever, size=3)) == [22, 20, 18]


def test_knn_with_a_text_query_keeps_its_hits(serve, knn_url, es_index):
    direct = Elasticsearch(knn_url)
    vector = {"type": "dense_vector", "dims": 2, "similarity": "l2_norm"}
    direct.indices.create(index=es_index, mappings={"properties": {"v": vector}})
    for n in range(9):
        document = {"name": f"{'kettle' if n < 2 else 'pot'} {'*' * n}", "v": [1, n]}
        direct.index(index=es_index, id=str(n), document=document, refresh=n == 8)
    search = {"query": KETTLE, "knn": {"field": "v", "query_vector": [1, 0]}, "size": 4}
    reply = serve(Stars(), es=knn_url).post(f"/{es_index}/_search?rerank_weight=0", json=search)
    assert ids(reply.json()) == [3, 2, 1, 0]
    assert reply.json()["hits"]["total"] == direct.search(index=es_index, **search)["hits"]["total"]
