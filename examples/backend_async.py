"""Re-ranking in an asyncio backend. The client here needs httpx: pip install httpx

python examples/backend_async.py http://localhost:9200 faq "how do I descale the kettle?"
"""

import asyncio
import sys
from typing import Any

from elasticsearch import AsyncElasticsearch

from rerank import Reranker

FIELDS = ["title", "text"]

reranker = Reranker(threads=1)  # concurrent requests then use a core each


async def search(client: AsyncElasticsearch, index: str, question: str) -> list[dict[str, Any]]:
    query = {"multi_match": {"query": question, "fields": FIELDS}}
    response = await client.search(index=index, query=query, size=100)
    ranking = await reranker.arank(question, response, field=FIELDS, top_n=5, timeout=0.5)
    return ranking.to_hits()


async def main(url: str, index: str, question: str) -> None:
    async with AsyncElasticsearch(url, node_class="httpxasync", request_timeout=10) as client:
        for hit in await search(client, index, question):
            print(hit["_id"], round(hit["_score"], 3))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
