"""One proxy in front of several indexes, each with its own settings and the same ids."""

import json

import pytest
from elasticsearch import Elasticsearch
from elasticsearch.helpers import bulk

from tests.service.harness import NDJSON, Stars, metrics, profile_file, running

SEARCH = {"query": {"match": {"name": "kettle"}}, "size": 18}


@pytest.fixture(scope="module")
def cluster(es_url, es_client, tmp_path_factory):
    """BM25's order is 0 to 5. Stars rise with it in `title`, and `body` has most on 2."""
    prefix = f"test-many-{id(SEARCH):x}"
    shop, faq, _ = names = [f"{prefix}-{name}" for name in ("shop", "faq-v2", "logs-1")]
    for name in names:
        texts = [("kettle" + " and" * n, "*" * n, "*" * 40 * (n == 2)) for n in range(6)]
        documents = [
            {
                "_id": n,
                "name": text,
                "title": f"{name} {title}",
                "body": f"{name} {body}",
                "price": n,
            }
            for n, (text, title, body) in enumerate(texts)
        ]
        bulk(es_client, documents, index=name, refresh=True)
    es_client.indices.put_alias(index=faq, name=f"{prefix}-help")
    es_client.indices.put_alias(index=shop, name=f"{prefix}-store")
    profile = profile_file(tmp_path_factory.mktemp("profiles"), price=500)
    tables = {
        shop: {"field": ("title",), "depth": 4, "profile": profile},
        f"{prefix}-help": {"field": ("body",), "first_stage_weight": 0.1},
        f"{prefix}-logs-*": {"depth": 0},
    }
    with running(scorer := Stars(), es=es_url, indexes=tables, index=f"{prefix}-help") as service:
        yield service, scorer, prefix, tables
    es_client.indices.delete(index=",".join(names))


def order(result):
    return "".join(hit["_id"] for hit in result["hits"]["hits"])


def test_each_index_is_ranked_as_if_it_were_alone(cluster, serve, es_url):
    service, _, prefix, tables = cluster
    shop, faq, _ = tables.values()
    wanted = {"logs-1": "012345", "logs-*": "012345"}
    for names, own in ((["shop", "store", "sho*"], shop), (["help", "faq-v2"], faq)):
        alone = serve(Stars(), es=es_url, **own).post(f"/{prefix}-{names[0]}/_search", json=SEARCH)
        wanted |= dict.fromkeys(names, order(alone.json()))
    assert (wanted["shop"], wanted["help"]) == ("321045", "201345")

    replies = {name: service.post(f"/{prefix}-{name}/_search", json=SEARCH) for name in wanted}
    assert {name: order(reply.json()) for name, reply in replies.items()} == wanted
    assert replies["logs-1"].headers["x-rerank"] == "skipped; reason=disabled"
    assert replies["store"].headers["x-rerank-profile"] == "shop"
    lines = "".join(f'{{"index": "{prefix}-{name}"}}\n{json.dumps(SEARCH)}\n' for name in wanted)
    many = service.post("/_msearch", content=lines, headers=NDJSON).json()["responses"]
    assert list(map(order, many)) == list(wanted.values())
    counted = metrics(service)
    assert counted["rerank_searches_total", f"{prefix}-help", "decatt", "reranked", "shipped"] == 2
    assert counted["rerank_searches_total", f"{prefix}-shop", "decatt", "reranked", "shop"] == 2


@pytest.mark.parametrize("source", [True, False])
def test_in_a_search_over_several_each_hit_is_read_by_its_own_fields(cluster, source):
    service, scorer, prefix, _ = cluster
    reply = service.post(f"/{prefix}-shop,{prefix}-help/_search", json=SEARCH | {"_source": source})
    wanted = [f"{prefix}-shop {'*' * n}" for n in range(6)]
    wanted += [f"{prefix}-faq-v2 {'*' * 40 * (n == 2)}" for n in range(6)]
    assert sorted(text.strip() for text in scorer.calls[-1][1]) == sorted(map(str.strip, wanted))
    assert reply.headers["x-rerank-profile"] == "shipped"
    assert not any("fields" in hit for hit in reply.json()["hits"]["hits"])
    everything = service.post(f"/{prefix}-*/_search", json=SEARCH)
    assert everything.headers["x-rerank"] == "skipped; reason=disabled"


def test_a_point_in_time_has_its_indexs_settings(cluster, knn_url, es_client):
    service, _, prefix, _ = cluster
    pit = {"id": es_client.open_point_in_time(index=f"{prefix}-shop", keep_alive="1m")["id"]}
    assert order(service.post("/_search", json=SEARCH | {"pit": pit}).json()) == "321045"
    es_client.close_point_in_time(**pit)


def test_the_official_client_reaches_an_indexs_settings_by_an_alias(
    cluster, serve, server_url, server_kind
):
    _, _, prefix, tables = cluster
    service = serve(Stars(), es=server_url, opensearch=server_kind == "opensearch", indexes=tables)
    if server_kind == "elasticsearch-8":
        pytest.skip("this client is of version 9")
    with Elasticsearch(str(service.base_url)) as client:
        assert order(client.search(index=f"{prefix}-store", **SEARCH)) == "321045"


def test_a_missing_index_gets_the_clusters_error_and_ask_has_its_indexs_fields(cluster):
    service, _, prefix, _ = cluster
    assert service.post(f"/{prefix}-absent/_search", json=SEARCH).status_code == 404
    assert service.post("/ask", json={"query": "faq"}).json()["results"][0]["id"] == "2"
