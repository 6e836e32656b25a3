"""An application's calls: `python_calls.py client|dsl|langchain URL INDEX` prints their results."""

import json
import sys

from elasticsearch import Elasticsearch, NotFoundError, dsl
from elasticsearch.helpers import scan

KETTLE = {"match": {"name": "kettle"}}


def on_elasticsearch(client):
    return "distribution" not in client.info()["version"]


def with_client(client, index):
    yield client.ping()
    yield client.info().body
    yield client.cluster.health()["cluster_name"]
    yield [bool(client.indices.exists(index=name)) for name in (index, "absent")]
    yield client.indices.get_mapping(index=index).body
    yield client.indices.get_settings(index=index).body
    yield client.indices.get_alias(index=index).body
    yield bool(client.indices.exists_index_template(name="absent"))
    yield client.count(index=index, query=KETTLE).body
    yield client.get(index=index, id="3").body
    yield [bool(client.exists(index=index, id=one)) for one in ("3", "a/b")]
    yield client.mget(index=index, ids=["1", "absent"]).body
    if on_elasticsearch(client):  # OpenSearch does not look for the fields in the body
        yield client.field_caps(index=index, fields="pri*").body
    yield client.explain(index=index, id="3", query=KETTLE).body
    yield client.indices.analyze(index=index, text="Kettles").body
    yield sorted(hit["_id"] for hit in scan(client, index=index, size=7))
    colours = {"colours": {"terms": {"field": "colour"}}}
    yield client.search(index=index, query=KETTLE, size=12, aggs=colours).body
    yield client.search(index=index, query=KETTLE, size=12, sort=["_score", {"price": "asc"}]).body
    yield client.msearch(index=index, searches=[{}, {"query": KETTLE, "size": 12}, {}, {}]).body
    try:
        client.search(index="absent", query=KETTLE)
    except NotFoundError as error:
        yield error.body


def with_dsl(client, index):
    search = dsl.Search(using=client, index=index).query("match", name="kettle")
    search.aggs.bucket("colours", "terms", field="colour")
    yield dsl.Index(index, using=client).exists()
    yield dsl.Mapping.from_es(index, using=client).to_dict()
    yield dsl.Document.get("3", using=client, index=index).to_dict()
    yield search.count()
    yield search.highlight("name")[:12].execute().to_dict()
    yield sorted(hit.meta.id for hit in search.params(size=7).scan())
    many = dsl.MultiSearch(using=client).add(search[:12]).add(search.sort("-price"))
    yield [response.to_dict() for response in many.execute()]
    if on_elasticsearch(client):  # OpenSearch has no `_pit`
        yield sorted(hit.meta.id for hit in search.extra(size=5).iterate())


def with_langchain(url, index):
    from langchain_elasticsearch import BM25Strategy, ElasticsearchStore

    store = ElasticsearchStore(index, es_url=url, query_field="name", strategy=BM25Strategy())
    yield [document.page_content for document in store.as_retriever().invoke("kettle")]


if __name__ == "__main__":
    kind, url, index = sys.argv[1:]
    calls = {"client": with_client, "dsl": with_dsl, "langchain": with_langchain}[kind]
    print(json.dumps(list(calls(url if kind == "langchain" else Elasticsearch(url), index))))
