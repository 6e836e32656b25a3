"""`--shadow`, `--share`, a challenger, and the metrics that say what re-ranking changes."""

import pytest
from click.testing import CliRunner

from rerank import ConfigError
from rerank.cli import main
from tests.service.harness import (
    KETTLE,
    PATIENCE,
    RERANKED,
    Held,
    Stars,
    ids,
    metrics,
    profile_file,
    wait_until,
)


def test_a_shadow_answers_in_the_clusters_order_before_the_model_has(serve, es_url, shop):
    scorer = Held()
    service = serve(scorer, es=es_url, shadow=True)
    reply = service.post(f"/{shop}/_search", json={"query": KETTLE})
    assert ids(reply.json()) == list(range(10))
    assert reply.headers["x-rerank"] == "skipped; reason=shadow"
    assert reply.headers["x-rerank-arm"] == "shadow"

    assert scorer.entered.acquire(timeout=PATIENCE)
    scorer.release.set()
    wait_until(lambda: ("rerank_shadow_outcomes_total", "reranked") in metrics(service))
    values = metrics(service)
    assert values["rerank_first_hits_total", "shadow", "true"] == 1
    assert values["rerank_best_relevance_sum", "shadow"] == pytest.approx(0.87, abs=0.01)


def test_a_shadow_logs_both_orders_and_a_command_lists_the_changes(serve, es_url, shop, tmp_path):
    log = tmp_path / "requests.jsonl"
    service = serve(Stars(), es=es_url, shadow=True, request_log=str(log))
    for text, depth in (("kettle", 2), ("kettle \x1b\x9b\u202e", 12), ("Kettle", 1), ("kettle", 2)):
        query = {"match": {"name": text}}
        service.post(f"/{shop}/_search?rerank_depth={depth}&rerank_weight=0", json={"query": query})
    service.post(f"/{shop}/_search", json={"query": KETTLE, "sort": ["price"]})
    wait_until(lambda: log.read_text().count("\n") == 5)
    assert log.read_text().isascii() and log.stat().st_mode & 0o077 == 0

    head, most, least = CliRunner().invoke(main, ["changes", str(log)]).stdout.split("\n\n")
    assert head == "2 of 3 queries would get another first page."
    assert most.startswith(f"kettle \ufffd\ufffd\ufffd  (in {shop}, searches: 1")
    assert [row.split() for row in most.splitlines()[2:4]] == [["1", "0", "11"], ["2", "1", "10"]]
    assert "searches: 2, change: 10%" in least
    log.write_text('{"query": "a", "ids": []}')
    assert "--shadow" in CliRunner().invoke(main, ["changes", str(log)]).stderr


def test_a_share_is_stable_and_grows_without_losing_callers(serve, es_url, shop):
    def chosen(service, header="x-rerank-caller"):
        arms = set()
        for caller in map(str, range(100)):
            reply = service.post(
                f"/{shop}/_search", json={"query": KETTLE}, headers={header: caller}
            )
            is_ours = reply.headers["x-rerank-arm"] == "rerank"
            assert ids(reply.json()) == (RERANKED[:10] if is_ours else list(range(10)))
            arms |= {caller} if is_ours else set()
        return arms

    tenth = serve(Stars(), es=es_url, depth=12, share=0.1)
    half = serve(Stars(), es=es_url, depth=12, share=0.5, share_header="X-User")
    few, many = chosen(tenth), chosen(half, "x-user")
    assert (3 < len(few) < 20, 35 < len(many) < 65, few < many) == (True, True, True)
    assert metrics(tenth)["rerank_arms_total", "control"] == 100 - len(few)
    assert metrics(tenth)["rerank_first_hits_total", "rerank", "true"] == len(few)
    nameless = half.post(f"/{shop}/_search", json={"query": KETTLE})
    assert nameless.headers["x-rerank"] == "skipped; reason=control"


def test_a_challenger_gets_a_stable_share_of_those_who_are_reranked(serve, es_url, shop, tmp_path):
    options = {"challenger_profile": profile_file(tmp_path, "cheap", price=-500), "depth": 12}
    service = serve(Stars(), es=es_url, share=0.6, challenger_share=0.5, **options)

    def served(caller):
        target = f"/{shop}/_search?q=name:kettle&size=1&_source=false"
        reply = service.get(target, headers={"x-rerank-caller": str(caller)})
        return reply.headers["x-rerank-arm"], reply.headers["x-rerank-profile"], *ids(reply.json())

    arms = list(map(served, range(60)))
    assert arms[:10] == list(map(served, range(10)))
    expected = {("control", "none", 0), ("rerank", "shipped", 11), ("challenger", "cheap", 0)}
    assert set(arms) == expected
    assert all(10 < arms.count(arm) < 32 for arm in expected)
    assert metrics(service)["rerank_searches_total", shop, "decatt", "reranked", "cheap"] > 10


def test_a_challenger_can_be_another_model_with_the_shipped_profile(serve, es_url, shop, tmp_path):
    options = {"challenger_model": "abcnn3", "challenger_profile": "none", "challenger_share": 1}
    service = serve(scorer := Stars(), es=es_url, profile=profile_file(tmp_path), **options)
    reply = service.get(f"/{shop}/_search?q=name:kettle")
    assert (reply.headers["x-rerank"], reply.headers["x-rerank-model"]) == ("reranked", "abcnn3")
    assert scorer.calls == []
    challenger = service.get("/_rerank/ready").json()["challenger"]
    assert challenger == {"model": "abcnn3", "profile": "shipped"}


def test_only_first_pages_are_measured(serve, es_url, shop):
    service = serve(Stars(), es=es_url)
    service.post(f"/{shop}/_search?rerank_depth=1", json={"query": KETTLE})
    reply = service.post(f"/{shop}/_search", json={"query": KETTLE, "from": 10})
    counts = {
        key[2]: n for key, n in metrics(service).items() if key[0] == "rerank_first_hits_total"
    }
    assert counts == {"false": 1}
    assert "x-rerank-arm" not in reply.headers


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"share": 10}, "from 0 to 1"),
        ({"shadow": True}, "--es"),
        ({"challenger_model": "abcnn3"}, "--es"),
        ({"cors": ("a.b/",)}, "origin"),
    ],
)
def test_wrong_options_are_named(serve, options, cause):
    with pytest.raises(ConfigError, match=cause):
        serve(**options)
