"""What an operator can see: names, metrics, logs, readiness, spans and alerts."""

import json
import logging
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from rerank import ConfigError
from rerank.evaluation.labels.request_log import shown_rows
from rerank.service.logs import OncePerMinute
from tests.servers.node import free_port
from tests.servers.proxy import Reply
from tests.service.harness import (
    KETTLE,
    NDJSON,
    PATIENCE,
    RERANKED,
    Broken,
    Held,
    Stars,
    metrics,
    profile_file,
    wait_until,
)

ALERTS = Path(__file__).parents[2] / "configs/alerts.yml"


def test_replies_and_metrics_name_the_model_the_profile_and_the_index(
    serve, es_url, shop, tmp_path
):
    service = serve(Stars(), es=es_url, profile=profile_file(tmp_path, "商店"))
    headers = service.get(f"/{shop}/_search?q=name:kettle").headers
    assert headers["x-rerank-model"] == "decatt"
    assert headers["x-rerank-profile"] == "%E5%95%86%E5%BA%97"
    assert "x-rerank-id" not in headers
    assert metrics(service)["rerank_searches_total", shop, "decatt", "reranked", "商店"] == 1
    assert metrics(service)["rerank_workers", "decatt", "商店", "current"] == 1
    pairs = service.post("/rerank", json={"query": "q", "texts": ["a"]})
    assert pairs.headers["x-rerank-profile"] == "shipped"


def test_callers_cannot_make_labels_without_end(serve, es_url, shop, monkeypatch):
    monkeypatch.setattr("rerank.service.metrics._MOST_INDEXES", 2)
    service = serve(Stars(), es=es_url)
    for index in ("absent", shop, "absent-1*", "absent-2*", shop):
        service.get(f"/{index}/_search?size=0")
    counts = {key[1]: n for key, n in metrics(service).items() if key[0] == "rerank_searches_total"}
    assert counts == {"_other": 2, shop: 2, "absent-1*": 1}


@pytest.mark.parametrize(
    ("options", "query", "stage", "reason"),
    [
        ({"refine": Broken()}, "", "refining model", "scoring-failed"),
        ({"scorer": Broken()}, "", "model", "scoring-failed"),
        ({}, "&rerank_field=absent", "model", "no-text"),
        ({}, "&rerank_depth=201", "wider search", "cluster-error"),
        ({"vector_field": "absent"}, "", "vectors", "unusable"),
    ],
)
def test_a_fallback_is_counted_once_and_logged(
    serve, es_url, shop, caplog, options, query, stage, reason
):
    service = serve(**{"scorer": Stars()} | options, es=es_url)
    assert service.get(f"/{shop}/_search?q=name:kettle{query}").status_code == 200
    counts = {key[1:]: n for key, n in metrics(service).items() if "fallbacks_total" in key[0]}
    assert counts == {(reason, stage): 1}
    assert f"the {stage} was left out, for the reason {reason}" in caplog.text


def test_a_fault_that_repeats_takes_one_line_a_minute():
    limit = OncePerMinute()

    def shown(seconds, stage="model", level=logging.WARNING):
        given = {"msg": "No %s.", "args": (stage,), "levelno": level, "created": 1e9 + seconds}
        record = logging.makeLogRecord(given)
        return limit.filter(record) and record.getMessage()

    assert [shown(0), shown(1), shown(59)] == ["No model.", False, False]
    assert shown(2, "encoder") == "No encoder."
    assert shown(3, level=logging.INFO) == "No model."
    assert shown(61) == "No model. (2 more since the last such line.)"


def test_a_dead_cluster_is_counted_logged_and_not_ready_but_healthy(serve, caplog):
    service = serve(Stars(), es=f"http://127.0.0.1:{free_port()}")
    assert service.get("/shop/_search?q=kettle").status_code == 502
    assert metrics(service)["rerank_cluster_errors_total", "unreachable"] == 1
    assert "Cannot reach Elasticsearch" in caplog.text
    ready = service.get("/_rerank/ready")
    assert (ready.status_code, ready.json()["reason"]) == (503, "cluster-unreachable")
    assert service.get("/health").status_code == 200


def test_ready_needs_no_key_and_follows_the_cluster(serve, es_proxy, monkeypatch):
    statuses = [401]
    es_proxy.handle = lambda _: Reply(statuses.pop(), b"")
    service = serve(Stars(), es=es_proxy.url, api_key="key")
    monkeypatch.setattr("rerank.service.routes.operations._PROBE_KEPT_SECONDS", PATIENCE)
    for _ in range(2):  # on one answer of the cluster's
        expected = {"ready": True, "model": "decatt"}
        assert service.get("/_rerank/ready").json() == expected
    monkeypatch.setattr("rerank.service.routes.operations._PROBE_KEPT_SECONDS", 0)
    statuses += [200, 503]
    assert [service.head("/_rerank/ready").status_code for _ in range(2)] == [503, 200]


def test_a_worker_whose_model_hangs_is_not_ready(serve, faq_home, monkeypatch):
    monkeypatch.setattr("rerank.service.routes.operations._STUCK_SECONDS", 0)
    service = serve(scorer := Held(), index="faq", home=faq_home)
    assert service.get("/_rerank/ready").status_code == 200
    with ThreadPoolExecutor() as pool:
        held = [pool.submit(service.post, "/ask", json={"query": "kettle"}) for _ in range(2)]
        assert all(scorer.entered.acquire(timeout=PATIENCE) for _ in held)
        reply = service.get("/_rerank/ready")
        scorer.release.set()
    assert (reply.status_code, reply.json()["reason"]) == (503, "model-stuck")
    assert service.get("/_rerank/ready").status_code == 200


def lines_of(path):
    return [json.loads(line) for line in path.read_text("utf-8").split("\n")[:-1]]


@pytest.mark.parametrize(
    ("options", "arm", "order"),
    [({}, "rerank", RERANKED), ({"share": 0}, "control", range(30))],
)
def test_the_request_log_has_the_ids_shown_in_either_arm(
    serve, es_url, shop, tmp_path, options, arm, order
):
    log = tmp_path / "requests.jsonl"
    service = serve(Stars(), es=es_url, depth=12, request_log=str(log), **options)
    search = {"query": {"match": {"name": "kettle\n水壶"}}, "from": 2, "size": 3}
    reply = service.post(f"/{shop}/_search?filter_path=hits.hits._source.price", json=search)
    assert reply.json() == {"hits": {"hits": [{"_source": {"price": n}} for n in order[2:5]]}}
    [line] = lines_of(log)
    assert abs(datetime.fromisoformat(line.pop("time")) - datetime.now(UTC)).seconds < PATIENCE
    assert line == {
        "search_id": reply.headers["x-rerank-id"],
        "request_id": reply.headers["x-rerank-id"],
        "opaque_id": None,
        "arm": arm,
        "search": 0,
        "index": shop,
        "query": "kettle\n水壶",
        "model": "decatt" if arm == "rerank" else "none",
        "profile": "shipped" if arm == "rerank" else "none",
        "outcome": "reranked" if arm == "rerank" else "control",
        "from": 2,
        "ids": [str(number) for number in order[2:5]],
    }


def test_the_request_log_has_each_search_with_a_question_and_follows_a_rotation(
    serve, es_url, shop, tmp_path
):
    log = tmp_path / "requests.jsonl"
    service = serve(Stars(), es=es_url, depth=12, request_log=str(log))
    search = {"query": KETTLE, "size": 2, "sort": ["_score", "price"]}
    cursor = service.post(f"/{shop}/_search", json=search).json()["hits"]["hits"][-1]["sort"]
    log.rename(tmp_path / "earlier")
    searches = [{}, search | {"search_after": cursor}, search | {"from": 20}]
    lines = "".join(f'{{"index": "{shop}"}}\n{json.dumps(one)}\n' for one in searches)
    service.post("/_msearch", content=lines, headers=NDJSON | {"x-opaque-id": "theirs"})
    keys = ("opaque_id", "index", "search", "outcome", "from", "ids")
    assert [[line[key] for key in keys] for line in lines_of(log)] == [
        ["theirs", shop, 1, "reranked", 2, ["9", "8"]],
        ["theirs", shop, 2, "past-depth", 20, ["20", "21"]],
    ]
    assert [line["search_id"].removeprefix(line["request_id"]) for line in lines_of(log)] == [
        "-1",
        "-2",
    ]


def test_clicks_join_the_request_log(serve, es_url, shop, tmp_path):
    log, clicks = tmp_path / "requests.jsonl", tmp_path / "clicks.csv"
    service = serve(Stars(), es=es_url, depth=12, request_log=str(log))
    service.headers["X-Opaque-Id"] = "one for the whole application"
    service.get(f"/{shop}/_search?q=name:and&size=30")
    reply = service.get(f"/{shop}/_search?q=name:kettle&from=2&size=2")
    clicks.write_text(f"request_id,doc_id\n{reply.headers['x-rerank-id']},8\n")
    rows = [row.data for row in shown_rows(log, clicks, shop, [])]
    shown = [(row["query"], row["doc_id"], row["position"], row["clicked"]) for row in rows]
    assert [row for row in shown if row[0] == "kettle" or row[3]] == [
        ("kettle", "9", 3, 0),
        ("kettle", "8", 4, 1),
    ]


def test_a_request_log_that_cannot_be_written_costs_no_search(serve, es_url, shop, tmp_path):
    log = tmp_path / "logs/requests.jsonl"
    with pytest.raises(ConfigError, match="Cannot write the request log"):
        serve(Stars(), es=es_url, request_log=str(log))
    log.parent.mkdir()
    service = serve(Stars(), es=es_url, request_log=str(log))
    shutil.rmtree(log.parent)
    assert service.get(f"/{shop}/_search?q=name:kettle").headers["x-rerank"] == "reranked"
    assert metrics(service)["rerank_fallbacks_total", "write-failed", "request log"] == 1
    log.parent.mkdir()
    service.get(f"/{shop}/_search?q=name:kettle")
    assert len(lines_of(log)) == 1


def test_the_stages_are_spans_in_the_callers_trace(serve, es_proxy, seen, shop, monkeypatch):
    provider, spans = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(spans))
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", provider)  # which can be set only once
    monkeypatch.setattr("rerank.service.trace._tracer", provider.get_tracer("rerank"))
    service = serve(Stars(), es=es_proxy.url, refine=Broken())
    parent = {"traceparent": f"00-{7:032x}-{9:016x}-01"}
    service.post(f"/{shop}/_search", json={"query": KETTLE}, headers=parent)
    wait_until(lambda: "rerank search" in [span.name for span in spans.get_finished_spans()])
    found = {span.name: span for span in spans.get_finished_spans()}
    assert found.keys() >= {"search", "rerank", "queue", "model", "refining model"}
    assert {span.context.trace_id for span in found.values()} == {7}
    assert found["model"].parent.span_id == found["rerank"].context.span_id
    assert (found["model"].status.is_ok, found["refining model"].status.is_ok) == (True, False)
    assert found["rerank search"].attributes["rerank.outcomes"] == ("reranked",)
    searches = [
        f"{one.context.span_id:016x}" for one in spans.get_finished_spans() if one.name == "search"
    ]
    assert seen[0].headers["traceparent"].split("-")[2] in searches


def test_the_alerts_name_metrics_that_there_are(faq_service):
    named = set(re.findall(r"\b(rerank_\w+?)(?:_bucket)?\b", ALERTS.read_text()))
    assert named
    assert named <= set(re.findall(r"# TYPE (\w+)", faq_service.get("/metrics").text))


@pytest.mark.skipif(not shutil.which("promtool"), reason="needs promtool, from Prometheus")
def test_each_alert_fires_on_its_fault_alone():
    subprocess.run(["promtool", "check", "rules", ALERTS], check=True)
    cases = Path(__file__).with_name("alerts_test.yml")
    subprocess.run(["promtool", "test", "rules", cases], check=True)
