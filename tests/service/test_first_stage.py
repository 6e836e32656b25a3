"""Through the proxy: boosts, weights, other first stages, and an index with vectors."""

import json

import numpy as np
import pytest
from elasticsearch import Elasticsearch

from rerank import Reranker, Searcher
from rerank.proxy.query_text import first_stage_of
from rerank.ranking.constraints import Boosts
from tests.encoders import Indifferent, save_encoder
from tests.servers.proxy import Reply
from tests.service.harness import Stars

KETTLE = {"match": {"name": "kettle"}}
KNN = {"field": "v", "query_vector": [1, 0], "k": 3}
COSINE = {"source": "cosineSimilarity(params.q, 'v') + 1.0"}


def ids(client, index, query, parameters="", **options):
    reply = client.post(
        f"/{index}/_search?{parameters}", json={"query": query, "size": 12}, **options
    )
    assert reply.headers["x-rerank"] == "reranked"
    scores = [hit["_score"] for hit in reply.json()["hits"]["hits"]]
    assert scores == sorted(scores, reverse=True)
    return [int(hit["_id"]) for hit in reply.json()["hits"]["hits"]]


def weighted(condition, weight, **options):
    functions = [{"filter": condition, "weight": weight}]
    return {"function_score": {"query": KETTLE, "functions": functions, **options}}


@pytest.mark.parametrize(
    "query",
    [
        {"bool": {"should": [KETTLE, {"term": {"price": {"value": 0, "boost": 100}}}]}},
        weighted({"term": {"price": 0}}, 1000),
        {"bool": {"must": [weighted({"term": {"price": 0}}, 50, boost_mode="sum")]}},
    ],
)
def test_a_boosted_hit_stays_first_and_the_rest_are_reranked(proxy, shop, query):
    assert ids(proxy, shop, query) == [0, *range(11, 0, -1)]
    assert ids(proxy, shop, query, "rerank_weight=0")[-1] == 0
    assert ids(proxy, shop, query, headers={"X-Rerank-Weight": "0"})[-1] == 0


@pytest.mark.parametrize("weight", [0.01, 0])
def test_demoted_goods_stay_down(proxy, shop, weight):
    dear = {"range": {"price": {"gte": 6}}}
    boosting = {"boosting": {"positive": KETTLE, "negative": dear, "negative_boost": weight}}
    for query in (weighted(dear, weight), boosting):
        assert ids(proxy, shop, query)[:6] == [5, 4, 3, 2, 1, 0]


def test_a_mild_boost_is_worth_as_many_places_as_before(proxy, shop):
    place = ids(proxy, shop, weighted({"term": {"price": 5}}, 1.2)).index(5)
    assert 0 < place < ids(proxy, shop, KETTLE).index(5)


RED = {"term": {"colour": "red"}}
IN_STOCK = {"bool": {"must": KETTLE, "should": {"constant_score": {"filter": RED, "boost": 0.004}}}}
SOME = [{"filter": RED, "weight": 0.028}, {"filter": {"term": {"colour": "blue"}}, "weight": 0.024}]
BOOSTED = [
    IN_STOCK,
    {"function_score": {"query": IN_STOCK, "functions": SOME}},
    {"function_score": {"query": KETTLE, "functions": SOME, "boost_mode": "sum", "boost": 2}},
    *(
        {"function_score": {"query": KETTLE, "functions": SOME, "boost_mode": mode}}
        for mode in ("multiply", "sum", "avg", "max", "min")
    ),
]


@pytest.mark.parametrize("query", BOOSTED)
def test_boosts_act_as_if_the_cluster_had_scored_the_texts_in_our_order(
    serve, es_url, es_client, server_kind, shop, query
):
    # OpenSearch leaves out BM25's constant factor.
    words = {"query": "kettle", "boost": 2.2 if server_kind == "opensearch" else 1}

    def around(text):
        return json.loads(json.dumps(query).replace(json.dumps(KETTLE), json.dumps(text)))

    def scores(query):
        some = {"bool": {"must": query, "filter": {"range": {"price": {"lt": 12}}}}}
        hits = es_client.search(index=shop, query=some, size=12)["hits"]["hits"]
        return some, {int(hit["_id"]): hit["_score"] for hit in hits}

    plain = scores(text := {"match": {"name": words}})[1]
    earned = [
        {"constant_score": {"filter": {"term": {"price": n}}, "boost": plain[11 - n]}}
        for n in plain
    ]
    wanted, (asked, theirs) = scores(around({"bool": {"should": earned}}))[1], scores(around(text))
    ours = ids(serve(Stars(), es=es_url, first_stage_weight=0.01), shop, asked)
    assert [wanted[n] for n in ours] == pytest.approx(list(wanted.values()), rel=1e-4)
    assert ours not in (list(theirs), list(range(11, -1, -1)))


@pytest.mark.parametrize(
    "query",
    [
        weighted(RED, 5, boost_mode="replace"),
        {"function_score": {"query": IN_STOCK, "functions": SOME, "boost_mode": "max"}},
    ],
)
def test_an_order_that_the_text_does_not_give_is_kept(proxy, shop, query):
    for headers in ({}, {"X-Rerank-Query": "kettle"}):
        reply = proxy.post(f"/{shop}/_search", json={"query": query}, headers=headers)
        assert reply.headers["x-rerank"] == "skipped; reason=own-order"


def test_a_script_counts_by_whether_it_reads_the_score(proxy, shop, server_kind):
    def scripted(source):
        return {"script_score": {"query": KETTLE, "script": {"source": source}}}

    reply = proxy.post(f"/{shop}/_search", json={"query": scripted("doc['price'].value")})
    assert reply.headers["x-rerank"] == "skipped; reason=own-order"
    if server_kind == "opensearch":  # Elasticsearch's test distribution runs no scripts
        added = ids(proxy, shop, scripted("_score + (doc['colour'].value == 'red' ? 1 : 0.9)"))
        assert added == list(range(22, -1, -2))
        assert ids(proxy, shop, scripted("Math.log(1000 * _score)")) == list(range(11, -1, -1))


def test_a_semantic_text_field_is_known_from_the_mapping(serve, es_proxy, shop, monkeypatch):
    """No test server has the inference module, so the mapping's reply is rewritten."""
    asked, kinds, rank = [], [], Reranker.rank

    def handle(request):
        reply = es_proxy.forward(request)
        if "_mapping" in request.path:
            asked.append(request.path)
            reply.body = reply.body.replace(
                b'"name":{"type":"text"', b'"name":{"type":"semantic_text"'
            )
        return reply

    def watched(self, query, candidates, **options):
        kinds.append(candidates.first_stage)
        return rank(self, query, candidates, **options)

    monkeypatch.setattr(Reranker, "rank", watched)
    es_proxy.handle, service = handle, serve(Stars(), es=es_proxy.url)
    both = {"bool": {"should": [KETTLE, {"match": {"about.body": "kettle"}}]}}
    for query in (KETTLE, KETTLE, both, {"match": {"about.body": "kettle"}}):
        ids(service, shop, query)
    ids(service, shop, KETTLE, "rerank_first_stage=bm25")
    ids(serve(Stars(), es=es_proxy.url, first_stage="hybrid"), shop, KETTLE)
    assert (kinds, len(asked)) == (["vector", "vector", "hybrid", "bm25", "bm25", "hybrid"], 3)


def test_a_demoted_hit_never_passes_one_that_the_cluster_had_above_it():
    text_scores, weights = [20, 0.15, 10, 0.09], [1, 1, 0.01, 1]
    scores = [score * weight for score, weight in zip(text_scores, weights, strict=True)]
    assert Boosts(scores).order([2, 3, 1, 0], np.array(text_scores)) == [0, 1, 2, 3]


def test_the_weight_is_a_setting_and_a_bad_one_is_refused(serve, es_url, shop):
    service = serve(Stars(), es=es_url, depth=12, first_stage_weight=0.999)
    assert ids(service, shop, KETTLE) == list(range(12))
    kept = service.post(f"/{shop}/_search?rerank_weight=1", json={"query": KETTLE})
    assert kept.headers["x-rerank"] == "skipped; reason=disabled"
    for weight in ("2", "nan", "much"):
        reply = service.post(f"/{shop}/_search?rerank_weight={weight}", json={"query": KETTLE})
        assert reply.status_code == 422 and "from 0 to 1" in reply.text


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        ({"query": KETTLE}, "bm25"),
        ({"query": {"match": {"knn": "a field of that name"}}}, "bm25"),
        ({"knn": KNN}, "vector"),
        ({"query": {"bool": {"must": {"knn": KNN}, "filter": KETTLE}}}, "vector"),
        ({"query": {"script_score": {"query": KETTLE, "script": COSINE}}}, "vector"),
        ({"retriever": {"knn": KNN}}, "vector"),
        ({"knn": KNN, "query": KETTLE}, "hybrid"),
        ({"retriever": {"linear": {"query": "kettle", "fields": ["name", "meaning"]}}}, "hybrid"),
        ({"query": {"hybrid": {"queries": [KETTLE, {"neural": {"v": {}}}]}}}, "hybrid"),
        ({"retriever": {"rrf": {"retrievers": [{"standard": {"query": KETTLE}}, {"knn": KNN}]}}},
         "hybrid"),
    ],
)  # fmt: skip
def test_the_first_stage_is_read_from_the_request(body, kind):
    assert first_stage_of(body) == kind


def test_close_knn_scores_keep_their_say(serve, knn_url, es_index):
    client = Elasticsearch(knn_url)
    client.indices.create(index=es_index, mappings={"properties": {"v": {"type": "dense_vector"}}})
    for n in range(3):
        document = {"text": "kettle " + "*" * n, "v": [1, 0.1 + n / 100]}
        client.index(index=es_index, id=str(n), document=document, refresh=True)
    service, path = serve(Stars(), es=knn_url), f"/{es_index}/_search?rerank_query=kettle"
    for more, wanted in (("", "012"), ("&rerank_weight=0.3", "210")):
        hits = service.post(path + more, json={"knn": KNN}).json()["hits"]["hits"]
        assert "".join(hit["_id"] for hit in hits) == wanted
    client.indices.delete(index=es_index)


@pytest.fixture
def with_vectors(es_url, es_index, tmp_path):
    texts = ["The kettle: descale.", "The kettle has a warranty."]
    records = [{"id": number, "text": text} for number, text in enumerate(texts)]
    Searcher(es_index, es=es_url).add(records, vectors=save_encoder(tmp_path))
    return es_index


def test_the_proxy_and_ask_use_an_indexs_vectors_and_never_show_them(serve, es_url, with_vectors):
    service = serve(Indifferent(), es=es_url, index=with_vectors, first_stage_weight=0)
    query = {"match": {"text": "kettle guarantee"}}
    assert (
        ids(service, with_vectors, query)
        == ids(service, with_vectors, query, "_source=false")
        == [1, 0]
    )
    for parameters in ("", "rerank_depth=0", "sort=_doc"):
        reply = service.post(f"/{with_vectors}/_search?{parameters}", json={"query": query})
        assert "kettle" in reply.text and "rerank_" not in reply.text
    results = service.post("/ask", json={"query": "kettle guarantee"}).json()["results"]
    assert [result["id"] for result in results] == ["1", "0"]


def test_a_caller_who_may_not_read_the_mapping_is_told(serve, es_proxy, with_vectors):
    refusal = Reply.error(403, "security_exception", "no")
    es_proxy.handle = lambda sent: refusal if "_mapping" in sent.path else es_proxy.forward(sent)
    service = serve(Indifferent(), es=es_proxy.url, index=with_vectors)
    reply = service.post(f"/{with_vectors}/_search", json={"query": {"match": {"text": "kettle"}}})
    assert "view_index_metadata" in str(reply.headers) and len(reply.json()["hits"]["hits"]) == 2
    assert "view_index_metadata" in service.post("/ask", json={"query": "kettle"}).text
