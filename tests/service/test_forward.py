"""What goes on to the cluster beside searches, and what does not."""

import gzip
import http.client
import json
import threading
from contextlib import closing

import pytest
from elasticsearch import ApiError, AuthorizationException, Elasticsearch
from elasticsearch.helpers import bulk

from tests.servers.node import free_port
from tests.servers.proxy import Reply
from tests.service.harness import KETTLE, PATIENCE, RERANKED, Stars, ids


def status_of(service, request):
    """Not httpx, which would tidy the path."""
    connection = http.client.HTTPConnection("127.0.0.1", service.base_url.port, timeout=PATIENCE)
    with closing(connection):
        connection.request(*request.split())
        return connection.getresponse().status


def test_nothing_but_reads_is_forwarded_by_default(serve, es_proxy, seen):
    service = serve(Stars(), es=es_proxy.url)
    for request in (
        "DELETE /shop", "PUT /shop/_search", "POST /shop/_delete_by_query", "POST /_bulk",
        "POST /_scripts/_search", "POST /shop/_doc/_search", "POST /shop%2F_doc/_search",
        "POST /%5Fscripts/_search", "POST /%3Cshop%3E/_doc/%3Ca%3E/_search", "POST /shop/_mapping",
        "POST /shop/_doc/_count", "POST /_aliases", "GET /shop/_refresh", "PUT /docs",
        "POST /_scripts/_count", "DELETE /shop/_doc/_pit", "POST //_search", "GET /_nodes",
    ):  # fmt: skip
        assert status_of(service, request) == 403, request
    for request in ("POST /%2E%2E/_search", "GET /shop/_doc/..", "GET /a/_doc/b%2F..%2F_flush"):
        assert status_of(service, request) == 400, request
    client = Elasticsearch(str(service.base_url))
    with pytest.raises(AuthorizationException, match="--forward all"):
        client.index(index="shop", document={})
    assert not seen


@pytest.mark.parametrize(
    "target",
    [
        "/shop/_doc/a%2Fb%20c?routing=x%26y",
        "/%3Clogs-%7Bnow%2Fd%7Byyyy.MM.dd%7CEurope%2FOslo%7D%7D%3E/_search",
        "/a,b*/_count",
    ],
)
def test_a_read_keeps_its_path(serve, es_proxy, seen, target):
    serve(Stars(), es=es_proxy.url).get(target)
    assert [request.path for request in seen] == [target]


def test_a_client_gets_the_cluster_where_a_browser_gets_our_pages(proxy, client, es_client, shop):
    assert client.info().body == es_client.info().body
    assert client.ping()
    assert not any(client.indices.exists(index=name) for name in ("docs", "metrics", "ask", "info"))
    assert proxy.get("/").text.startswith("<!")
    assert "version" in proxy.get("/", headers={"accept": "application/json"}).json()
    assert ids(proxy.post(f"/{shop}/_search/", json={"query": KETTLE}).json()) == RERANKED[:10]


def test_without_a_cluster_a_client_is_not_told_that_an_index_is_missing(faq_service):
    with pytest.raises(ApiError) as caught:
        Elasticsearch(str(faq_service.base_url)).indices.exists(index="faq")
    assert caught.value.status_code == 400


def test_the_javascript_clients_accept_header_is_no_content_type(proxy, shop):
    accept = "application/vnd.elasticsearch+json; compatible-with=8,text/plain"
    reply = proxy.get(f"/{shop}/_search?q=name:kettle", headers={"accept": accept})
    assert (reply.status_code, reply.headers["x-rerank"]) == (200, "reranked")


def test_with_forward_all_writes_go_through(serve, server_url, es_url, es_index):
    service = serve(Stars(), es=es_url, forward="all")
    with Elasticsearch(str(service.base_url), http_compress=True) as client:
        client.indices.create(index=es_index)
        bulk(client, [{"_index": es_index, "n": n} for n in range(3)], refresh=True)
        assert client.count(index=es_index)["count"] == 3
    line = json.dumps({"index": {"_index": es_index}}) + "\n{}" + " " * 2**20 + "\n"
    reply = serve(Stars(), es=f"http://127.0.0.1:{free_port()},{server_url}", forward="all").post(
        "/_bulk",
        content=(line.encode() for _ in range(10)),  # chunked, and over the limit for reads
        headers={"content-type": "application/x-ndjson"},
    )
    assert [item["index"]["status"] for item in reply.json()["items"]] == [201] * 10


@pytest.mark.parametrize("fault", ["dropped", "silent"])
def test_no_write_is_sent_twice(serve, es_proxy, seen, fault):
    done = threading.Event()

    def fail(request):
        if request.method == "GET":
            return Reply.of(200, {})
        seen.append(request.method)
        done.wait(PATIENCE if fault == "silent" else 0)

    es_proxy.handle = fail
    service = serve(Stars(), es=es_proxy.url, forward="all", es_timeout=0.5)
    client = Elasticsearch(str(service.base_url))  # which repeats a request after a 502 or 504
    for write in (
        lambda: client.index(index="a", document={}),
        lambda: client.index(index="a", id="1", document={}),
        lambda: client.delete(index="a", id="1"),
    ):
        client.info()  # so that the write finds a kept connection
        with pytest.raises(ApiError, match="may or may not have been carried out"):
            write()
    done.set()
    assert seen == ["POST", "PUT", "DELETE"]


def test_a_compressed_reply_passes_as_it_is(serve, server_url, shop):
    with serve(Stars(), es=server_url).stream("GET", f"/{shop}/_doc/29") as reply:
        raw = b"".join(reply.iter_raw())
    plain = gzip.decompress(raw) if "content-encoding" in reply.headers else raw
    assert json.loads(plain)["_id"] == "29"


@pytest.mark.parametrize("path", ["/shop/_mget", "/shop/_search?scroll=1m"])
def test_a_long_reply_starts_before_the_cluster_has_finished_it(serve, es_proxy, path):
    half, started = b" " * 2**21, threading.Event()

    def answer(connection, _):
        connection.recv(9999)
        connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % 2**22 + half)
        if started.wait(PATIENCE / 8):
            connection.sendall(half)

    es_proxy.finish_request = answer
    with serve(Stars(), es=es_proxy.url).stream("GET", path) as reply:
        started.set()
        assert (reply.status_code, reply.read()) == (200, half * 2)


def test_cors_is_off_until_an_origin_is_named(serve, proxy, es_url, shop):
    origin, allowed = {"origin": "https://shop.example"}, "access-control-allow-origin"
    asking = {"access-control-request-method": "POST", "access-control-request-headers": "x-a"}
    path = f"/{shop}/_search?q=name:kettle"
    assert allowed not in proxy.get(path, headers=origin).headers

    service = serve(Stars(), es=es_url, api_key="key", cors=("https://shop.example",))
    assert service.options(path, headers=origin | asking).headers[allowed] == origin["origin"]
    assert allowed not in service.options(path, headers={"origin": "https://b"} | asking).headers
    reply = service.get(path, headers=origin | {"x-rerank-key": "key"})
    assert "X-Rerank" in reply.headers["access-control-expose-headers"]
    assert service.get(path, headers=origin).status_code == 401
