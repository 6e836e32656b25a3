"""`rerank_explain`, `rerank_min_relevance`, a profile's fields, and search templates."""

import json
import math

import pytest
from elasticsearch import Elasticsearch

from rerank import Searcher
from tests.service.differential import has_templates
from tests.service.harness import KETTLE, NDJSON, RERANKED, Broken, Stars, ids, profile_file

SOURCE = '{"query": {"match": {"name": "{{q}}"}}, "size": 3}'
TEMPLATE = {"source": SOURCE, "params": {"q": "kettle"}}


def test_explain_gives_each_hit_its_relevance_and_parts(proxy, shop):
    search = {"query": KETTLE, "size": 13}
    plain, explained = (
        proxy.post(f"/{shop}/_search?rerank_explain={on}", json=search).json()["hits"]["hits"]
        for on in ("false", "true")
    )
    first, *_, beyond = [hit.pop("_rerank") for hit in explained]
    assert explained == plain
    assert first["relevance"] == pytest.approx(1 / (1 + math.exp(-0.1)))  # eleven stars
    assert first["parts"].keys() == {"model", "first_stage"}
    assert beyond == {"relevance": None, "parts": {}}


def test_a_cut_off_holds_on_every_page_and_leaves_the_totals(proxy, shop):
    def page(start, least=0.46):  # nine stars give 0.475, and eight 0.450
        search = {"query": KETTLE, "from": start, "size": 2}
        return proxy.post(f"/{shop}/_search?rerank_min_relevance={least}", json=search).json()

    assert [ids(page(start)) for start in (0, 2, 4, 20)] == [[11, 10], [9], [], []]
    assert page(0, 1)["hits"] == {"total": page(0)["hits"]["total"], "max_score": None, "hits": []}
    assert page(0)["hits"]["total"]["value"] == 30


def test_without_a_relevance_nothing_is_cut_off_and_the_body_says_so(serve, es_url, shop):
    target = f"/{shop}/_search?q=name:kettle&rerank_min_relevance=0.9&rerank_explain"
    reply = serve(Broken(), es=es_url).get(target)
    assert ids(reply.json()) == list(range(10))
    assert reply.json()["_rerank"] == {"min_relevance_applied": False, "reason": "scoring-failed"}
    with Elasticsearch(str(reply.url.join("/"))) as client, pytest.warns(match="was not applied"):
        cut = client.options(headers={"X-Rerank-Min-Relevance": "0.5"})
        many = cut.msearch(index=shop, searches=[{}, {"query": KETTLE, "sort": ["price"]}])
        assert many["responses"][0]["_rerank"]["reason"] == "sort"
        assert list(cut.search(index=shop, query=KETTLE, filter_path="took")) == ["took", "_rerank"]


@pytest.mark.parametrize(
    "parameter",
    [
        "rerank_explain=yes",
        "rerank_first_stage=knn",
        "rerank_language=German",
        "rerank_min_relevance=nan",
    ],
)
def test_a_bad_value_is_named(proxy, shop, parameter):
    reply = proxy.get(f"/{shop}/_search?q=kettle&{parameter}")
    assert reply.status_code == 422
    assert parameter.partition("=")[0].removeprefix("rerank_") in reply.json()["error"]["reason"]


@pytest.mark.parametrize("source", [True, False, ["name"]])
@pytest.mark.parametrize("is_ours", [False, True])
def test_a_profiles_field_counts_and_stays_hidden(
    serve, es_url, es_client, shop, es_index, tmp_path, source, is_ours
):
    if is_ours:
        records = [{"id": n, "text": "kettle" + " and" * n, "price": n} for n in range(3)]
        Searcher(es_index, es=es_url).add(records)
    index, query = (es_index, {"match": {"text": "kettle"}}) if is_ours else (shop, KETTLE)

    class Indifferent:
        def score(self, query, texts):
            return [0.0] * len(texts)

    service = serve(Indifferent(), es=es_url, depth=3, profile=profile_file(tmp_path, price=50))
    search = {"query": query, "size": 3, "_source": source}
    ours = service.post(f"/{index}/_search", json=search).json()["hits"]["hits"]
    theirs = es_client.search(index=index, body=search)["hits"]["hits"]
    assert [hit | {"_score": 0} for hit in ours] == [hit | {"_score": 0} for hit in theirs[::-1]]


@pytest.fixture
def templates(server_url):
    if not has_templates(server_url):
        pytest.skip("Elasticsearch's test distribution has no Mustache")


def test_a_template_is_reranked_inline_or_stored(client, es_client, shop, templates):
    es_client.put_script(id=shop, script={"lang": "mustache", "source": SOURCE})
    try:
        stored = client.search_template(index=shop, id=shop, params={"q": "kettle"})
    finally:
        es_client.delete_script(id=shop)
    assert ids(stored) == ids(client.search_template(index=shop, **TEMPLATE)) == RERANKED[:3]


def test_each_template_of_many_has_its_outcome(proxy, shop, templates):
    asked = [({"rerank_depth": 5}, TEMPLATE), ({}, {"id": "absent"}), ({}, {"source": "{}"})]
    lines = "".join(f"{json.dumps(line)}\n" for pair in asked for line in pair)
    reply = proxy.post(f"/{shop}/_msearch/template", content=lines, headers=NDJSON)
    first, second, third = reply.json()["responses"]
    assert (ids(first), "absent" in second["error"]["reason"], len(ids(third))) == (
        [4, 3, 2],
        1,
        10,
    )
    assert reply.headers["x-rerank"] == (
        "reranked, skipped; reason=template, skipped; reason=no-query-text"
    )


def test_our_cursor_in_a_template_loses_no_hit_and_runs_no_text(
    serve, proxy, es_url, shop, templates
):
    search = {"query": {"match": {"name": "kettle {{#a}}"}}, "sort": ["_score", "price"], "size": 3}

    def page(service, **more):
        body = {"source": "{{#toJson}}s{{/toJson}}", "params": {"s": search | more}}
        return service.post(f"/{shop}/_search/template", json=body).json()

    cursor = page(proxy)["hits"]["hits"][-1]["sort"]
    assert ids(page(proxy, search_after=cursor)) == RERANKED[3:6]
    assert ids(page(serve(Stars(), es=es_url, share=0), search_after=cursor)) == [0, 1, 2]


@pytest.mark.parametrize(("query", "body"), [("", {"id": "absent"}), ("?size=1", TEMPLATE)])
def test_what_is_not_rendered_here_gets_the_clusters_own_reply(proxy, es_url, shop, query, body):
    path = f"/{shop}/_search/template{query}"
    ours, theirs = (proxy.post(url + path, json=body) for url in ("", es_url))
    assert ours.json() | {"took": 0} == theirs.json() | {"took": 0}
    assert ours.headers["x-rerank"] == "skipped; reason=template"
