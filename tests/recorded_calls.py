"""Varied calls whose orders, scores and notices release 2 gave, in fixtures/orders-v2.json.

They use no shipped weights, so only a change in the ranking rules can move them. To compare two
checkouts with other weights, run this in each:  python -m tests.recorded_calls OUT.json [MODEL]
"""

import json
import re
import shutil
import sys
import tempfile
import zlib
from pathlib import Path
from random import Random

from elasticsearch import Elasticsearch
from elasticsearch.helpers import bulk

from rerank import Reranker, Searcher
from tests.encoders import save_encoder
from tests.format_1 import FIXTURES
from tests.service.harness import running

RECORDED = FIXTURES / "orders-v2.json"
WORDS = (  # noqa: SIM905
    "kettle limescale descale chalky warranty guarantee parcel delivery shipping toaster boils "
    "minutes water lid cord the a in when do"
).split(" ")
CODES = ["KX-1382-A", "KX-1383-A", "KX-1382-B", "3.11", "3.11.4", "3.13", "4412402", "4412428"]
OTHER_LANGUAGES = {
    "水壶保修多久": ["水壶保修两年。", "快递三天送达。", "水壶里有水垢。"],
    "как очистить чайник": ["Чайник чистят уксусом.", "Гарантия два года."],
    "kireç nasıl temizlenir": [
        "Su ısıtıcısını sirke ile kaynatın ve ardından iyice durulayın lütfen.",
        "Kireç oluşumunu önlemek için cihazı düzenli olarak temizleyin.",
    ],
    "???": ["a kettle", "a toaster"],
}


class Overlap:
    """Shared words, and a fixed noise for each text."""

    def __init__(self, salt=""):
        self.salt = salt

    def score(self, query, texts):
        asked = set(re.findall(r"\w+", query.lower()))
        return [
            len(asked & set(re.findall(r"\w+", text.lower())))
            + zlib.crc32((self.salt + text).encode()) / 2**30
            - 4
            for text in texts
        ]


def light_model(folder, **changes):
    shutil.copytree(FIXTURES / "model-v2", folder)
    manifest = json.loads((folder / "model.json").read_text()) | {"logit_scale": 1} | changes
    (folder / "model.json").write_text(json.dumps(manifest))
    return folder


def _text(random, most=14):
    words = random.choices(WORDS, k=random.randint(3, most))
    return " ".join(words + random.sample(CODES, random.random() < 0.4))


def _records():
    random = Random(1)
    return [{"id": n, "text": _text(random), "price": random.randint(1, 9)} for n in range(60)]


def as_json(calls):
    """Without the scratch folder's name, which a notice may hold."""
    return re.sub(r'vocabulary of /[^ "]*', "vocabulary of ENCODER", json.dumps(calls))


def _summary(ranking):
    hits = [[hit.index, hit.score, hit.relevance, hit.parts] for hit in ranking]
    return [hits, ranking.notices, ranking.answered, ranking.skipped]


def library_calls(folder, model=None):
    random = Random(0)
    light = model or light_model(folder / "light", short_text_share=0.3)
    english = model or light_model(folder / "english", training={"languages": ["English"]})
    rerankers = [
        Reranker(Overlap()),
        Reranker(light),
        Reranker(Overlap(), refine=Overlap("b"), refine_top=3),
        Reranker("none", refine=Overlap("b"), refine_top=4),
        Reranker("none"),
        Reranker(Overlap(), first_stage_weight=0.5),
    ]
    scores = {
        "bm25": lambda: random.uniform(2, 9),
        "boosted": lambda: random.uniform(2, 4) * random.choice([1, 1, 100, 0.01, 0]),
        "cosines": lambda: random.uniform(0.7, 0.9),
        "some": lambda: random.choice([None, 3.0, 4.0]),
        "none": lambda: None,
        "negative": lambda: random.uniform(-3, 3),
    }
    for _ in range(200):
        score, most = random.choice(list(scores.values())), random.choice([14, 14, 200])
        texts = [
            _text(random, most) * (random.random() > 0.05) for _ in range(random.randint(0, 8))
        ]
        hits = [{"text": text, "_score": score()} for text in texts]
        hits.sort(key=lambda hit: -(hit["_score"] or 0))
        yield _summary(
            random.choice(rerankers).rank(
                _text(random, 5),
                hits,
                first_stage=random.choice(["bm25", "bm25", "vector", "hybrid"]),
                first_stage_weight=random.choice([None, None, None, 0, 0.3, 1]),
                min_relevance=random.choice([None, None, None, 0.3]),
                top_n=random.choice([None, None, 3]),
            )
        )
    for reranker in (Reranker(english), Reranker(english, refine=Overlap())):
        for question, texts in OTHER_LANGUAGES.items():
            hits = [{"text": text, "_score": 5 - n / 10} for n, text in enumerate(texts)]
            yield _summary(reranker.rank(question, texts))
            for weight in (None, 0, 0.4):
                yield _summary(reranker.rank(question, hits, first_stage_weight=weight))


def ask_calls(folder, model=None):
    random, encoder = Random(2), save_encoder(folder / "encoder")
    light = model or light_model(folder / "asked")
    rerankers = [Reranker(Overlap()), Reranker(light, refine=Overlap(), refine_top=3)]
    for name, vectors in (("plain", False), ("vectors", encoder)):
        Searcher(name, home=folder).add(_records(), vectors=vectors)
        for reranker in (*rerankers, Reranker("none")):
            searcher = Searcher(name, home=folder, reranker=reranker)
            for question in ["warrenty", "zebra", *(_text(random, 4) for _ in range(10))]:
                filters = random.choice([None, None, {"price": 3}])
                weight = random.choice([None, None, 0, 0.6])
                yield _summary(searcher.ask(question, filters=filters, first_stage_weight=weight))


def _searches(random):
    words = _text(random, 4)
    match, cheap = {"match": {"text": words}}, {"range": {"price": {"lte": 3}}}
    knn = {"field": "v", "query_vector": [1, random.random()], "k": 12, "num_candidates": 60}

    def weighted(weight, **options):
        functions = [{"filter": cheap, "weight": weight}]
        return {"query": {"function_score": {"query": match, "functions": functions, **options}}}

    popular = {"query": match, "field_value_factor": {"field": "price", "modifier": "log1p"}}
    for body in (
        {"query": match},
        {"query": match, "from": 3},
        {"query": {"bool": {"should": [match, {"term": {"price": {"value": 2, "boost": 100}}}]}}},
        {"query": {"boosting": {"positive": match, "negative": cheap, "negative_boost": 0.2}}},
        {"query": {"function_score": popular}},
        *map(weighted, (0, 0.01, 1.5, 1000)),
        *(weighted(weight, boost_mode="sum") for weight in (0.5, 50)),
        {"knn": knn},
        {"knn": knn, "query": match},
    ):
        yield words, body | {"size": 6}


def proxy_calls(folder, url, name, model=None):
    random, client = Random(3), Elasticsearch(url)
    vector = {"type": "dense_vector", "index_options": {"type": "flat"}}
    client.indices.create(index=name, mappings={"properties": {"v": vector}})
    documents = ({"_id": r["id"], "v": [1, r["id"] / 50], **r} for r in _records())
    bulk(client, documents, index=name, refresh=True)
    Searcher(f"{name}-own", es=url).add(_records(), vectors=save_encoder(folder / "served"))
    for refine in (None, str(light_model(folder / "refiner"))):
        with running(model or Overlap(), es=url, depth=12, refine=refine, refine_top=3) as service:
            calls = [(name, *search) for _ in range(3) for search in _searches(random)]
            for words in (_text(random, 4) for _ in range(6)):
                calls.append((f"{name}-own", words, {"query": {"match": {"text": words}}}))
            for index, words, body in calls:
                own = random.choice([{}, {}, {}, {"rerank_weight": 0}, {"rerank_weight": 0.6}])
                parameters = own | {"rerank_query": words, "rerank_field": "text"}
                reply = service.post(f"/{index}/_search", params=parameters, json=body)
                hits = [[hit["_id"], hit["_score"]] for hit in reply.json()["hits"]["hits"]]
                yield [hits, reply.headers["x-rerank"], reply.headers.get("x-rerank-notice")]


if __name__ == "__main__":
    from tests.servers.choice import started

    out, *model = sys.argv[1:]
    with tempfile.TemporaryDirectory() as scratch, started("elasticsearch-9") as node:
        calls = {
            "library": list(library_calls(Path(scratch), *model)),
            "ask": list(ask_calls(Path(scratch), *model)),
            "proxy": list(proxy_calls(Path(scratch), node.url, "recorded", *model)),
        }
    rounded = json.loads(as_json(calls), parse_float=lambda text: round(float(text), 6))
    Path(out).write_text(json.dumps(rounded, separators=(",", ":")).replace(",[[[", ",\n[[["))
