"""A profile's memory and a log's clicks belong to one index, and a click to one search."""

import json

import pytest
from click.testing import CliRunner
from elasticsearch.helpers import bulk

from rerank import InputError, Reranker, Searcher, tune
from rerank.cli import main
from rerank.evaluation.labels.request_log import shown_rows
from tests.evaluation.test_tune import THINGS, WORDINGS
from tests.format_1 import FIXTURES
from tests.labelled import write_csv, write_lines

ARTICLES = [{"id": str(n), "text": f"Broken: article {n}."} for n in range(8)]
UNRELATED = [{"id": str(n), "text": f"Broken: log line {n}."} for n in range(8)]
QUESTION = "my piano is broken"  # judged, with the answer 2


@pytest.fixture
def judged(tmp_path):
    rows = [
        {"query": wording.format(thing), "doc_id": n}
        for n, thing in enumerate(THINGS)
        for wording in WORDINGS
    ]
    return write_csv(tmp_path / "judged.csv", rows)


def remembered(ranking):
    return {hit.id for hit in ranking if hit.parts.get("repeat") or hit.parts.get("memory")}


def test_the_memory_applies_only_in_its_own_index_also_for_release_3s_profile(judged, tmp_path):
    for name, records in {"desk": ARTICLES, "copy": ARTICLES, "logs": UNRELATED}.items():
        Searcher(name).add(records)
    out = tmp_path / "profile.json"
    assert tune(judged, out, searcher=Searcher("desk")).written

    def ask(index):
        return Searcher(index, reranker=Reranker(profile=out)).ask(QUESTION)

    assert ask("desk")[0].id == "2" and not remembered(ask("logs")) | remembered(ask("copy"))
    ours = out.read_text()
    old = {key: own for key, own in json.loads(ours).items() if key != "indexes"}
    out.write_text(json.dumps(old | {"rerank_profile": 1}))
    assert ask("desk")[0].id == "2" and not remembered(ask("logs"))
    out.write_text(ours)
    Searcher("desk").add(
        [own | {"text": f"{own['text']} Edited."} for own in ARTICLES], replace=True
    )
    assert ask("desk")[0].id == "2"


def test_an_alias_keeps_its_memory_over_a_reindex(es_client, es_url, es_index, judged, tmp_path):
    alias, logs, later = (f"{es_index}-{name}" for name in ("alias", "logs", "later"))
    body, out = {"query": {"match": {"text": "{{query}}"}}}, tmp_path / "profile.json"
    (search := tmp_path / "search.json").write_text(json.dumps(body))
    try:
        for index, records in {es_index: ARTICLES, logs: UNRELATED, later: ARTICLES}.items():
            bulk(es_client, ({"_id": r["id"], **r} for r in records), index=index, refresh=True)
        es_client.indices.put_alias(index=es_index, name=alias)
        tune(judged, out, searcher=Searcher(alias, es=es_url), search=search)
        assert json.loads(out.read_text())["indexes"] == [alias, es_index]
        reranker = Reranker(profile=out)
        both = es_client.search(
            index=f"{logs},{alias}", query={"match": {"text": "broken"}}, size=16
        )
        lifted = [hit.hit["_index"] for hit in reranker.rank(QUESTION, both) if hit.parts["repeat"]]
        assert lifted == [es_index]
        es_client.indices.delete_alias(index=es_index, name=alias)
        es_client.indices.put_alias(index=later, name=alias)
        es_client.index(index=later, id="2", document={"text": "Broken, and new."}, refresh=True)
        assert (
            Searcher(alias, es=es_url, field="text", reranker=reranker).ask(QUESTION)[0].id == "2"
        )
    finally:
        es_client.indices.delete(index=[logs, later], ignore_unavailable=True)


def test_evaluate_and_tune_follow_an_indexs_own_settings(judged, tmp_path, monkeypatch):
    for name in ("desk", "copy"):
        Searcher(name).add(ARTICLES)
    settings = tmp_path / "rerank.toml"
    monkeypatch.setenv("RERANK_CONFIG", str(settings))

    def run(command, index, *more):
        arguments = [command, judged, "--index", index, "--json", *more]
        return json.loads(CliRunner().invoke(main, list(map(str, arguments))).stdout)

    settings.write_text("[indexes.copy]\nfirst_stage_weight = 1")  # which leaves nothing to tune
    out = ("--out", tmp_path / "desk.json")
    assert [run("tune", index, *out)["written"] for index in ("copy", "desk")] == [False, True]
    settings.write_text('[indexes.desk]\nprofile = "desk.json"\n[indexes."cop*"]\ndepth = 3')
    desk, copy = run("evaluate", "desk"), run("evaluate", "copy")
    assert [own["data"]["candidates"] for own in (desk, copy)] == [48 * 8, 48 * 3]
    assert [own["systems"][-1]["name"] for own in (desk, copy)] == ["decatt + profile", "decatt"]
    assert desk["systems"][-1]["metrics"]["p@1"] == 1


def test_a_profile_of_format_2_gives_what_it_gave():
    hits = [{"_index": own, "_id": "descale", "text": "Use vinegar."} for own in ("logs", "faq-2")]
    ranking = Reranker(profile=FIXTURES / "profile-v2.json").rank("descale the kettle", hits)
    assert [(hit.index, hit.parts["repeat"]) for hit in ranking] == [(1, 6), (0, 0)]


def joined(tmp_path, log, clicks, index="shop"):
    lines = [
        {"time": str(n), "index": "shop", "ids": ["a", "b"]} | own for n, own in enumerate(log)
    ]
    rows = [{"request_id": name, "doc_id": key} for name, key in clicks]
    files = write_lines(tmp_path / "log.jsonl", lines), write_csv(tmp_path / "clicks.csv", rows)
    notices = []
    found = [row.data for row in shown_rows(*files, index, notices)]
    return [(row["query"], row["doc_id"]) for row in found if row["clicked"]], len(found), notices


def test_a_click_joins_its_own_search_and_no_other(tmp_path):
    log = [{"query": f"q{n}", "search_id": f"s{n}", "opaque_id": "webshop"} for n in range(3)]
    log += [{"query": "own", "search_id": "s3", "opaque_id": "one,request"}]
    clicks = [("s1", "a"), ("s2", "b"), ("one,request", "a"), ("webshop", "b")]
    found, _, [notice] = joined(tmp_path, log, clicks)
    assert found == [("q1", "a"), ("q2", "b"), ("own", "a")] and notice.startswith("1 click(s)")


def test_one_id_for_a_whole_client_joins_nothing_in_release_3s_log(tmp_path):
    log = [{"query": f"q{n}", "request_id": "webshop"} for n in range(3)]
    with pytest.raises(InputError, match="X-Opaque-Id serves only if one request"):
        joined(tmp_path, log, [("webshop", "a")])
    log += [{"query": "own", "request_id": "7f"}]
    assert joined(tmp_path, log, [("webshop", "a"), ("7f", "b")])[:2] == ([("own", "b")], 2)


def test_a_log_of_several_indexes_gives_only_the_named_ones_searches(tmp_path):
    log = [{"query": own, "index": own, "search_id": own} for own in ("shop", "help")]
    clicks = [("shop", "a"), ("help", "b")]
    assert joined(tmp_path, log, clicks, "help")[:2] == ([("help", "b")], 2)
    with pytest.raises(InputError, match="searches of help, shop"):
        joined(tmp_path, log, clicks, "other")
