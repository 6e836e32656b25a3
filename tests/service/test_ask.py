import re

import pytest

from rerank import Reranker, Searcher
from rerank.search.as_json import results_json
from rerank.service.routing import OPEN_PATHS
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


GUIDE = """# Kettle

## Filling

Fill it to the line.

## Care<a name="looking-after"></a>

Unplug it first, and let it cool.

Never put the base in water.

Descale it with white vinegar.

## Storing

Keep it dry.
"""


@pytest.fixture
def guides(tmp_path):
    for name in ("kettle/small", "urn"):
        (tmp_path / "guides" / name).mkdir(parents=True)
        (tmp_path / "guides" / name / "care.md").write_text(GUIDE)
    return tmp_path / "guides"


@pytest.mark.parametrize("split", [None, "sentences"])
def test_an_answer_cites_its_own_line(guides, split):
    searcher = Searcher("guides")
    searcher.add(guides / "urn", split=split)
    reply = results_json(searcher.ask("what do I descale it with?"))
    best = reply["results"][0]
    assert reply["answer"]["source"] == best["answer"]["source"] == f"{guides}/urn/care.md:13"
    assert best["source"] == f"{guides}/urn/care.md:9"


def test_a_help_centres_article_cites_its_page_and_not_its_api():
    page, api = "https://help.example/articles/1", "https://help.example/api/1.json"
    searcher = Searcher("help")
    searcher.add(
        [{"id": 1, "url": api, "html_url": page, "title": "Bills", "body": "Pay monthly."}]
    )
    assert results_json(searcher.ask("when do I pay?"))["answer"]["source"] == page


@pytest.mark.parametrize("backend", ["embedded", "elasticsearch"])
def test_an_application_filters_by_folder_cites_a_link_and_reads_on(
    request, serve, home, guides, backend
):
    where = {"index": "guides", "home": str(home)}
    if backend == "elasticsearch":
        where = {key: request.getfixturevalue(f"es_{key}") for key in ("index", "url")}
        where["es"] = where.pop("url")
    Searcher(**where).add(guides, base_url="https://docs.example/")
    service = serve(**where)

    described = service.get("/describe")
    assert (described.json()["records"], described.json()["documents"]) == (6, 2)
    assert set(described.json()["filters"]["folder"]) == {"kettle", "kettle/small", "urn"}
    body = {"query": "what do I descale it with?", "filters": {"folder": "kettle"}}
    asked = service.post("/ask", json=body)
    answer = asked.json()["answer"]
    assert answer["source"] == "https://docs.example/kettle/small/care.md#looking-after"
    read = service.post("/read", json={"id": answer["id"], "after": 0})
    before, own = read.json()["passages"]
    assert (before["text"], own["source"]) == ("Fill it to the line.", answer["source"])
    assert str(guides) not in described.text + asked.text + read.text
    for body, named in (({"id": "gone"}, "'gone'"), ({"id": 1, "around": 2}, "around: ")):
        reply = service.post("/read", json=body)
        assert reply.status_code == 422 and named in reply.json()["message"]


def test_with_a_key_nothing_about_the_index_is_open(serve, home):
    Searcher("payroll").add([{"id": "a", "title": "Bonuses", "text": "Paid in May."}])
    service = serve(api_key="s3cret", index="payroll", home=str(home))
    calls = ("POST", "/ask", {"query": "may"}), ("POST", "/read", {"id": "a"})
    for method, path, body in (*calls, ("GET", "/describe", None)):
        reply = service.request(method, path, json=body, headers={"X-Rerank-Key": "s3cret"})
        assert "Bonuses" in reply.text
        assert service.request(method, path, json=body).status_code == 401
    for path in OPEN_PATHS:
        assert not re.search("payroll|Bonuses", service.get(path).text)


def test_explain_gives_the_answers_passage_whichever_page_is_asked_for(faq_service):
    body = {"query": "how long is the kettle warranty?", "offset": 1, "explain": True}
    reply = faq_service.post("/ask", json=body).json()
    result = reply["answer"]["result"]
    assert (result["id"], result["rank"]) == ("warranty", 1) and result["explanation"]["alignment"]
    assert "warranty" not in [hit["id"] for hit in reply["results"]]
