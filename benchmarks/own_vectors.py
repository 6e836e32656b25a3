"""A team's own vectors through the proxy, and the rerank routes after a kNN search.

    python -m benchmarks.own_vectors --data DIR

Each corpus goes whole into a plain Elasticsearch index, with the default encoder's vectors in a
field of the server's default kind. It starts the tests' server, unless --es names one.
"""

import contextlib
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
from elasticsearch import Elasticsearch
from elasticsearch.helpers import bulk

from benchmarks.corpora import Corpora, ndcg, parser_with_cache
from benchmarks.suite import print_header, print_row
from rerank.evaluation.labels.judgements import beir_file
from rerank.indexer.readers.files import read_rows
from rerank.settings import Settings
from rerank.vectors.cached_encoder import CachedEncoder, load_encoder
from tests.servers import node
from tests.servers.choice import started
from tests.service.harness import running

_SETS = ("lotte", "hint3", "cosqa")
_NEAREST = 50
_KNN_BOOST = 50  # which gives a cosine's differences about the size of BM25's


def load(client: Elasticsearch, index: str, rows: list[Any], encoder: CachedEncoder) -> None:
    texts = [f"{row.get('title', '')} {row['text']}".strip() for row in rows]
    fields = {"text": {"type": "text"}, "embedding": {"type": "dense_vector"}}
    client.options(ignore_status=404).indices.delete(index=index)
    mappings = {"properties": fields, "_source": {"excludes": ["embedding"]}}
    analysis = {
        "analyzer": {
            "default": {"tokenizer": "standard", "filter": ["lowercase", "stop", "porter_stem"]}
        }
    }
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
    parser = parser_with_cache(__doc__)
    parser.add_argument("--es")
    parser.add_argument("--weights", type=float, nargs="+", help="try these first-stage shares")
    parser.add_argument("--limit", type=int, help="the questions of each set")
    arguments = parser.parse_args()
    home, rows = str(arguments.cache / "benchmark"), defaultdict(list)
    node.JIT_LEVEL = 4  # Lucene's vector code is very slow at the tests' level
    encoder = load_encoder(arguments.encoder or True, Settings(home=home))
    with contextlib.ExitStack() as stack:
        url = arguments.es or stack.enter_context(started("elasticsearch-9")).url
        proxy = stack.enter_context(running(es=url, home=home, vector_field="embedding"))
        routes = stack.enter_context(running(home=home, encoder=arguments.encoder or True))
        for name in _SETS:
            index, found = f"benchmark-{name}", defaultdict(list)
            corpus = [row.data for row in read_rows(beir_file(arguments.data / name, "corpus"))]
            load(Elasticsearch(url, request_timeout=300), index, corpus, encoder)
            questions = Corpora(arguments).questions(name)[: arguments.limit]
            for question in questions:
                ways = {"": {"rerank_depth": 0}, ", through the proxy": {}}
                ways |= {f" at {w}": {"rerank_weight": w} for w in arguments.weights or ()}
                for kind, body in searches(question.text, encoder):
                    for way, own in ways.items():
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
    print_header(["search", *_SETS, "mean"])
    for title, figures in rows.items():
        print_row(title, *figures, float(np.mean(figures)))


if __name__ == "__main__":
    main()
