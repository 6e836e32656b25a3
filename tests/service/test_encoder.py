"""The service, `ask` and `evaluate` with an encoder, and with the user's own vector field."""

import json
import threading

import numpy as np
import pytest
from click.testing import CliRunner
from elasticsearch import Elasticsearch
from elasticsearch.helpers import bulk

from rerank import InputError, ModelError, Reranker, Searcher, evaluate
from rerank.cli import main
from rerank.settings import Settings, load_settings
from rerank.vectors.cached_encoder import HIT_TOKENS, load_encoder
from rerank.vectors.sentence_encoder import SentenceEncoder
from tests.encoders import Indifferent, save_encoder
from tests.servers.proxy import Reply
from tests.service.harness import PATIENCE, wait_until

TEXTS = ["kettle parcel", "kettle descale", "kettle warranty", "warranty", "chalky 1"]
QUERY = {"match": {"text": "kettle guarantee"}}
FIELDS = {
    "cosine": {"similarity": "cosine", "index_options": {"type": "hnsw"}},
    "dot": {"similarity": "dot_product", "index_options": {"type": "hnsw"}},
    "l2": {"similarity": "l2_norm", "index_options": {"type": "flat"}},
    "inner": {"similarity": "max_inner_product", "index_options": {"type": "hnsw"}},
    "int8": {"similarity": "cosine", "index_options": {"type": "int8_hnsw"}},
    "int4": {"similarity": "dot_product", "index_options": {"type": "int4_hnsw"}},
    "bbq": {"similarity": "cosine", "index_options": {"type": "bbq_hnsw"}},
    "unseen": {"similarity": "cosine"},
    "others": {"similarity": "cosine"},
}


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    # With these it can tell an encoder's probes apart, so unrelated texts get a cosine of 0.
    more = dict.fromkeys(["train", "shoes", "tooth"], 2)
    more |= dict.fromkeys(["lentils", "function", "parliament", "jupiter"], 4)
    return str(save_encoder(tmp_path_factory.mktemp("encoder"), 64, more, dense=True))


@pytest.fixture(scope="module")
def theirs(knn_url, encoder):
    """An index that another system keeps. Its last document has no vectors."""
    client, name = Elasticsearch(knn_url), "test-own-vectors"
    vectors = load_encoder(encoder, Settings())
    fields = {path: {"type": "dense_vector", "dims": 64} | spec for path, spec in FIELDS.items()}
    fields["shop"] = {"type": "keyword"}
    mappings = {"properties": fields, "_source": {"excludes": ["unseen"]}}
    client.indices.create(index=name, mappings=mappings)
    documents = [
        dict.fromkeys(FIELDS, vectors.question(text).tolist())
        | {"_id": n, "text": text, "shop": "ab"[n % 2]}
        | {"others": np.roll(vectors.question(text), 20).tolist()}
        for n, text in enumerate(TEXTS + [f"filler {n}" for n in range(220)])
    ]
    bulk(client, [*documents, {"_id": "bare", "text": "kettle lid"}], index=name, refresh=True)
    yield name
    client.indices.delete(index=name)


def first(reply):
    assert reply.headers["x-rerank"] == "reranked"
    return reply.json()["hits"]["hits"][0]["_id"]


def searcher(url, index, encoder, path):
    settings = load_settings(index=index, es=url, field="text", encoder=encoder, vector_field=path)
    return Searcher(settings, reranker=Reranker(Indifferent(), first_stage_weight=0))


@pytest.mark.parametrize("path", [path for path in FIELDS if path != "others"])
def test_ask_gets_each_hits_similarity_and_the_nearest_too(knn_url, theirs, encoder, path):
    ranking = searcher(knn_url, theirs, encoder, path).ask("kettle guarantee", top_n=None)
    assert (ranking[0].id, ranking.notices) == ("2", [])
    found = {hit.id: hit for hit in ranking}
    assert found["3"].first_stage_score == 0 and found["bare"].parts["vector"] == 0
    exact = Reranker(Indifferent(), encoder=encoder, encoder_top=None)
    wanted = exact.relevance("kettle guarantee", TEXTS[:4])
    margin = 0.25 if path in ("int4", "bbq") else 0.06
    assert [found[n].relevance for n in "0123"] == pytest.approx(wanted, abs=margin)
    assert found["2"].hit["_source"] == {"text": TEXTS[2], "shop": "a"}


def test_the_nearest_pass_the_filters(knn_url, theirs, encoder):
    ranking = searcher(knn_url, theirs, encoder, "cosine").ask("limescale", filters={"shop": "b"})
    assert ranking[0].id == "1" and "4" not in [hit.id for hit in ranking]


@pytest.mark.parametrize(
    ("path", "has_encoder", "error", "message"),
    [
        ("others", True, ModelError, "did not make the vectors in others"),
        ("text", True, InputError, "no dense_vector or knn_vector field 'text'. It has: .*cosine"),
        ("cosine", False, ModelError, "--encoder"),
    ],
)
def test_ask_refuses_vectors_that_it_cannot_use(
    knn_url, theirs, encoder, path, has_encoder, error, message
):
    with pytest.raises(error, match=message):
        searcher(knn_url, theirs, has_encoder and encoder, path).ask("kettle")


def test_the_encoder_is_checked_on_more_of_a_document_than_a_hit_gets(knn_url, es_index, encoder):
    client, text = Elasticsearch(knn_url), "kettle " + "the " * HIT_TOKENS + "warranty " * 9
    fields = {"cosine": {"type": "dense_vector", "dims": 64}}
    client.indices.create(index=es_index, mappings={"properties": fields})
    vector = load_encoder(encoder, Settings()).question(text).tolist()
    client.index(index=es_index, document={"text": text, "cosine": vector}, refresh=True)
    assert searcher(knn_url, es_index, encoder, "cosine").ask("warranty")[0].parts["vector"] > 1


def test_vectors_made_with_the_prompt_of_a_models_card_are_accepted(knn_url, es_index, tmp_path):
    """As with E5, whose config names no prompt, and where one outweighs a short title."""
    more = dict.fromkeys(["train", "shoes", "tooth"], 2) | {"passage": 9}
    more |= dict.fromkeys(["lentils", "function", "parliament", "jupiter"], 4)
    client, folder = Elasticsearch(knn_url), str(save_encoder(tmp_path, 64, more))
    encoder = load_encoder(folder, Settings())
    vector = encoder.question("passage: kettle")
    assert encoder.rescaled(vector @ encoder.question("kettle")) < 0.8
    fields = {"v": {"type": "dense_vector", "dims": 64}}
    client.indices.create(index=es_index, mappings={"properties": fields})
    client.index(index=es_index, document={"text": "kettle", "v": vector.tolist()}, refresh=True)
    assert "vector" in searcher(knn_url, es_index, folder, "v").ask("kettle")[0].parts


def test_an_encoder_of_another_size_and_an_embedded_index_are_refused(
    knn_url, theirs, encoder, tmp_path
):
    with pytest.raises(ModelError, match="dense_vector of 12 floats"):
        searcher(knn_url, theirs, str(save_encoder(tmp_path)), "cosine").ask("kettle")
    Searcher("faq").add(TEXTS)
    with pytest.raises(InputError, match="index with --vectors"):
        searcher(None, "faq", encoder, "cosine").ask("kettle")


def test_the_proxy_takes_the_searchs_own_vector_and_adds_no_hit(serve, knn_url, theirs, encoder):
    service = serve(Indifferent(), es=knn_url, vector_field="dot")
    vector = load_encoder(encoder, Settings()).question("kettle limescale").tolist()
    knn = {"field": "dot", "query_vector": vector, "k": 1, "num_candidates": 50, "boost": 0.01}
    for body in (
        {"query": QUERY, "knn": knn},
        {"query": {"bool": {"should": [QUERY, {"knn": knn}]}}},
    ):
        reply = service.post(f"/{theirs}/_search", json=body)
        direct = service.post(f"/{theirs}/_search?rerank_depth=0", json=body)
        assert first(reply) == "1"
        assert reply.json()["hits"]["total"] == direct.json()["hits"]["total"]
        assert "x-rerank-notice" not in reply.headers
    lines = f"{{}}\n{json.dumps(body)}\n" * 2
    headers = {"content-type": "application/x-ndjson"}
    many = service.post(f"/{theirs}/_msearch", content=lines, headers=headers).json()["responses"]
    assert [one["hits"] for one in many] == [reply.json()["hits"]] * 2
    plain = service.post(f"/{theirs}/_search", json={"query": QUERY})
    assert first(plain) and "no vector of the question" in plain.headers["x-rerank-notice"]


def test_the_proxy_encodes_the_question_and_no_hit_once_it_has_checked(
    serve, es_proxy, theirs, encoder, monkeypatch
):
    refusal = Reply.error(403, "security_exception", "no")
    es_proxy.handle = lambda sent: refusal if "_mapping" in sent.path else es_proxy.forward(sent)
    service = serve(Indifferent(), es=es_proxy.url, vector_field="unseen", encoder=encoder)
    assert first(service.post(f"/{theirs}/_search", json={"query": QUERY})) == "2"
    real, texts = SentenceEncoder.encode, []
    monkeypatch.setattr(
        SentenceEncoder, "encode", lambda s, t, **o: texts.extend(t) or real(s, t, **o)
    )
    assert first(service.post(f"/{theirs}/_search", params={"q": "text:filler 7"}))
    assert len(texts) == 1


def test_with_another_encoders_vectors_the_proxy_says_so_and_encodes(
    serve, knn_url, theirs, encoder
):
    service = serve(Indifferent(), es=knn_url, vector_field="others", encoder=encoder)
    reply = service.post(f"/{theirs}/_search", json={"query": QUERY})
    assert first(reply) == "2" and "did not make" in reply.headers["x-rerank-notice"]


def test_evaluate_and_encode_work_on_their_index(knn_url, theirs, encoder, tmp_path):
    (queries := tmp_path / "q.jsonl").write_text(
        '{"query": "kettle guarantee", "relevant_ids": [2]}'
    )
    (search := tmp_path / "s.json").write_text('{"query": {"match": {"text": "{{query}}"}}}')
    own = searcher(knn_url, theirs, encoder, "cosine")
    for template in (None, search):
        report = evaluate(queries, own.reranker, searcher=own, search=template)
        assert report.systems[0].metrics["mrr"] < report.systems[1].metrics["mrr"] == 1
    place = ["--es", knn_url, "--index", theirs, "--field", "text", "--encoder", encoder]
    assert "Encoded 22" in CliRunner().invoke(main, ["encode", *place]).output
    rows = json.loads(CliRunner().invoke(main, ["evaluate", str(queries), *place, "--json"]).stdout)
    assert [row["name"] for row in rows["systems"]] == ["BM25", "decatt", "decatt + encoder"]


def test_the_routes_encode_every_text_and_a_score_is_its_pairs_alone(serve, encoder):
    service = serve(Indifferent(), encoder=encoder, encoder_top=1)

    def scores(texts, **more):
        return service.post("/rerank", json={"query": "guarantee", "texts": texts} | more).json()

    best = scores(TEXTS)[0]
    assert best["index"] == 3 and best["score"] == scores(TEXTS[3:4])[0]["score"]
    logit = scores(TEXTS, raw_scores=True)[0]["score"]
    assert 1 / (1 + np.exp(-logit)) == pytest.approx(best["score"])


def test_past_the_timeout_the_models_order_is_counted_and_the_misses_are_encoded_later(
    serve, encoder, home, monkeypatch
):
    Searcher("faq").add([{"id": n, "text": text} for n, text in enumerate(TEXTS[:3])])
    service = serve(Indifferent(), index="faq", encoder=encoder, timeout=1, home=str(home))
    real, release, behind = SentenceEncoder.encode, threading.Event(), []

    def held(self, texts, questions=False, **options):
        in_background = "backfill" in threading.current_thread().name
        if not (questions or in_background):
            release.wait(PATIENCE)
        behind.extend(texts if in_background else [])
        return real(self, texts, questions=questions, **options)

    def ask():
        return service.post("/ask", json={"query": "kettle guarantee"}).json()

    monkeypatch.setattr(SentenceEncoder, "encode", held)
    try:
        assert "The encoder was left out" in ask()["notices"][0]
        assert 'fallbacks_total{reason="timeout",stage="encoder"} 1' in service.get("/metrics").text
        wait_until(lambda: len(behind) == 3)
    finally:
        release.set()
    wait_until(lambda: ask()["results"][0]["id"] == "2")
