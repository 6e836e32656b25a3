"""Keys, limits, the queue and the metrics."""

import gzip
import http.client
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from rerank.limits import MAX_DOCUMENTS
from rerank.proxy.wire import MAX_NESTING
from rerank.service.config import MAX_BODY_BYTES
from tests.service.harness import PATIENCE, Held, Stars, metrics, wait_until

PAIR = {"query": "q", "texts": ["a"]}


def test_the_key_travels_apart_from_elasticsearchs_credentials(serve, faq_home):
    service = serve(Stars(), api_key="s3cret", index="faq", home=faq_home)

    def status(path, headers):
        body = {"query": "q"} if path == "/ask" else PAIR
        return service.post(path, json=body, headers=headers).status_code

    bearer, own = {"Authorization": "Bearer s3cret"}, {"X-Rerank-Key": "s3cret"}
    assert status("/rerank", bearer) == status("/ask", own) == 200
    for path in ("/rerank", "/v1/rerank", "/v2/rerank", "/ask", "/a/_search", "/_search/scroll"):
        for headers in ({}, {"Authorization": "Bearer s3cre"}, {"X-Rerank-Key": b"\xff"}):
            assert status(path, headers) == 401
    assert status("/rerank%0A", {}) == 401  # a router's `$` also matches before a line break
    assert status("/ask", bearer) == status("/a/_search", bearer) == 401
    for path in ("/", "/health", "/docs"):
        assert service.get(path).status_code == 200
    assert [service.get("/metrics", headers=h).status_code for h in ({}, bearer)] == [401, 200]
    assert service.head("/health").status_code == 200


def test_without_a_key_only_loopback_names_are_answered(faq_service, serve):
    for host, status in (("localhost:1", 200), ("[::1]:80", 200), ("shop.example", 403)):
        assert faq_service.post("/rerank", json=PAIR, headers={"Host": host}).status_code == status
    opened = serve(Stars(), no_auth=True)
    assert opened.post("/rerank", json=PAIR, headers={"Host": "shop.example"}).status_code == 200


def unfinished_post(service, length):
    connection = http.client.HTTPConnection("127.0.0.1", service.base_url.port, timeout=PATIENCE)
    with closing(connection):
        connection.request("POST", "/rerank", b"{", {"Content-Length": str(length)})
        return connection.getresponse().status


def test_a_large_body_is_refused_however_it_comes(faq_service):
    assert unfinished_post(faq_service, MAX_BODY_BYTES + 1) == 413
    large = b" " * (MAX_BODY_BYTES + 1)
    assert faq_service.post("/ask", content=iter([large])).status_code == 413
    zipped = {"Content-Encoding": "gzip"}
    small = gzip.compress(large, 1)
    assert faq_service.post("/rerank", content=small, headers=zipped).status_code == 413
    assert faq_service.post("/ask", content=small[:99], headers=zipped).status_code == 400


def test_a_stalled_body_times_out(faq_service, monkeypatch):
    monkeypatch.setattr("rerank.service.bodies.BODY_SECONDS", 0.05)
    assert unfinished_post(faq_service, 10) == 408


def test_stalled_bodies_hold_no_place_but_only_the_bytes_that_they_have_sent(serve, monkeypatch):
    monkeypatch.setattr("rerank.service.bodies.MAX_BODY_BYTES", 1_000)
    service = serve(Stars(), queue=1)

    def status():
        return service.post("/rerank", json=PAIR).status_code

    with ExitStack() as stack:
        for _ in range(130):
            stalled = socket.create_connection(("127.0.0.1", service.base_url.port), PATIENCE)
            stack.enter_context(stalled).sendall(
                b"POST /rerank HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 999\r\n\r\n"
            )
            assert stalled.recv(99).startswith(b"HTTP/1.1 100")
        assert status() == 200
        stalled.sendall(b" " * 990)
        wait_until(lambda: status() == 429)
    wait_until(lambda: status() == 200)


@pytest.mark.parametrize(
    ("levels", "status"), [(MAX_NESTING, 200), (MAX_NESTING + 1, 422), (10**5, 422)]
)
def test_nesting(faq_service, levels, status):
    extra = "[" * (levels - 1) + "]" * (levels - 1)
    body = f'{{"query": "q", "texts": ["[[{{"], "extra": {extra}}}'
    assert faq_service.post("/rerank", content=body).status_code == status


@pytest.mark.parametrize(("count", "status"), [(MAX_DOCUMENTS, 200), (MAX_DOCUMENTS + 1, 422)])
def test_documents(faq_service, count, status):
    assert faq_service.post("/rerank", json=PAIR | {"texts": ["a"] * count}).status_code == status


def test_a_full_queue_gives_429_while_health_still_answers(serve):
    scorer = Held()
    service = serve(scorer, queue=2)
    with ThreadPoolExecutor() as pool:
        held = [pool.submit(service.post, "/rerank", json=PAIR) for _ in range(2)]
        assert all(scorer.entered.acquire(timeout=PATIENCE) for _ in held)
        refused, health = service.post("/rerank", json=PAIR), service.get("/health")
        scorer.release.set()
    assert (refused.status_code, refused.headers["retry-after"]) == (429, "1")
    assert health.json()["status"] == "ok"
    assert [future.result().status_code for future in held] == [200, 200]
    assert service.post("/rerank", json=PAIR).status_code == 200


def test_metrics_count_by_route_and_never_by_path(serve):
    service = serve(Stars())
    service.post("/rerank", json=PAIR)
    for index in ("one", "two"):
        service.get(f"/{index}/_search")
    values = metrics(service)
    assert values["rerank_requests_total", "/rerank", "200"] == 1
    assert values["rerank_requests_total", "search", "404"] == 2
    assert values["rerank_outcomes_total", "reranked"] == 1
    assert values["rerank_stage_seconds_count", "rerank"] == 1


def test_openapi_describes_the_routes_and_their_bodies(faq_service):
    paths = faq_service.get("/openapi.json").json()["paths"]
    posts = {"/{index}/_search", "/rerank", "/v1/rerank", "/v2/rerank", "/ask", "/read"}
    assert paths.keys() == posts | {"/describe", "/health", "/_rerank/ready", "/metrics", "/info"}
    body = paths["/rerank"]["post"]["requestBody"]["content"]["application/json"]["schema"]
    assert body["required"] == ["query", "texts"]
