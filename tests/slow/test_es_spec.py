"""Every kind of request that rerank sends fits Elasticsearch's OpenAPI spec.

It records the indexer and the service at work on a real server, and adds the requests of
docs/reference/http.md. RERANK_TEST_ES_SPEC names the spec's JSON file, from output/openapi of
github.com/elastic/elasticsearch-specification.
"""

import json
import os
import uuid
from pathlib import Path
from typing import Any

import pytest
from elasticsearch import Elasticsearch

from rerank import Reranker, Searcher
from tests.servers.proxy import header_proxy
from tests.service.es_spec import Sent, Spec, documented_requests
from tests.service.harness import Stars, running

pytestmark = pytest.mark.slow


def recorded_requests(server: str) -> list[Sent]:
    sent: list[Sent] = []
    name = f"rerank-spec-{uuid.uuid4().hex[:8]}"
    with header_proxy(server) as watched, header_proxy(server) as unwatched:

        def record(request: Any) -> Any:
            sent.append(Sent(request.method, request.path, request.body))
            return watched.forward(request)

        watched.handle = record
        client = Elasticsearch(unwatched.url)
        try:
            _use_own_index(watched.url, name)
            _use_foreign_index(watched.url, f"{name}-foreign", client)
        finally:
            for index in client.indices.get_alias(index=f"{name}*").body:
                client.indices.delete(index=index)
    return sent


def _use_own_index(url: str, name: str) -> None:
    searcher = Searcher(name, es=url, reranker=Reranker("none"))
    records = [{"id": n, "text": "Boil it. Rinse it.", "product": "kettle"} for n in range(3)]
    searcher.add(records)
    searcher.add(records, split="sentences")
    searcher.add(records, replace=True)
    searcher.ask("rinse", filters={"product": "kettle"})
    with running(Stars(), es=url) as service:
        service.get(f"/{name}/_search?q=rinse&_source=false").raise_for_status()
    searcher.info()
    list(searcher.export())
    searcher.remove([1])
    searcher.delete()


def _use_foreign_index(url: str, name: str, client: Elasticsearch) -> None:
    nested = {"type": "nested", "properties": {"says": {"type": "text"}}}
    client.indices.create(index=name, mappings={"properties": {"reviews": nested}})
    document = {"body": "a kettle", "reviews": [{"says": "kettle"}], "price": 1}
    client.index(index=name, document=document, refresh=True)
    fields = ("body", "reviews.says")
    searcher = Searcher(name, es=url, field=fields, reranker=Reranker("none"))
    searcher.ask("kettle", filters={"price": 1, "body": "a kettle", "reviews.says": "kettle"})
    searcher.info()
    list(searcher.export())
    with running(Stars(), es=url, index=name, field=fields) as service:
        search = {"query": {"match": {"body": {"query": "kettle"}}}, "_source": False, "from": 1}
        service.post(f"/{name}/_search", json=search).raise_for_status()
        service.get(f"/{name}/_search?q=kettle&size=3").raise_for_status()
        service.post("/ask", json={"query": "kettle"}).raise_for_status()


@pytest.mark.skipif("RERANK_TEST_ES_SPEC" not in os.environ, reason="set RERANK_TEST_ES_SPEC")
def test_every_request_fits_the_spec(server_url):
    spec = Spec(json.loads(Path(os.environ["RERANK_TEST_ES_SPEC"]).read_bytes()))
    checked = map(spec.check, documented_requests() + recorded_requests(server_url))
    assert [(operation, faults) for operation, faults in checked if faults] == []
