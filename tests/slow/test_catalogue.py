"""Exact codes and business rules, on generated catalogues of 3,000 products."""

from collections.abc import Callable
from random import Random
from typing import Any

import pytest
from elasticsearch.helpers import bulk

from rerank import Searcher
from tests.service.harness import running

pytestmark = pytest.mark.slow
_PRODUCTS, _QUESTIONS = 3_000, 200
_STYLES: dict[str, Callable[[Random], str]] = {
    "KX-1382-A": lambda r: (
        f"{r.choice(['KX', 'XK', 'TB'])}-{r.randint(1000, 1499)}-{r.choice('ABCD')}"
    ),
    "4412402": lambda r: str(r.randint(4_410_000, 4_415_000)),
    "3.14.2": lambda r: f"{r.randint(1, 15)}.{r.randint(1, 20)}.{r.randint(0, 15)}",
}
_THINGS = ("kettle", "filter", "hex bolt", "desk lamp", "drill bit", "hose", "gasket", "charger")
_KINDS = ("steel", "brass", "compact", "heavy duty", "cordless", "replacement", "outdoor", "white")
_ABOUT = (
    "Sold in a pack of {}.", "Ships in {} days.", "The warranty lasts {} years.",
    "Many customers order {} at a time.", "It fits most models, and weighs {} grams.",
)  # fmt: skip
_WORDY = ("how many in a pack of {}", "when does {} ship", "is there a warranty on the {}?")


def products(style: str, random: Random) -> list[dict[str, Any]]:
    codes: dict[str, None] = {}
    while len(codes) < _PRODUCTS:
        codes[_STYLES[style](random)] = None
    return [
        {
            "id": code,
            "title": f"{random.choice(_KINDS)} {random.choice(_THINGS)} {code}".capitalize(),
            "text": " ".join(s.format(random.randint(2, 24)) for s in random.sample(_ABOUT, 2)),
            "in_stock": random.random() < 0.7,
        }
        for code in codes
    ]


@pytest.mark.parametrize("style", _STYLES)
@pytest.mark.parametrize("place", ["embedded", "vectors", "server"])
def test_the_product_with_the_code_is_first(request, reranker, place, style):
    random, index, url = Random(style), "catalogue", ""
    if place == "server":
        index, url = map(request.getfixturevalue, ("es_index", "es_url"))
    searcher, every = Searcher(index, es=url, reranker=reranker), products(style, random)
    searcher.add(every, vectors=place == "vectors")
    wanted = [product["id"] for product in random.sample(every, _QUESTIONS)]
    for asked in (wanted, [random.choice(_WORDY).format(code) for code in wanted]):
        assert [searcher.ask(question)[0].id for question in asked] == wanted


def test_boosts_hold_through_the_proxy(es_url, es_client, es_index):
    every = products("KX-1382-A", random := Random(0))
    es_client.indices.create(index=es_index, mappings={"properties": {"id": {"type": "keyword"}}})
    bulk(es_client, ({"_id": one["id"], **one} for one in every), index=es_index, refresh=True)
    with running(es=es_url) as proxy:

        def hits(query: Any, parameters: str = "") -> list[dict[str, Any]]:
            reply = proxy.post(
                f"/{es_index}/_search?{parameters}", json={"query": query, "size": 100}
            )
            assert parameters or reply.headers["x-rerank"] == "reranked"
            return [hit["_source"] for hit in reply.json()["hits"]["hits"]]

        for product in random.sample(every, _QUESTIONS):
            code, words = product["id"], f"{random.choice(_KINDS)} {product['title'].split()[-2]}"
            words += random.choice(("", " with a warranty", " pack of 12", " that ships in 2 days"))
            text = {"multi_match": {"query": words, "fields": ["title^2", "text"]}}
            by_code = {"multi_match": {"query": code, "fields": ["id", "title", "text"]}}
            sku = {"term": {"id": {"value": code, "boost": 100}}}
            firsts = {
                "a SKU with boost 100 is first": {"bool": {"should": [sku, text]}},
                "a SKU in a multi_match is first": by_code,
                "a product with weight 1000 is first": _weighted(text, {"id": code}, 1000),
            }
            for rule, query in firsts.items():
                assert hits(query)[0]["id"] == code, rule
            demoted = _weighted(
                {"match": {"title": code}} if random.random() < 0.5 else text,
                {"in_stock": False},
                0.01,
            )
            before = {one["id"]: rank for rank, one in enumerate(hits(demoted, "rerank_depth=0"))}
            after = hits(demoted)
            assert not any(
                not one["in_stock"]
                and other["in_stock"]
                and before[one["id"]] > before[other["id"]]
                for rank, one in enumerate(after)
                for other in after[rank + 1 :]
            )


def _weighted(query: Any, term: dict[str, Any], weight: float) -> dict[str, Any]:
    functions = [{"filter": {"term": term}, "weight": weight}]
    return {"function_score": {"query": query, "functions": functions}}
