"""The shipped model behind the proxy, on searches where the cluster knows what it cannot see."""

import json
from urllib.parse import unquote

import pytest
from elasticsearch.helpers import bulk

from tests.service.harness import NDJSON, metrics, running

GOODS = {
    "Kindle Paperwhite, waterproof, 8 GB": "Amazon",
    "Kindle Oasis with adjustable warm light": "Amazon",
    "Short kinky curly wig of human hair": "Locks",
    "Kindly stripes wig cap": "Locks",
    "Leather belt, brown with a black buckle": "Hide",
    "Light brown belt with a round silver buckle": "Hide",
    "Brown pixie cut wig with bangs, short brown": "Locks",
    "Circular saw, cordless": "Makita",
    "Makita carrying bag for a Makita saw, drill or other Makita tools": "Makita",
    "Der Wasserkocher wird mit Essig entkalkt und danach zweimal ausgespült": "Kessel",
    "Die Garantie für den Wasserkocher gilt zwei Jahre ab dem Kauf": "Kessel",
}
SAW = {"multi_match": {"query": "saw", "fields": ["title^2", "body"]}}
BRANDED = {"query": {"bool": {"must": [SAW, {"match": {"brand": "makita"}}]}}}


@pytest.fixture(scope="module")
def search(es_url, es_client):
    name = f"test-goods-{id(GOODS):x}"
    goods = [{"title": title, "brand": brand} for title, brand in GOODS.items()]
    bulk(es_client, goods, index=name, refresh=True)
    with running(es=es_url) as service:
        service.index = name
        yield service
    es_client.indices.delete(index=name)


def titles(reply):
    return [hit["_source"]["title"] for hit in reply.json()["hits"]["hits"]]


@pytest.mark.parametrize(
    ("query", "wanted"),
    [
        ({"match": {"title": {"query": "kinlde", "fuzziness": 2}}}, "Kindle"),
        ({"match_bool_prefix": {"title": "brown bel"}}, "belt"),
    ],
)
def test_a_typo_or_a_prefix_keeps_its_hits_first(search, query, wanted):
    first, second, *others = titles(search.post(f"/{search.index}/_search", json={"query": query}))
    assert wanted in first and wanted in second and others


def test_a_second_text_is_never_taken_for_the_question(search):
    path = f"/{search.index}/_search"
    reply = search.post(path, json=BRANDED)
    assert reply.headers["x-rerank"] == "skipped; reason=needs-rerank_query"
    assert "x-rerank-query" not in reply.headers
    for named in ("rerank_field=title", "rerank_query=saw"):
        reply = search.post(f"{path}?{named}", json=BRANDED)
        assert (reply.headers["x-rerank"], reply.headers["x-rerank-query"]) == ("reranked", "saw")
        assert titles(reply)[0].startswith("Circular")


def test_an_order_that_is_kept_for_its_language_is_said_to_be_skipped(search):
    def outcome(language):
        target = f"/{search.index}/_search?q=title:Wasserkocher+title:entkalken&{language}"
        return search.get(target).headers["x-rerank"]

    assert outcome("rerank_language=de-AT") == "reranked"
    assert outcome("rerank_language=eu") == "skipped; reason=unreadable-query"
    assert metrics(search)["rerank_outcomes_total", "unreadable-query"] == 1


def test_the_header_shows_each_question_as_text(search):
    texts = ["belt, 50%\r\nSet-Cookie: a", None, "wig 假发" * 500]
    bodies = [{"query": {"match": {"title": text}}} if text else {} for text in texts]
    lines = "".join(f"{{}}\n{json.dumps(body)}\n" for body in bodies)
    reply = search.post(f"/{search.index}/_msearch", content=lines, headers=NDJSON)
    first, second, third = map(unquote, reply.headers["x-rerank-query"].split(","))
    assert (first, second, third[:12]) == (texts[0], "", "wig 假发wig 假发")
    assert len(reply.headers["x-rerank-query"]) < 1_000
