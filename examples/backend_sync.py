"""Re-ranking in a backend that already searches Elasticsearch.

python examples/backend_sync.py http://localhost:9200 faq "how do I descale the kettle?"
"""

import sys
from typing import Any

from elasticsearch import Elasticsearch

from rerank import Reranker

FIELDS = ["title", "text"]

reranker = Reranker()  # once for the process: threads can share it


def search(client: Elasticsearch, index: str, question: str) -> list[dict[str, Any]]:
    query = {"multi_match": {"query": question, "fields": FIELDS}}
    response = client.search(index=index, query=query, size=100)
    # Past the timeout the hits come back in BM25's order, so a search is never lost to it.
    return reranker.rank(question, response, field=FIELDS, top_n=5, timeout=0.5).to_hits()


if __name__ == "__main__":
    url, index, question = sys.argv[1:]
    with Elasticsearch(url, request_timeout=10) as client:
        for hit in search(client, index, question):
            print(hit["_id"], round(hit["_score"], 3))
