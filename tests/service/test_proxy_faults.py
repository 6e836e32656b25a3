"""What the proxy sends upstream, and what it does when the model or the cluster fails."""

import contextlib
import json
import threading
import time

import pytest

from tests.servers.node import free_port
from tests.servers.proxy import Reply
from tests.service.harness import PATIENCE, Broken, Held, Stars

SEARCH = {"query": {"match": {"name": {"query": "kettle"}}}, "from": 2, "size": 3}


@pytest.mark.parametrize(("scorer", "reason"), [(Broken, "scoring-failed"), (Held, "timeout")])
def test_a_failed_or_late_model_gives_bm25(serve, es_url, es_client, shop, scorer, reason):
    timeout = 0.05 if scorer is Held else 25
    service = serve(scorer(), es=es_url, index=shop, field=("name",), timeout=timeout)
    for _ in range(3):  # by the third, a held model has taken both scoring threads
        reply = service.post(f"/{shop}/_search", json=SEARCH)
        assert reply.json()["hits"] == es_client.search(index=shop, body=SEARCH)["hits"]
        assert reply.headers["x-rerank"] == f"skipped; reason={reason}"
    asked = service.post("/ask", json={"query": "kettle", "top_n": 2})
    assert [result["id"] for result in asked.json()["results"]] == ["0", "1"]
    assert "left out" in asked.json()["notices"][0]
    assert asked.headers["x-rerank"] == f"skipped; reason={reason}"


@pytest.mark.parametrize("refiner", [Broken, Held])
def test_a_failed_or_late_refiner_keeps_the_models_order(serve, es_url, shop, refiner):
    refine, timeout = refiner(), 2 if refiner is Held else 25
    try:
        service = serve(Stars(), es=es_url, depth=12, refine=refine, timeout=timeout)
        reply = service.post(f"/{shop}/_search", json=SEARCH)
    finally:
        if refiner is Held:
            refine.release.set()
    assert [hit["_id"] for hit in reply.json()["hits"]["hits"]] == ["9", "8", "7"]
    assert reply.headers["x-rerank"] == "reranked"
    assert "cross-encoder was left out" in reply.headers["x-rerank-notice"]


def test_no_refiner_runs_after_a_failed_model(serve, es_url, shop):
    refiner = Stars()
    reply = serve(Broken(), es=es_url, refine=refiner).post(f"/{shop}/_search", json=SEARCH)
    assert (reply.headers["x-rerank"], refiner.calls) == ("skipped; reason=scoring-failed", [])


def test_only_the_callers_credentials_go_upstream(serve, es_proxy, seen, shop):
    es_proxy.handle = lambda request: seen.append(request) or Reply.error(401, "security", "no")
    service = serve(
        Stars(),
        es=es_proxy.url,
        es_api_key="configured",
        api_key="ours",
        index=shop,
        field=("name",),
    )
    caller = {"authorization": "ApiKey theirs", "es-security-runas-user": "guest"}
    for sent in (caller, {}):
        seen.clear()
        headers = sent | {"x-rerank-key": "ours", "cookie": "ours"}
        assert service.post(f"/{shop}/_search", json=SEARCH, headers=headers).status_code == 401
        asked = service.post("/ask", json={"query": "kettle"}, headers=headers)
        assert asked.status_code == 401
        assert "Authorization" in asked.json()["message"]
        assert len(seen) == 2
        for request in seen:
            assert {
                name: request.headers[name] for name in caller if name in request.headers
            } == sent
            assert not {"ours", "ApiKey configured"} & set(request.headers.values())


def test_a_search_left_alone_goes_byte_for_byte(serve, es_proxy, seen, shop):
    body = b'{ "sort": [{"price": {"order": "asc"}}],\n "min_score": 0.10 }'
    serve(Stars(), es=es_proxy.url).post(
        f"/{shop}/_search?preference=a%20b&rerank_query=x&pretty",
        content=body,
        headers={"content-type": "application/json"},
    )
    assert [(r.path, r.body) for r in seen] == [(f"/{shop}/_search?preference=a%20b&pretty", body)]


@pytest.mark.parametrize(("status", "searches"), [(400, 2), (404, 1), (429, 1), (500, 2)])
def test_a_refused_search_is_repeated_only_if_widening_may_be_the_cause(
    serve, es_proxy, seen, status, searches
):
    es_proxy.handle = lambda request: seen.append(request) or Reply.error(status, "kind", "why")
    reply = serve(Stars(), es=es_proxy.url).post("/shop/_search", json=SEARCH)
    assert (reply.status_code, reply.json()["error"]["reason"]) == (status, "why")
    assert [json.loads(request.body)["size"] for request in seen] == [100, 3][:searches]


def test_only_the_first_search_of_an_alias_field_is_sent_twice(serve, es_proxy, seen, shop):
    service = serve(Stars(), es=es_proxy.url)
    for field, searches in (("name", 1), ("blurb", 2), ("blurb", 1)):
        seen.clear()
        reply = service.get(f"/{shop}/_search?q=kettle&df={field}&size=1")
        assert reply.json()["hits"]["hits"][0]["_id"] == "29"
        assert len(seen) == searches


@pytest.mark.parametrize(
    "hits",
    [
        None,
        {"hits": None},
        {"hits": [None]},
        {"hits": [{"_id": "a", "_score": 1.0, "_source": None}]},
        {"hits": [{"_id": "a", "_score": "1.0", "_source": {"name": "kettle"}}]},
        {"hits": [{"_index": 7, "_score": 1.0, "fields": []}]},
        {"hits": [{"_score": float("nan"), "_source": {"name": "kettle"}}]},
    ],
)
def test_a_reply_of_another_shape_is_passed_through(serve, es_proxy, hits):
    es_proxy.handle = lambda _: Reply.of(200, {"hits": hits})
    reply = serve(Stars(), es=es_proxy.url).post("/shop/_search", json=SEARCH)
    assert (reply.status_code, reply.text) == (200, json.dumps({"hits": hits}))
    assert reply.headers["x-rerank"] == "skipped; reason=cluster-error"


@pytest.mark.parametrize("path", ["/shop/_search", "/shop/_count", "/ask"])
def test_a_reply_that_drips_gives_504(serve, es_proxy, path):
    def drip(connection, _):
        with contextlib.suppress(OSError):
            connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 200\r\n\r\n")
            for _ in range(200):
                time.sleep(0.02)
                connection.sendall(b" ")

    es_proxy.finish_request = drip
    service = serve(Stars(), es=es_proxy.url, es_timeout=0.3, timeout=0.1)
    assert service.post(path, json={"query": "kettle"}).status_code == 504


@pytest.mark.parametrize(
    ("sent", "statuses"),
    [
        (b"HTTP/1.1 200 OK\r\nWarning: 299 a\x01b\r\nContent-Length: 2\r\n\r\n{}", (200, 502)),
        (b"HTTP/1.1 200 OK\r\nContent-Length: 20\r\n\r\n{}", (502,)),
        (b"not HTTP\r\n\r\n", (502,)),
    ],
)
def test_broken_http_still_gets_an_answer(serve, es_proxy, sent, statuses):
    es_proxy.finish_request = lambda connection, _: connection.recv(9999) and connection.send(sent)
    assert serve(Stars(), es=es_proxy.url).get("/shop/_search?q=kettle").status_code in statuses


def test_a_dead_node_is_passed_over_and_a_dead_cluster_named(serve, es_url, shop):
    dead = f"http://user:hunter2@127.0.0.1:{free_port()}"
    service = serve(Stars(), es=f"{dead},{es_url}")
    for _ in range(3):
        assert service.post(f"/{shop}/_search", json=SEARCH).headers["x-rerank"] == "reranked"
    reply = serve(Stars(), es=dead).post(f"/{shop}/_search", json=SEARCH)
    assert reply.status_code == 502
    assert "Cannot reach Elasticsearch" in reply.json()["error"]["reason"]
    assert "hunter2" not in reply.text


def test_a_silent_cluster_gives_504(serve, es_proxy):
    done = threading.Event()
    es_proxy.handle = lambda request: done.wait(PATIENCE) and Reply(200, b"")
    reply = serve(Stars(), es=es_proxy.url, es_timeout=0.1).post("/shop/_search", json=SEARCH)
    done.set()
    assert reply.status_code == 504
    assert "RERANK_ES_TIMEOUT" in reply.json()["error"]["reason"]


def test_a_partial_reply_says_so_and_grouped_nested_fields_are_read(serve, es_proxy):
    """Elasticsearch groups nested fields under their path. OpenSearch cannot give this shape."""
    hits = [
        {"_id": says, "_score": 1.0, "fields": {"reviews": [{"says": [says], "by": ["Ann"]}]}}
        for says in ("poor", "fine ***")
    ]
    es_proxy.handle = lambda _: Reply.of(200, {"timed_out": True, "hits": {"hits": hits}})
    search = {"query": {"match": {"reviews.says": "kettle"}}, "fields": ["reviews.by"]}
    scorer = Stars()
    reply = json.loads(serve(scorer, es=es_proxy.url).post("/shop/_search", json=search).content)
    assert scorer.calls == [("kettle", ["poor", "fine ***"])]
    assert reply["timed_out"] is True
    assert reply["hits"]["hits"][0]["_id"] == "fine ***"
    assert reply["hits"]["hits"][0]["fields"] == {"reviews": [{"by": ["Ann"]}]}


def test_without_a_cluster_the_proxy_says_how_to_get_one(faq_service):
    assert "--es" in faq_service.get("/faq/_search?q=kettle").json()["error"]["reason"]
