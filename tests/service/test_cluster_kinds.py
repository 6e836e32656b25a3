"""What one kind or version of cluster does differently: pipelines, vectors and `k`."""

import json

import pytest

from rerank.proxy.planning import LeaveAloneError, Target, plan_search
from rerank.settings import Settings
from rerank.vectors.cached_encoder import load_encoder
from tests.encoders import Indifferent, save_encoder
from tests.service.harness import KETTLE, NDJSON, Stars, client_for, ids, timeless

TRUNCATING = {"response_processors": [{"truncate_hits": {"target_size": 3}}]}
RENAMING = {"response_processors": [{"rename_field": {"field": "name", "target_field": "title"}}]}
FILTERING = {"request_processors": [{"filter_query": {"query": {"range": {"n": {"lt": 4}}}}}]}
STANDARD = {"standard": {"query": KETTLE}}


@pytest.fixture
def opensearch(server_url, server_kind):
    if server_kind != "opensearch":
        pytest.skip("needs OpenSearch")
    with client_for(server_url) as direct:
        yield direct


@pytest.mark.parametrize("pipeline", [TRUNCATING, RENAMING, FILTERING])
def test_a_pipeline_answers_as_on_the_cluster(serve, opensearch, server_url, es_index, pipeline):
    name, path = es_index, f"/{es_index}/_search"
    opensearch.put(f"/_search/pipeline/{name}", json=pipeline).raise_for_status()
    for n in range(8):
        document = {"name": f"kettle{' and' * n} {'*' * n}", "n": n}
        opensearch.put(f"/{name}/_doc/{n}?refresh=true", json=document)
    search = {"query": KETTLE, "from": 2, "size": 2, "_source": ["name"]}

    def check(path, **request):
        service = serve(Stars(), es=server_url, opensearch=True, first_stage_weight=0)
        ours, theirs = (client.post(path, **request) for client in (service, opensearch))
        results = [timeless(one.json().get("responses", [one.json()])[0]) for one in (ours, theirs)]
        if pipeline is FILTERING:
            assert ids(results[0]) == [1, 0]
        else:
            assert ours.headers["x-rerank"] == "skipped; reason=pipeline"
            assert results[0] == results[1] and len(ids(results[0])) == 2

    try:
        check(f"{path}?search_pipeline={name}", json=search)
        check(path, json=search | {"search_pipeline": pipeline})
        lines = f"{{}}\n{json.dumps(search | {'search_pipeline': name})}\n"
        check(f"/{name}/_msearch", content=lines, headers=NDJSON)
        opensearch.put(f"/{name}/_settings", json={"index.search.default_pipeline": name})
        check(path, json=search)
    finally:
        opensearch.delete(f"/_search/pipeline/{name}")


@pytest.mark.parametrize(
    "body",
    [
        {"query": KETTLE, "ext": {"rerank": {"query_context": {"query_text": "kettle"}}}},
        {"query": KETTLE, "ext": {"generative_qa_parameters": {"llm_question": "kettle?"}}},
        {"query": KETTLE, "search_pipeline": "unknown"},
        {"retriever": {"text_similarity_reranker": {"retriever": STANDARD, "field": "name"}}},
    ],
)
def test_a_search_that_the_cluster_reranks_is_sent_once_as_written(
    serve, es_proxy, seen, shop, body
):
    reply = serve(Stars(), es=es_proxy.url).post(f"/{shop}/_search?rerank_query=a", json=body)
    assert reply.headers["x-rerank"] in ("skipped; reason=pipeline", "skipped; reason=rescore")
    assert [json.loads(request.body) for request in seen if request.body] == [body]


def test_a_knn_query_without_k_keeps_what_its_version_gives_it():
    knn = {"field": "v", "query_vector": [1]}
    body = {"query": {"bool": {"should": [KETTLE, {"knn": knn}]}}, "size": 7}

    def sent(version, body=body):
        wider = plan_search(
            {}, body, Settings(), target=Target("a", version=version)
        ).wider_search()
        return wider.body["size"], wider.body["query"]["bool"]["should"][1]["knn"]

    assert sent((8, 18)) == (100, knn | {"k": 7})
    assert sent((8, 17)) == (100, knn | {"num_candidates": 11})
    assert sent(None) == (7, knn)
    with pytest.raises(LeaveAloneError, match="past-depth"):
        sent(None, body | {"from": 7})


@pytest.mark.parametrize("space", ["l2", "innerproduct", "cosinesimil"])
def test_a_knn_vector_field_ranks(serve, opensearch, server_url, es_index, tmp_path, space):
    if "opensearch-knn" not in opensearch.get("/_cat/plugins").text:
        pytest.skip("needs the k-NN plugin")
    folder = str(save_encoder(tmp_path))
    encoder = load_encoder(folder, Settings())
    method = {"name": "hnsw", "engine": "lucene", "space_type": space}
    field = {"type": "knn_vector", "dimension": encoder.dimension, "method": method}
    index = {"settings": {"index.knn": True}, "mappings": {"properties": {"v": field}}}
    opensearch.put(f"/{es_index}", json=index).raise_for_status()
    for n, text in enumerate(["kettle", "kettle descale", "kettle warranty"]):
        vector = {"v": encoder.question(text).tolist()} if n else {}
        opensearch.put(f"/{es_index}/_doc/{n}?refresh=true", json={"text": text} | vector)
    options = {"es": server_url, "opensearch": True, "vector_field": "v", "first_stage_weight": 0}
    words = {"match": {"text": "kettle guarantee"}}
    near = {"knn": {"v": {"vector": encoder.question("kettle limescale").tolist(), "k": 1}}}
    for service, query, first in (
        (serve(Indifferent(), encoder=folder, **options), words, 2),
        (serve(Indifferent(), **options), {"bool": {"should": [words, near]}}, 1),
    ):
        reply = service.post(f"/{es_index}/_search?rerank_explain", json={"query": query})
        assert "x-rerank-notice" not in reply.headers
        assert ids(reply.json())[0] == first
        assert reply.json()["hits"]["hits"][0]["_rerank"]["parts"]["vector"] > 1
