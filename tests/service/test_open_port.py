"""What a port that anyone can reach has to stand."""

import json
import os
import socket
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from types import SimpleNamespace

import pytest

from rerank.scorers.base import BaseScorer, OutOfTimeError, check_deadline
from rerank.scorers.loading import load_scorer
from rerank.service import config, scoring
from rerank.service.trace import Trace, current_trace
from tests.service.harness import KETTLE, PATIENCE, Held, Stars, ids, metrics, wait_until

PAIR = {"query": "q", "texts": ["a"]}


def connected(service):
    return socket.create_connection(("127.0.0.1", service.base_url.port), PATIENCE)


@pytest.mark.parametrize("start", [b"GET /health HTTP/1.1\r\nX: ", b"GET /?"])
def test_a_huge_header_gets_431(faq_service, start):
    with connected(faq_service) as connection:
        connection.sendall(start + b"a" * 60 * 2**20)
        assert connection.recv(99).startswith(b"HTTP/1.1 431")


def test_the_limit_is_for_each_request_and_not_for_its_body(faq_service):
    for _ in range(3):
        body, headers = PAIR | {"texts": ["a " * 10**5]}, {"x-long": "a" * 40_000}
        assert faq_service.post("/rerank", json=body, headers=headers).status_code == 200


def test_headers_that_never_end_time_out(faq_service, monkeypatch):
    monkeypatch.setattr(config, "HEADER_SECONDS", 0.2)
    with connected(faq_service) as silent, connected(faq_service) as second:
        second.sendall(b"HEAD /health HTTP/1.1\r\n\r\n")
        assert second.recv(999).startswith(b"HTTP/1.1 200")
        second.sendall(b"GET /health HTTP/1.1\r\nX: ")
        assert second.recv(999).startswith(b"HTTP/1.1 408")
        assert silent.recv(99) == b""


def test_idle_sockets_make_room_for_callers(serve, monkeypatch):
    monkeypatch.setattr(config, "MAX_CONNECTIONS", 5)
    monkeypatch.setattr(config, "HEADER_SECONDS", 2 * PATIENCE)
    service = serve(Stars())
    with ExitStack() as stack:
        idle = [stack.enter_context(connected(service)) for _ in range(5)]
        assert service.get("/health").status_code == 200
        for connection in idle:
            connection.setblocking(False)
        closed = 0
        for connection in idle:
            with suppress(BlockingIOError):
                closed += connection.recv(1) == b""
        assert closed == 1


class Endless(BaseScorer):
    def __init__(self):
        self.started, self.stopped = threading.Event(), threading.Event()

    def score_many(self, requests, deadline=None):
        self.started.set()
        with suppress(OutOfTimeError):
            wait_until(lambda: check_deadline(deadline + 2 * PATIENCE))
        self.stopped.set()
        raise OutOfTimeError


def test_scoring_stops_when_the_caller_hangs_up(serve):
    scorer, body = Endless(), json.dumps(PAIR).encode()
    service = serve(scorer)
    with connected(service) as connection:
        connection.sendall(
            b"POST /rerank HTTP/1.1\r\nContent-Length: %d\r\n\r\n" % len(body) + body
        )
        assert scorer.started.wait(PATIENCE)
    assert scorer.stopped.wait(PATIENCE)
    assert 'route="/rerank",status="499"' in service.get("/metrics").text


class HeldIfLarge(Held):
    def score(self, query, texts):
        return (Held if query == "large" else Stars).score(self, query, texts)


def test_large_calls_hold_up_neither_searches_nor_small_calls(serve, es_url, shop):
    scorer, large = HeldIfLarge(), {"query": "large", "texts": ["a " * 10**6]}
    service = serve(scorer, es=es_url, timeout=2)
    with ThreadPoolExecutor() as pool:
        held = [pool.submit(service.post, "/rerank", json=large) for _ in range(2)]
        assert all(scorer.entered.acquire(timeout=PATIENCE) for _ in held)
        search = service.post(f"/{shop}/_search", json={"query": KETTLE})
        small, third = (service.post("/rerank", json=body) for body in (PAIR, large))
        scorer.release.set()
    assert search.headers["x-rerank"] == "reranked"
    assert (small.status_code, third.status_code) == (200, 429)


def test_a_search_that_would_wait_too_long_is_forwarded_as_it_is(
    serve, es_proxy, seen, shop, monkeypatch
):
    monkeypatch.setattr("rerank.service.scoring._MOST_BACKLOG", 0)
    scorer = Held()
    service, path = serve(scorer, es=es_proxy.url), f"/{shop}/_search?q=name:kettle"
    scorer.release.set()
    assert service.get(path).headers["x-rerank"] == "reranked"  # which sets the pace
    scorer.release.clear()
    with ThreadPoolExecutor(10) as pool:
        held = []
        while not any(one.done() for one in held):
            held.append(pool.submit(service.get, path))
            wait([held[-1]], 0.2)
        scorer.release.set()
    outcomes = [future.result().headers["x-rerank"] for future in held]
    assert set(outcomes) == {"reranked", "skipped; reason=overloaded"}
    assert outcomes[:2] == ["reranked"] * 2
    assert (path, b"") in [(request.path, request.body) for request in seen]
    assert service.get(path).headers["x-rerank"] == "reranked"


def test_an_overloaded_worker_still_takes_out_what_the_cluster_cannot_read(
    proxy, shop, monkeypatch
):
    search = {"query": KETTLE, "sort": ["_score", "price"], "size": 2}
    cursor = proxy.post(f"/{shop}/_search", json=search).json()["hits"]["hits"][-1]["sort"]
    monkeypatch.setattr(scoring.ScoringPool, "is_full", lambda _: True)
    for query, more in (("", {}), ("?rerank%5Fdepth=5", {}), ("", {"search_after": cursor})):
        reply = proxy.post(f"/{shop}/_search{query}", json=search | more)
        assert ids(reply.json()) == [0, 1]
        assert reply.headers["x-rerank"] == "skipped; reason=overloaded"
    assert metrics(proxy)["rerank_fallbacks_total", "overloaded", "model"] == 3


@pytest.mark.parametrize(("offered", "at_cluster"), [(80, 0.02), (80, 1), (19, 3)])
def test_admission_control_keeps_the_threads_busy_and_the_wait_short(
    monkeypatch, offered, at_cluster
):
    """On a clock of its own. A search takes a thread for 0.1 s, so two do 20 a second."""
    clock = SimpleNamespace(now=0.0, perf_counter=lambda: clock.now)
    monkeypatch.setattr(scoring, "time", clock)
    monkeypatch.setattr(scoring, "_WEIGHT_OF_NEWEST", 1)
    pool, free, ends, waits = scoring.ScoringPool(0.5), [0, 0], [], []
    token = current_trace.set(Trace(seconds={"rerank": 0.1}))
    with pool.admission():  # which sets the pace
        pass
    for arrival in (number / offered for number in range(10 * offered)):
        while ends and ends[0][0] <= arrival:
            clock.now, admitted = ends.pop(0)
            admitted.close()
        clock.now = arrival
        with suppress(scoring.OverloadedError):
            (admitted := ExitStack()).enter_context(pool.admission())
            start = max(free.pop(0), arrival + at_cluster)
            free.append(start + 0.1)
            ends.append((start + 0.1, admitted))
            waits.append(start - arrival - at_cluster)
    for _, admitted in ends:
        admitted.close()
    current_trace.reset(token)
    assert len(waits) >= 10 * min(offered, 20)
    assert max(waits) < 0.5


def test_waiting_searches_get_a_thread_in_the_order_they_came():
    pool, gate, started = scoring.ScoringPool(PATIENCE), threading.Semaphore(0), []

    def search(number):
        current_trace.set(Trace())
        deadline = time.perf_counter() + PATIENCE
        pool.run(lambda: (started.append(number), gate.acquire()), deadline, is_brief=True)

    with ThreadPoolExecutor(6) as callers:
        for number in range(6):
            callers.submit(search, number)
            wait_until(lambda count=number + 1: len(started) + len(pool._waiting) == count)
        for done in range(6):
            gate.release()
            wait_until(lambda count=done + 3: len(started) == min(6, count))
    assert (started, pool._free) == (list(range(6)), scoring.THREADS)


def test_only_work_that_is_sure_to_end_soon_stays_on_its_callers_thread():
    """There, no timeout can cut it off."""
    kernel, paragraph = load_scorer("decatt"), "The kettle boils. " * 50
    assert kernel.is_brief([paragraph] * 100)
    assert not kernel.is_brief([paragraph] * 1000)
    assert not kernel.is_brief(["水" * 20_000])
    assert not load_scorer(Stars()).is_brief([paragraph])


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux gives each thread a priority")
def test_scoring_gives_way_to_the_threads_that_answer(serve):
    priorities, usual = [], os.nice(0)

    class Watched:
        def score(self, query, texts):
            priorities.append(os.nice(0))
            return [0.0]

    service = serve(Watched())
    assert [service.post("/rerank", json=PAIR).status_code for _ in range(3)] == [200] * 3
    assert priorities == [min(19, usual + 5)] * 3
    assert os.nice(0) == usual
