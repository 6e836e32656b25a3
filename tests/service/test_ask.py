import pytest

from rerank import Reranker, Searcher
from rerank.search.as_json import results_json
from tests.service import harness


def test_it_answers_as_the_searcher_does(faq_service, faq_home):
    searcher = Searcher("faq", home=faq_home, reranker=Reranker(harness.MODEL))
    pages = {}, {"top_n": 1, "offset": 1}, {"depth": 1}
    for options in (*pages, {"filters": {"topic": "offer"}}, {"first_stage_weight": 0.9}):
        reply = faq_service.post("/ask", json={"query": "kettle warranty", **options}).json()
        assert reply["results"]
        assert reply == results_json(searcher.ask("kettle warranty", **options))


def test_explain_gives_both_orders_of_somebody_elses_index(serve, es_url, shop):
    service = serve(harness.Stars(), es=es_url, index=shop, field=("name",), depth=12)
    reply = service.post("/ask", json={"query": "kettle", "top_n": 2, "explain": True}).json()
    assert [(hit["id"], hit["rank"]) for hit in reply["results"]] == [("11", 1), ("10", 2)]
    assert [(hit["id"], hit["rank"]) for hit in reply["first_stage"]] == [("0", 12), ("1", 11)]
    assert "no alignment" in reply["notices"][-1]


def test_an_alignment_points_into_the_text_beside_it(faq_service):
    reply = faq_service.post("/ask", json={"query": "申请退货", "explain": True}).json()
    explanation = reply["results"][0]["explanation"]
    assert explanation["alignment"]
    for link in explanation["alignment"]:
        assert explanation["scored_text"][slice(*link["text_span"])] == link["text"]


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ({"query": " "}, "empty"),
        ({"query": "a", "filter": {}}, "filter: "),
        ({"query": "a", "filters": {"a": {"b": 1}}}, "dots"),
        ({"query": "a", "depth": 1001}, "depth: "),
        ({"query": "a", "top_n": 51, "explain": True}, "at most 50"),
    ],
)
def test_bad_input_is_named(faq_service, body, named):
    reply = faq_service.post("/ask", json=body)
    assert reply.status_code == 422
    assert named in reply.json()["message"]


def test_an_index_may_arrive_after_the_service(serve, home):
    service = serve(harness.Stars(), index="later", home=str(home))
    missing = service.post("/ask", json={"query": "kettle"})
    assert missing.status_code == 404
    assert "later" in missing.json()["message"]
    Searcher("later").add(["a kettle"])
    assert service.post("/ask", json={"query": "kettle"}).json()["results"][0]["text"] == "a kettle"
