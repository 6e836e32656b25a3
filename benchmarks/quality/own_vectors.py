"""A team's own vectors through the proxy, and the rerank routes after a kNN search.

Each corpus goes whole into a plain Elasticsearch index, with the default encoder's vectors in a
field of the server's default kind.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import httpx
from elasticsearch import Elasticsearch
from elasticsearch.helpers import bulk

from benchmarks.command import parser_for, print_with_means
from benchmarks.quality._corpora import OPTIONS, Corpora, ndcg
from benchmarks.service._running import service
from rerank.evaluation.labels.judgements import beir_file
from rerank.indexer.readers.files import read_rows
from rerank.settings import Settings
from rerank.vectors.cached_encoder import CachedEncoder, load_encoder

_SETS = ("lotte", "hint3", "cosqa")
_NEAREST = 50
_WAYS = {"": {"rerank_depth": 0}, ", through the proxy": {}}
_KNN_BOOST = 50  # which gives a cosine's differences about the size of BM25's


def load(client: Elasticsearch, index: str, rows: list[Any], encoder: CachedEncoder) -> None:
    texts = [f"{row.get('title', '')} {row['text']}".strip() for row in rows]
    fields = {"text": {"type": "text"}, "embedding": {"type": "dense_vector"}}
    client.options(ignore_status=404).indices.delete(index=index)
    mappings = {"properties": fields, "_source": {"excludes": ["embedding"]}}
    stemmed = {"tokenizer": "standard", "filter": ["lowercase", "stop", "porter_stem"]}
    analysis = {"analyzer": {"default": stemmed}}
    client.indices.create(index=index, mappings=mappings, settings={"analysis": analysis})
    each = zip(rows, texts, encoder.vectors(texts, [], most_tokens=None), strict=True)
    documents = (
        {"_id": row["_id"], "text": t, "embedding": (v / 127).tolist()} for row, t, v in each
    )
    bulk(client, documents, index=index, refresh=True)


def searches(question: str, encoder: CachedEncoder) -> Iterator[tuple[str, dict[str, Any]]]:
    knn = {"field": "embedding", "k": _NEAREST, "num_candidates": 4 * _NEAREST}
    knn["query_vector"] = encoder.question(question).tolist()
    words = {"match": {"text": question}}
    yield "kNN", {"knn": knn}
    yield "hybrid", {"query": words, "knn": knn | {"boost": _KNN_BOOST}}
    yield "hybrid, no boost", {"query": words, "knn": knn}


def main() -> None:
    parser = parser_for(__doc__, *OPTIONS, "es")
    parser.add_argument("--sets", nargs="+", default=_SETS)
    given = parser.parse_args()
    home, rows = str(given.cache / "benchmark"), defaultdict(list)
    url, encoder = given.es, load_encoder(given.encoder or True, Settings(home=home))
    searching = [f"--es={url}", "--vector-field=embedding", "--timeout=25"]
    with (
        service(searching, RERANK_HOME=home) as first,
        service([f"--encoder={encoder.name}", "--timeout=25"], RERANK_HOME=home) as second,
        httpx.Client(base_url=first.url, timeout=60) as proxy,
        httpx.Client(base_url=second.url, timeout=60) as routes,
    ):
        for name in given.sets:
            index, found = f"benchmark-{name}", defaultdict(list)
            corpus = [row.data for row in read_rows(beir_file(given.data / name, "corpus"))]
            load(Elasticsearch(url, request_timeout=300), index, corpus, encoder)
            questions = Corpora(given).questions(name)
            for question in questions:
                for kind, body in searches(question.text, encoder):
                    for way, own in _WAYS.items():
                        own = own | {"rerank_query": question.text, "size": _NEAREST}
                        reply = proxy.post(f"/{index}/_search", params=own, json=body)
                        assert not way or reply.headers["x-rerank"] == "reranked", reply.headers
                        assert "not used" not in reply.headers.get("x-rerank-notice", "")
                        found[kind + way].append(reply.json()["hits"]["hits"])
                nearest = found["kNN"][-1]
                asked = {"query": question.text, "texts": [h["_source"]["text"] for h in nearest]}
                scored = routes.post("/rerank", json=asked).json()
                found["kNN, then /rerank"].append([nearest[one["index"]] for one in scored])
            for title, lists in found.items():
                rows[title].append(ndcg(questions, [[h["_id"] for h in hits] for hits in lists]))
            Elasticsearch(url).indices.delete(index=index)
    print_with_means(["search", *given.sets], rows)
