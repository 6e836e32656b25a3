"""A program that follows release 3's user docs. It passes on release 3, and uses nothing private.

Change it only for a break that CHANGELOG.md gives an upgrade step for.
"""

import asyncio
import json
import pickle
import socket
import subprocess
import sys
import time
from importlib.metadata import entry_points
from pathlib import Path

import httpx
import pytest
from click.testing import CliRunner
from elasticsearch import Elasticsearch

import rerank
from rerank import Reranker, Searcher

QUESTION = "how do I descale my kettle?"
TEXTS = ["The kettle has a two-year warranty.", "Descale the kettle with vinegar."]
HITS = [
    {"_id": "a", "_score": 7.1, "_source": {"faq": {"body": TEXTS[0]}}},
    {"_id": "b", "_score": 6.8, "_source": {"faq": {"body": TEXTS[1]}}},
]
RECORDS = [
    {"id": "warranty", "title": "Warranty", "text": TEXTS[0], "product": "kettle"},
    {"id": "descale", "title": "Descaling", "text": TEXTS[1], "product": "kettle"},
    {"id": "crumbs", "title": "Crumbs", "text": "Empty the tray weekly.", "product": "toaster"},
]
RESULT = {"id", "title", "text", "metadata", "answer", "score", "relevance", "document"}
RESULT |= {"first_stage_score", "first_stage_rank", "found_by"}
EXPLANATION = {"alignment", "unmatched", "window", "logit", "relevance"}


class Shortest:
    def score(self, query, texts):
        return [-len(text) / 10 for text in texts]


def command(*arguments, status=0, **options):
    [script] = entry_points(group="console_scripts", name="rerank")
    done = CliRunner().invoke(script.load(), list(map(str, arguments)), **options)
    assert done.exit_code == status, done.output
    return done.stdout


def json_lines(path, rows):
    path.write_text("\n".join(map(json.dumps, rows)))
    return path


def test_ranking():
    reranker = Reranker("decatt", device="cpu", threads=1, first_stage_weight=0.1)
    ranking = reranker.rank(QUESTION, {"hits": {"hits": HITS}}, field="faq.body", timeout=60)
    assert (ranking.answered, ranking.skipped, ranking.notices) == (True, None, [])
    best = ranking[0]
    assert (best.index, best.id, best.text, best.first_stage_score) == (1, "b", TEXTS[1], 6.8)
    assert best.hit is HITS[1] and {"model", "first_stage"} <= best.parts.keys()
    assert best.score > ranking[1].score >= 0 and 0 < best.relevance < 1
    assert [hit["_id"] for hit in ranking.to_hits()] == ["b", "a"]
    assert ranking.to_hits()[0]["_score"] == best.score and HITS[1]["_score"] == 6.8
    assert json.loads(json.dumps(ranking.to_dict()))["results"][0]["id"] == "b"
    assert reranker.relevance(QUESTION, TEXTS)[1] == pytest.approx(best.relevance)

    read = {"field": lambda hit: hit["_source"]["faq"]["body"], "top_n": 1}
    assert [hit.id for hit in asyncio.run(reranker.arank(QUESTION, HITS, **read))] == ["b"]
    assert [own[0].id for own in reranker.rank_many([(QUESTION, HITS)], **read)] == ["b"]
    assert len(reranker.rank(QUESTION, TEXTS, min_relevance=best.relevance - 0.01)) == 1
    assert pickle.loads(pickle.dumps(reranker)).rank(QUESTION, TEXTS)[0].index == 1
    near = reranker.rank(QUESTION, TEXTS, first_stage="vector", similarities=[0.1, 0.9])
    assert near[0].parts["vector"] > near[1].parts["vector"]

    why = reranker.explain(QUESTION, TEXTS[1])
    assert why.keys() >= EXPLANATION
    assert why["alignment"][0].keys() >= {"query", "text", "query_span", "text_span", "weight"}


def test_why_the_model_did_not_score():
    assert Reranker("none").rank(QUESTION, TEXTS).skipped == "no-model"
    rank = Reranker("abcnn3").rank
    found = [rank(QUESTION, []), rank(QUESTION, [""]), rank("???", TEXTS)]
    assert [own.skipped for own in found] == ["no-hits", "no-text", "unreadable-query"]
    late = rank(QUESTION, TEXTS, timeout=0)
    assert (late.skipped, late[0].index, late[0].relevance) == ("timeout", 0, None)


def test_a_scorer_of_ones_own_and_errors():
    assert Reranker(Shortest()).rank("any", ["a long text", "short"])[0].text == "short"
    best = Reranker(refine=Shortest(), refine_top=2).rank(QUESTION, [*TEXTS, "Kettle."][1:])[0]
    assert (best.text, "refine" in best.parts) == ("Kettle.", True)
    with pytest.raises(rerank.ModelError):
        Reranker("no-such-model")
    with pytest.raises(rerank.InputError):
        Reranker().rank(QUESTION, TEXTS, first_stage="magic")
    with pytest.raises(rerank.IndexNotFoundError):
        Searcher("absent").ask(QUESTION)


def test_searching(tmp_path):
    searcher = Searcher("faq", home=tmp_path)
    assert len(searcher.add(RECORDS, dry_run=True).preview) == 3
    report = searcher.add(json_lines(tmp_path / "faq.jsonl", RECORDS))
    assert (report.stored, report.empty, report.repeated, report.failed) == (3, 0, 0, 0)
    assert (report.unchanged, report.removed, list(report.errors)) == (0, 0, [])
    ranking = searcher.ask(QUESTION, top_n=2, depth=10, filters={"product": "kettle"})
    assert [hit.id for hit in ranking] == ["descale", "warranty"] and ranking.answered
    assert (ranking.answer.id, 0 < ranking.answer.confidence <= 1) == ("descale", True)
    own = ranking[0].answer
    assert own.text == ranking[0].text[own.start : own.end] == TEXTS[1]
    assert asyncio.run(searcher.aask(QUESTION, offset=1, collapse=True))[0].id == "warranty"
    assert searcher.remove(["crumbs", "absent"]) == ["crumbs"]
    assert searcher.info()["records"] == len(list(searcher.export())) == 2
    searcher.delete()


def test_a_searcher_takes_any_object_that_passes_rank_on():
    class Counting:
        inner, calls = Reranker(), 0

        def rank(self, *arguments, **options):
            self.calls += 1
            return self.inner.rank(*arguments, **options)

    searcher = Searcher("faq", reranker=(counting := Counting()))
    searcher.add(RECORDS)
    ranking = searcher.ask(QUESTION)
    assert (ranking[0].id, ranking.answer.id, counting.calls > 0) == ("descale", "descale", True)


def test_evaluating_and_tuning(tmp_path):
    Searcher("faq").add(RECORDS)
    judged = [{"query": QUESTION, "relevant_ids": ["descale"]}]
    judged += [{"query": "kettle warranty", "relevant_ids": ["warranty"]}]
    path = json_lines(tmp_path / "judged.jsonl", judged)
    report = rerank.evaluate(path, {"mine": Reranker()}, searcher=Searcher("faq"))
    assert (report["mine"].metrics["map"], report.judged_by) == (1, "labels")
    assert report["mine"].gains["map"].low >= 0 and json.dumps(report.to_dict())
    report.write_trec(tmp_path / "runs")
    assert (tmp_path / "runs/qrels.txt").exists()
    result = rerank.tune(path, tmp_path / "profile.json", searcher=Searcher("faq"))
    assert (result.written, bool(result.reason)) == (False, True)
    assert json.loads(command("evaluate", path, "--index", "faq", "--metric", "mrr", "--json"))
    command("tune", path, "--index", "faq", "--out", tmp_path / "profile.json")


def test_commands(tmp_path):
    faq = ["--index", "faq"]
    command("index", json_lines(tmp_path / "faq.jsonl", RECORDS), *faq, "--replace")
    flags = ["--filter", "product=kettle", "--top", "1", "--explain", "--json"]
    reply = json.loads(command("ask", QUESTION, *faq, *flags))
    assert reply.keys() >= {"query", "answer", "results", "answered", "notices"}
    [best] = reply["results"]
    assert best.keys() >= RESULT and (best["id"], best["found_by"]) == ("descale", "bm25")
    assert best["explanation"].keys() >= EXPLANATION | {"parts", "scored_text"}
    assert best["answer"].keys() >= {"text", "start", "end"}

    ranked = command("rank", QUESTION, "--field", "faq.body", "--json", input=json.dumps(HITS))
    assert [json.loads(ranked)["results"][0][key] for key in ("index", "hit")] == [1, HITS[1]]

    info = json.loads(command("info", *faq, "--json"))
    assert [info[key] for key in ("index", "backend", "records")] == ["faq", "embedded", 3]
    assert info.keys() >= {"location", "candidates", "bytes", "format", "analyser", "engine"}
    exported = {row["id"]: row for row in map(json.loads, command("export", *faq).splitlines())}
    assert exported["crumbs"]["metadata"]["product"] == "toaster"
    command("delete", *faq, "--id", "absent", status=1)
    command("delete", *faq, "--yes")
    command("ask", QUESTION, *faq, status=1)
    command("ask", "--no-such-flag", status=2)


@pytest.fixture
def service(server_url, server_kind, es_client, es_index):
    Searcher(es_index, es=es_client).add(RECORDS)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    flags = [f"--port={port}", f"--es={server_url}", f"--index={es_index}", "--timeout=25"]
    flags += ["--opensearch"] * (server_kind == "opensearch")
    checkout = Path(rerank.__file__).parents[1]
    process = subprocess.Popen([sys.executable, "-m", "rerank", "serve", *flags], cwd=checkout)
    try:
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as http:
            for _ in range(1200):
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0 or process.poll() is not None:
                        break
                time.sleep(0.1)
            yield http
    finally:
        process.terminate()
        process.wait(60)


def test_routes(service, es_index, server_kind):
    for path in ("/", "/health", "/_rerank/ready", "/metrics", "/info", "/openapi.json"):
        assert service.get(path).status_code == 200, path
    scores = service.post("/rerank", json={"query": QUESTION, "texts": TEXTS, "return_text": True})
    assert [(own["index"], own["text"]) for own in scores.json()] == [(1, TEXTS[1]), (0, TEXTS[0])]
    for path in ("/v1/rerank", "/v2/rerank"):
        reply = service.post(path, json={"query": QUESTION, "documents": TEXTS, "top_n": 1}).json()
        [best] = reply["results"]
        assert (best["index"], best["relevance_score"]) == (1, scores.json()[0]["score"])
    asked = service.post("/ask", json={"query": QUESTION, "top_n": 1, "explain": True}).json()
    assert asked["results"][0].keys() >= RESULT | {"rank", "explanation"} and asked["first_stage"]
    assert service.post("/rerank", json={}).json().keys() >= {"error", "message", "error_type"}

    search = {"query": {"match": {"text": QUESTION}}}
    reply = service.post(f"/{es_index}/_search?rerank_explain=true", json=search)
    best = reply.json()["hits"]["hits"][0]
    assert (reply.headers["x-rerank"], reply.headers["x-rerank-model"]) == ("reranked", "decatt")
    assert (best["_id"], best["_rerank"].keys() >= {"relevance", "parts"}) == ("descale", True)
    off = service.get(f"/{es_index}/_search?q=kettle", headers={"X-Rerank-Depth": "0"})
    assert off.headers["x-rerank"] == "skipped; reason=disabled"
    assert service.put(f"/{es_index}/_doc/1", json={}).status_code == 403
    if server_kind != "elasticsearch-8":  # which version 9 of the client does not speak to
        reply = Elasticsearch(str(service.base_url)).search(index=es_index, size=1, **search)
        assert reply["hits"]["hits"][0]["_id"] == "descale"
