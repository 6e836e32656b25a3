"""Exact codes and business rules, on generated catalogues of 3,000 products.

    python -m benchmarks.catalogue

The server is an OpenSearch that this script starts.
"""

import sys
import tempfile
from collections.abc import Callable
from random import Random
from typing import Any

from elasticsearch import Elasticsearch
from elasticsearch.helpers import bulk

from benchmarks.suite import print_header, print_row
from rerank import Reranker, Searcher
from rerank.scorers.light.folder import SHIPPED
from tests.servers.opensearch import cluster, installed_prefix
from tests.servers.proxy import header_proxy
from tests.service.harness import running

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


def codes(places: dict[str, dict[str, Any]]) -> None:
    rerankers = {"BM25": Reranker("none")} | {model: Reranker(model) for model in SHIPPED}
    print_header(
        ["index", "codes", *(f"{n}, {way}" for n in rerankers for way in ("bare", "wordy"))]
    )
    for title, place in places.items():
        for style in _STYLES:
            random = Random(style)
            every = products(style, random)
            Searcher("catalogue", **place).add(every, vectors="vectors" in title, replace=True)
            wanted = [product["id"] for product in random.sample(every, _QUESTIONS)]
            wordy = [random.choice(_WORDY).format(code) for code in wanted]
            shares = []
            for reranker in rerankers.values():
                searcher = Searcher("catalogue", reranker=reranker, **place)
                for asked in (wanted, wordy):
                    first = (searcher.ask(question)[0].id for question in asked)
                    shares.append(sum(map(str.__eq__, first, wanted)) / _QUESTIONS)
            print_row(title, style, *shares)


def boosts(url: str) -> None:
    random, client = Random(0), Elasticsearch(url)
    every = products("KX-1382-A", random)
    client.indices.create(index="shop", mappings={"properties": {"id": {"type": "keyword"}}})
    bulk(client, ({"_index": "shop", "_id": one["id"], **one} for one in every), refresh=True)
    held: dict[str, list[bool]] = {}
    with running(es=url) as proxy:

        def hits(query: Any, parameters: str = "") -> list[dict[str, Any]]:
            reply = proxy.post(f"/shop/_search?{parameters}", json={"query": query, "size": 100})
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
                held.setdefault(rule, []).append(hits(query)[0]["id"] == code)
            demoted = _weighted(
                {"match": {"title": code}} if random.random() < 0.5 else text,
                {"in_stock": False},
                0.01,
            )
            before = {one["id"]: rank for rank, one in enumerate(hits(demoted, "rerank_depth=0"))}
            after = hits(demoted)
            passed = any(
                not one["in_stock"]
                and other["in_stock"]
                and before[one["id"]] > before[other["id"]]
                for rank, one in enumerate(after)
                for other in after[rank + 1 :]
            )
            held.setdefault("goods with weight 0.01 pass no others", []).append(not passed)
    print_header(["through the proxy", "searches", "held"])
    for rule, outcomes in held.items():
        print_row(rule, len(outcomes), sum(outcomes))


def _weighted(query: Any, term: dict[str, Any], weight: float) -> dict[str, Any]:
    functions = [{"filter": {"term": term}, "weight": weight}]
    return {"function_score": {"query": query, "functions": functions}}


def main() -> None:
    prefix = installed_prefix() or sys.exit("Set RERANK_TEST_OPENSEARCH.")
    with (
        tempfile.TemporaryDirectory() as home,
        cluster(prefix) as [node],
        header_proxy(node.url) as server,
    ):
        codes(
            {
                "embedded": {"home": home},
                "embedded, with vectors": {"home": home},
                "server": {"es": server.url},
            }
        )
        boosts(server.url)


if __name__ == "__main__":
    main()
