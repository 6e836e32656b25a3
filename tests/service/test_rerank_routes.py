"""TEI's, Cohere's and Jina's routes, with the shipped model."""

import json
import math
import time
from decimal import Decimal

import cohere
import pytest

from rerank import Reranker
from tests.service import harness

QUERY = "how long is the warranty?"
TEXTS = ["Boil water with vinegar.", "The warranty is two years long.", "We ship on Mondays."]


@pytest.fixture(scope="module")
def relevance():
    return Reranker(harness.MODEL).relevance(QUERY, TEXTS)


def test_the_cohere_clients(faq_service, relevance):
    options = {"base_url": str(faq_service.base_url), "httpx_client": faq_service}
    second = cohere.ClientV2("any", **options).rerank(
        model="default", query=QUERY, documents=TEXTS, top_n=2
    )
    assert len(second.results) == 2
    assert second.results[0].index == 1
    assert second.results[0].relevance_score == pytest.approx(relevance[1], abs=1e-4)
    first = cohere.Client("any", **options).rerank(
        query=QUERY,
        documents=[{"body": text, "text": "unread"} for text in TEXTS],
        rank_fields=["body"],
        return_documents=True,
    )
    assert first.results[0].relevance_score == pytest.approx(relevance[1], abs=1e-4)
    assert first.results[0].document.body == TEXTS[1]
    with pytest.raises(cohere.UnprocessableEntityError, match="query is empty"):
        cohere.ClientV2("any", **options).rerank(model="default", query=" ", documents=TEXTS)


def test_jinas_shape(faq_service):
    documents = [TEXTS[0], {"text": TEXTS[1]}]
    reply = faq_service.post("/v1/rerank", json={"query": QUERY, "documents": documents}).json()
    assert [result["document"] for result in reply["results"]] == [documents[1], {"text": TEXTS[0]}]
    assert reply["model"]
    assert reply["usage"]["total_tokens"] > 10


def test_teis_shape_and_options(faq_service, relevance):
    def rerank(**options):
        return faq_service.post("/rerank", json={"query": QUERY, "texts": TEXTS, **options}).json()

    score = pytest.approx(relevance[1], abs=1e-4)
    assert rerank(model="ignored", truncate=True)[0] == {"index": 1, "score": score}
    assert rerank(return_text=True, top_n=1) == [{"index": 1, "score": score, "text": TEXTS[1]}]
    assert 1 / (1 + math.exp(-rerank(raw_scores=True)[0]["score"])) == score
    assert rerank(texts=[]) == []


def test_a_score_does_not_depend_on_its_batch(faq_service, relevance):
    for text, expected in zip(TEXTS, relevance, strict=True):
        (alone,) = faq_service.post("/rerank", json={"query": QUERY, "texts": [text]}).json()
        assert alone["score"] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("query", [QUERY, "การรับประกัน", "???"])
def test_every_index_comes_back_with_a_float(faq_service, query):
    texts = ["", None, "lone \ud800", "🙂", TEXTS[1]]
    body = json.dumps({"query": query, "documents": texts, "return_documents": True})
    reply = faq_service.post("/v2/rerank", content=body)
    results = reply.json()["results"]
    assert sorted(result["index"] for result in results) == list(range(5))
    assert {type(result["relevance_score"]) for result in results} == {float}
    assert reply.json()["meta"]["warnings"]
    unread = "skipped; reason=unreadable-query"
    assert reply.headers["x-rerank"] == ("reranked" if query == QUERY else unread)


@pytest.mark.parametrize(
    ("path", "body", "named"),
    [
        ("/rerank", "{", "not JSON"),
        ("/rerank", "[]", "query and texts"),
        ("/rerank", '{"query": "q", "texts": "one"}', "texts: "),
        ("/rerank", '{"query": "q", "texts": ["a"], "top_n": -1}', "top_n: "),
        ("/v2/rerank", '{"query": "q", "texts": ["a"]}', "documents: "),
        ("/v1/rerank", '{"query": "q", "documents": [{"text": "a", "n": NaN}]}', "finite"),
        ("/v1/rerank", '{"query": "q", "documents": [{"body": "a"}]}', "rank_fields"),
    ],
)
def test_bad_input_is_named_under_every_clients_key(faq_service, path, body, named):
    reply = faq_service.post(path, content=body)
    assert reply.status_code == 422
    assert named in reply.json()["error"] == reply.json()["message"] == reply.json()["detail"]
    assert reply.json()["error_type"] == "unprocessable_content"


def test_a_score_is_short_enough_for_opensearch_to_read_as_a_double(faq_service):
    reply = faq_service.post("/v1/rerank", json={"query": QUERY, "documents": TEXTS})
    scores = [one["relevance_score"] for one in reply.json(parse_float=Decimal)["results"]]
    assert min(score.as_tuple().exponent for score in scores) == -8


def test_a_failed_model_is_an_error_and_not_an_order(serve, caplog):
    reply = serve(harness.Broken()).post("/rerank", json={"query": QUERY, "texts": TEXTS})
    assert reply.status_code == 500
    assert "a detail for the log" in caplog.text
    assert "a detail" not in reply.text


def test_a_late_model_asks_for_a_retry(serve, monkeypatch):
    monkeypatch.setattr("rerank.service.routes.pairs.SCORING_SECONDS", 0.05)
    reply = serve(harness.Held()).post("/rerank", json={"query": QUERY, "texts": TEXTS})
    assert (reply.status_code, reply.headers["retry-after"]) == (503, "1")


def test_a_tiny_request_does_not_make_the_next_look_too_slow_to_try(serve):
    class FixedCost(harness.Stars):
        def score(self, query, texts):
            time.sleep(0.05)
            return super().score(query, texts)

    service = serve(FixedCost())
    for texts in (["a"], ["a" * 100] * 50):
        assert service.post("/rerank", json={"query": "q", "texts": texts}).status_code == 200


@pytest.mark.parametrize(
    "extra",
    [
        {"model": "m", "top_n": 2},  # Open WebUI, LiteLLM
        {"model": "m", "top_n": 2, "return_documents": "true", "return_len": "true"},  # RAGFlow
        {"model": "m", "top_k": 2},
    ],
)
@pytest.mark.parametrize("path", ["/rerank", "/v1/rerank"])
def test_documents_get_coheres_reply_on_teis_path_too(serve, path, extra):
    body = {"query": "q", "documents": ["a *", "b ***", "c **"], **extra}
    results = serve(harness.Stars()).post(path, json=body).json()["results"]
    assert [(one["index"], one["document"]["text"]) for one in results] == [
        (1, "b ***"),
        (2, "c **"),
    ]


def test_info_names_a_reranker_as_dify_expects(serve):
    service = serve(harness.Stars(), api_key="key")
    assert service.get("/info").status_code == 401
    info = service.get("/info", headers={"Authorization": "Bearer key"}).json()
    assert list(info["model_type"]) == ["reranker"]
    assert info["max_input_length"] > 0 < info["max_client_batch_size"]


def test_the_order_given_counts_and_scores_fall_down_the_results(faq_service):
    texts = ["Women's swimsuit, black", "One-piece swimsuit in black", "Black tights"]
    body = {"query": "black cozzie", "documents": texts}
    reply = faq_service.post("/v2/rerank", json=body).json()
    ranking = Reranker(harness.MODEL).rank(body["query"], texts)
    assert [one["index"] for one in reply["results"]] == [hit.index for hit in ranking]
    relevances = sorted((hit.relevance for hit in ranking), reverse=True)
    scores = [one["relevance_score"] for one in reply["results"]]
    assert scores == pytest.approx(relevances, abs=1e-6)
    assert reply["meta"]["billed_units"] == {"search_units": 1}


@pytest.mark.parametrize(("path", "more"), [("?scores=pair", {}), ("", {"scores": "pair"})])
def test_a_pairs_own_score_can_be_asked_for(faq_service, path, more):
    def scores(texts):
        reply = faq_service.post(
            f"/rerank{path}", json={"query": "warranyt", "texts": texts} | more
        )
        return {texts[one["index"]]: one["score"] for one in reply.json()}

    assert scores(TEXTS) == scores(TEXTS[:1]) | scores(TEXTS[1:])
    assert scores(TEXTS)[TEXTS[1]] == pytest.approx(
        Reranker(harness.MODEL).relevance("warranyt", TEXTS)[1], abs=1e-6
    )


def test_a_language_with_no_pack_keeps_its_order_and_passes_a_threshold(faq_service):
    texts = ["Thời hạn bảo hành là hai năm.", "Để tẩy cặn vôi, hãy vệ sinh ấm đun nước."]
    reply = faq_service.post("/rerank", json={"query": "cách tẩy cặn vôi", "texts": texts})
    assert [(one["index"], one["score"] > 0.5) for one in reply.json()] == [(0, True), (1, True)]
    assert "skipped" in reply.headers["x-rerank"]
