"""`--shadow`, `--share`, and the metrics that say what re-ranking changes."""

import pytest
from prometheus_client.parser import text_string_to_metric_families

from rerank import ConfigError
from tests.service.harness import KETTLE, PATIENCE, RERANKED, Held, Stars, ids, wait_until


def metrics(service):
    families = text_string_to_metric_families(service.get("/metrics").text)
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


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
    [({"share": 10}, "fraction"), ({"shadow": True}, "--es"), ({"cors": ("a.b/",)}, "origin")],
)
def test_wrong_options_are_named(serve, options, cause):
    with pytest.raises(ConfigError, match=cause):
        serve(**options)
