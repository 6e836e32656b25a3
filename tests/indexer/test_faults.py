"""A real server, with a proxy in front that plays the faults which it cannot be made to show."""

import json
import threading

import pytest

from rerank import BackendError, InputError, Reranker, Searcher
from rerank.indexer import loading
from rerank.indexer.stamp import new_stamp
from tests.indexer.support import ids, numbered, stored
from tests.servers.node import free_port
from tests.servers.proxy import Reply


@pytest.fixture(autouse=True)
def _small_batches(monkeypatch):
    monkeypatch.setattr(loading, "_RECORDS_PER_BATCH", 4)


def disturb(proxy, path, fault, numbers=None):
    """Give `fault` the requests to `path`: all, or those with these numbers. Return their log."""
    seen = []

    def handle(request):
        if path not in request.path:
            return proxy.forward(request)
        seen.append(request)
        return fault(request) if numbers is None or len(seen) in numbers else proxy.forward(request)

    proxy.handle = handle
    return seen


def failing_first_item(proxy, status, kind):
    def fault(request):
        request.body = request.body.split(b"\n", 2)[2]
        items = json.loads(proxy.forward(request).body)["items"] if request.body else []
        failure = {"index": {"status": status, "error": {"type": kind, "reason": "played"}}}
        return Reply.of(200, {"errors": True, "items": [failure, *items]})

    return fault


def test_an_item_that_gets_429_is_sent_again_alone(proxied, es_proxy):
    busy = failing_first_item(es_proxy, 429, "es_rejected_execution_exception")
    requests = disturb(es_proxy, "_bulk", busy, [1])
    proxied.add(numbered(3))

    assert len(stored(proxied)) == 3
    assert [request.body.count(b"\n") for request in requests[1:]] == [2]

    disturb(es_proxy, "_bulk", busy)
    with pytest.raises(BackendError, match=r"keeps putting off .*es_rejected"):
        proxied.add(numbered(1))


def test_an_item_that_is_refused_is_named_and_stops_a_swap(proxied, es_proxy):
    proxied.add([{"id": "old", "text": "kettle"}])
    disturb(es_proxy, "_bulk", failing_first_item(es_proxy, 400, "mapper_parsing_exception"), [2])

    with pytest.raises(InputError, match=r"(?s)Nothing was replaced.*record 5: .*mapper_parsing"):
        proxied.add(numbered(6), replace=True)
    assert list(stored(proxied)) == ["old"]


def test_a_full_disk_stops_the_load_at_once(proxied, es_proxy, es_client, es_index):
    proxied.add(numbered(1))

    def fill_the_disk(request):
        block = {"index.blocks.read_only_allow_delete": True}
        es_client.indices.put_settings(index=es_index, settings=block)
        return es_proxy.forward(request)

    requests = disturb(es_proxy, "_bulk", fill_the_disk)
    with pytest.raises(BackendError, match="disk is full"):
        proxied.add(numbered(3))
    assert len(requests) == 1


@pytest.mark.parametrize("split", ["sentences", None])
def test_a_refused_update_leaves_the_old_sentences(proxied, es_proxy, split):
    def limit(request):
        return Reply(413, b"") if len(request.body) > 2000 else es_proxy.forward(request)

    proxied.add([{"id": "a", "text": "One kettle. Two kettles. Three kettles."}], split="sentences")
    disturb(es_proxy, "_bulk", limit)
    report = proxied.add([{"id": "a", "text": "x" * 3000}], split=split, allow_errors=True)
    assert report.failed == 1
    assert sorted(ids(proxied, "kettle")) == ["a#s1", "a#s2", "a#s3"]


def test_a_413_splits_the_batch(proxied, es_proxy):
    def limit(request):
        return Reply(413, b"") if len(request.body) > 400 else es_proxy.forward(request)

    disturb(es_proxy, "_bulk", limit)
    report = proxied.add([*numbered(7), {"id": "big", "text": "x" * 500}], allow_errors=True)

    assert report.stored == len(stored(proxied)) == 7
    assert "record 8: it is larger than the server" in report.errors[0]


def test_a_load_outlasts_a_restart(proxied, es_proxy):
    def restarting(request):
        if len(requests) == 2:  # the writes land, and the reply is lost
            es_proxy.forward(request)
        return None if len(requests) < 7 else Reply.error(503, "master_not_discovered", "")

    requests = disturb(es_proxy, "_bulk", restarting, range(2, 11))
    assert proxied.add(numbered(10)).stored == len(stored(proxied)) == 10


def test_a_server_that_stays_down_keeps_what_it_acknowledged(
    proxied, es_proxy, es_client, es_index
):
    disturb(es_proxy, "_bulk", lambda _: None, range(3, 1000))
    with pytest.raises(BackendError, match=r"Cannot reach .* At least 8 records were stored"):
        proxied.add(numbered(20))

    es_client.indices.refresh(index=es_index)
    assert len(stored(proxied)) == 8


def test_a_slow_server_is_tried_again_for_a_load_but_not_for_a_question(
    proxied, es_proxy, es_index, monkeypatch
):
    proxied.add(numbered(1))
    monkeypatch.setenv("RERANK_ES_TIMEOUT", "1.5")
    searcher = Searcher(es_index, es=es_proxy.url, reranker=Reranker("none"))
    over = threading.Event()

    def hang(request):
        over.wait()

    try:
        disturb(es_proxy, "_bulk", hang, [1])
        assert searcher.add(numbered(3)).stored == len(stored(proxied)) == 3
        requests = disturb(es_proxy, "_search", hang)
        with pytest.raises(BackendError, match=r"did not answer in time.*RERANK_ES_TIMEOUT"):
            searcher.ask("filler")
        assert len(requests) == 1
    finally:
        over.set()


def test_a_partial_reply_is_never_taken_for_a_whole_one(proxied, es_proxy):
    proxied.add(numbered(1))
    failure = {"reason": {"type": "node_disconnected_exception", "reason": "gone"}}
    partial = {"_shards": {"total": 2, "failed": 1, "failures": [failure]}, "hits": {"hits": []}}

    disturb(es_proxy, "_search", lambda _: Reply.of(200, partial), [1])
    assert ids(proxied, "filler") == ["0"]
    disturb(es_proxy, "_search", lambda _: Reply.of(200, partial))
    with pytest.raises(BackendError, match=r"1 of 2 shards failed.*node_disconnected"):
        proxied.ask("filler")
    disturb(es_proxy, "_search", lambda _: Reply.of(200, {"timed_out": True, "hits": {"hits": []}}))
    with pytest.raises(BackendError, match="timed out"):
        proxied.ask("filler")


@pytest.mark.parametrize("asked_before", [False, True])
@pytest.mark.parametrize("status", [400, 404, 500])
def test_a_question_whose_index_closes_under_it_is_asked_again(
    proxied, es_proxy, status, asked_before
):
    proxied.add(numbered(1))
    if asked_before:
        proxied.ask("filler")
    closed = Reply.error(status, "query_shard_exception", "this Analyzer is closed")
    disturb(es_proxy, "_search", lambda _: closed, [1])
    assert ids(proxied, "filler") == ["0"]
    disturb(es_proxy, "_search", lambda _: closed)
    with pytest.raises(BackendError, match="Analyzer is closed"):
        proxied.ask("filler")


def test_a_swap_whose_reply_is_lost_still_counts(proxied, es_proxy):
    proxied.add(["old"])

    def lose_reply(request):
        es_proxy.forward(request)

    disturb(es_proxy, "_aliases", lose_reply, [1])
    proxied.add(["new"], replace=True)
    assert list(stored(proxied).values()) == ["new"]


@pytest.mark.parametrize("replace", [True, False])
@pytest.mark.parametrize("moment", ["_bulk", "_refresh"])
def test_a_load_that_a_replacement_overtakes_says_so(
    proxied, es_proxy, es_url, es_client, es_index, replace, moment
):
    def overtake(request):
        Searcher(es_index, es=es_url).add([{"id": "winner", "text": "x"}], replace=True)
        return es_proxy.forward(request)

    disturb(es_proxy, moment, overtake, [1])
    with pytest.raises(BackendError, match="Another run replaced"):
        proxied.add(numbered(3), replace=replace)

    assert "winner" in stored(proxied)
    assert len(es_client.indices.get_alias(index=f"{es_index}*").body) == 1


def test_clearing_remains_spares_a_generation_that_has_just_gone_live(
    proxied, es_proxy, es_client, es_index
):
    from rerank.indexer.elastic.aliases import Generations

    rival = Generations(es_client, es_index)
    staged = rival.create(new_stamp(None), staged=True)["index"]

    def swap_first(request):
        rival.swap(staged)
        return es_proxy.forward(request)

    disturb(es_proxy, "_aliases", swap_first, [1])
    with pytest.raises(InputError, match="Nothing was replaced"):
        proxied.add(["good", 5], replace=True)
    assert rival.live() == staged


def test_a_server_that_is_down_is_never_swapped_for_the_embedded_index(home):
    searcher = Searcher("faq", es=f"http://127.0.0.1:{free_port()}")
    for call in (lambda: searcher.add(["kettle"]), lambda: searcher.ask("kettle")):
        with pytest.raises(
            BackendError, match=r"Cannot reach Elasticsearch at http://127\.0\.0\.1"
        ):
            call()
    assert not home.exists()
