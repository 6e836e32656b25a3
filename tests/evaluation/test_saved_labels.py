"""Judgements and clicks as people and their tools save them, and the files that hold questions."""

import csv
import json
import sys

import openpyxl
import pytest
import pytrec_eval

from rerank import InputError, Reranker, Searcher, evaluate
from rerank.evaluation.labels.clicks import read_clicks
from rerank.evaluation.labels.datasets import read_groups
from rerank.evaluation.labels.judgements import read_questions
from rerank.ranking.memory import Judged, Memory
from rerank.ranking.profile import Profile
from rerank.ranking.profile_file import write_profile
from rerank.ranking.reranker import meanings_of
from tests.evaluation.test_evaluate import alone
from tests.labelled import write_csv, write_lines

TEXTS = {
    "a": "Cotton tea towel",
    "b": "Paper towel holder",
    "c": "Leather belt",
    "d": "Belt sander",
}
OBEYED = "\x1b[2J\x9b31m\u202e"


@pytest.fixture
def searcher():
    searcher = Searcher("shop")
    searcher.add({"id": key, "text": text} for key, text in TEXTS.items())
    return searcher


@pytest.fixture
def file(tmp_path):
    def write(content, name="labels.csv"):
        (tmp_path / name).write_text(content, "utf-8")
        return tmp_path / name

    return write


def judged(report):
    groups = report.systems[0].ranked
    return {g.query: dict(zip(g.text_ids, g.labels, strict=True)) for g in groups}


@pytest.mark.parametrize(
    "numbers",
    [
        "1200|30|1234000", "1.200|30|1.234.000", "1,200|30|1,234,000", "1 200|30|1 234 000",
        "1\u202f200|30|1\xa0234\xa0000", "1'200|30|1’234’000", "1,200|30|12,34,000",
        "1.200,0|30,0|1.234.000,0", "1200.000|30.000|1234000.000", "1200|30|1,234E+06",
    ],
)  # fmt: skip
def test_counts_are_read_in_any_countrys_format(file, numbers):
    many, few, shown = numbers.split("|")
    rows = f"query;doc_id;position;clicks;impressions\nq;a;1;{many};{shown}\nQ?;b;2,0;{few};{shown}"
    [results] = read_clicks(file(rows), 1).values()
    assert [(own.clicks, own.looks) for own in results.values()] == [(1200, 1234e3), (30, 617e3)]


@pytest.mark.parametrize(
    ("written", "scores"),
    [
        ("10,63|1,21", [10.63, 1.21]), ("10,630|1,210", [10.63, 1.21]),
        ("10.630|1.210", [10.63, 1.21]), ("1.063|1,21", [1063, 1.21]), ("n/a|1", ()),
    ],
)  # fmt: skip
def test_scores_and_grades_may_have_a_decimal_comma(file, written, scores):
    first, second = written.split("|")
    [group] = read_groups(file(f"query;text;label;bm25\nq;x;1,000;{first}\nq;y;0,909;{second}"))
    assert (group.labels, group.first_stage_scores) == ([1, 0.909], scores)


@pytest.mark.parametrize(
    "content",
    [
        "query,{},label\nq,a,2\nq,b,1\nq,a,2\nq,a,0",
        "query,{},rater,label\nq,a,ann,０．０\nq,a,bo,2\nq,a,cy,2\nq,b,ann,1",
        "query,{},rater 1,rater 2,rater 3\nq,a,2,0,2\nq,b,,1,",
    ],
)
def test_several_raters_give_their_mean(file, content):
    [question] = read_questions(file(content.format("doc_id")), None, "")
    [group] = read_groups(file(content.format("text")))
    assert question.grades == dict(zip(group.texts, group.labels, strict=True))
    assert question.grades == {"a": 4 / 3, "b": 1}


def test_fractional_grades_count_in_full_here_and_in_trec_eval(file, searcher, tmp_path):
    qrels = file("1 0 a 0.909\n1 0 b 0,2\n1 0 b 0.4", "qrels.txt")
    report = evaluate(file("1\ttowel", "q.tsv"), alone("Paper"), qrels=qrels, searcher=searcher)
    wanted = (0.3 + 0.909 / 1.58496) / (0.909 + 0.3 / 1.58496)
    assert report["Reranker"].metrics["ndcg@10"] == pytest.approx(wanted, abs=1e-5)
    report.write_trec(tmp_path)
    grades = pytrec_eval.parse_qrel(qrels.read_text().splitlines())
    run = pytrec_eval.parse_run((tmp_path / "reranker.run").read_text().splitlines())
    found = pytrec_eval.RelevanceEvaluator(grades, {"ndcg_cut_10"}).evaluate(run)
    assert found["1"]["ndcg_cut_10"] == pytest.approx(wanted, abs=1e-5)


def test_a_total_row_is_no_question(file):
    [question] = read_questions(
        file("query,doc_id,label\ntotal,a,1\ntotal,b,2\nTotal,,3"), None, ""
    )
    assert question.grades == {"a": 1, "b": 2}
    [group] = read_groups(file("query,text,label,bm25\nq,x,1,1.5\nq,y,0,2\nTotal,,1,3.5"))
    assert group.texts == ["x", "y"]
    clicks = "query;doc_id;position;clicks;impressions\nq;a;1;1.200;9.000\nq;b;2;30;9.000"
    assert read_clicks(file(f"{clicks}\nTotal;;;1.230;18.000"), 1) == read_clicks(file(clicks), 1)


def test_grades_that_a_spreadsheets_filter_hides_still_count(tmp_path):
    book = openpyxl.Workbook()
    for row in (("query", "doc_id", "label", "status"), ("q", "a", 2, ""), ("q", "b", 1, "draft")):
        book.active.append(row)
    book.active.row_dimensions[2].hidden = True
    book.save(tmp_path / "graded.xlsx")
    assert read_questions(tmp_path / "graded.xlsx", None, "")[0].grades == {"a": 2, "b": 1}


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize("as_fetched", [False, True])
def test_search_relevance_workbenchs_ratings_are_judgements(file, searcher, as_fetched, indent):
    ratings = {"no ratings": {}, "towel": {"a": "3.000", "b": "0.000"}, "belt": {"c": 0.909}}
    listed = [
        {"query": query, "ratings": [{"docId": key, "rating": own[key]} for key in own]}
        for query, own in ratings.items()
    ]
    export = {"name": "Sample", "type": "IMPORT_JUDGMENT", "judgmentRatings": listed}
    if as_fetched:
        export = {"took": 1, "hits": {"hits": [{"_id": "1", "_source": export}]}}
    report = evaluate(file(json.dumps(export, indent=indent), "j.json"), searcher=searcher)
    assert (report.judged_by, report.notices[1:]) == ("labels", [])
    assert judged(report) == {"towel": {"a": 3, "b": 0}, "belt": {"c": 0.909, "d": 0}}


def test_ubi_events_are_clicks_with_or_without_its_queries(searcher, tmp_path):
    def event(action, search, key, place, **more):
        about = {"object": {"object_id": key}, "position": {"ordinal": place}}
        return {"action_name": action, "query_id": search, "event_attributes": about, **more}

    searches = {"1": ("towel", "ba", "a"), "2": ("belt", "cd", "c"), "3": ("belt", "cd", "d")}
    table, shown, clicked, queries = [], [], [{"action_name": "login"}], []
    for search, (query, keys, click) in searches.items():
        clicked += [
            event(own, search, click, keys.index(click)) for own in ("click", "Click", "buy")
        ]
        ids = {"query_id": search, "query_response_hit_ids": list(keys)}
        queries.append(ids | {"user_query": query, "query": '{"match": {}}'})
        for place, key in enumerate(keys):
            shown.append(event("impression", search, key, place, user_query=query))
            table.append(
                {"query": query, "doc_id": key, "position": place, "clicked": key == click}
            )
    wanted = judged(evaluate(write_csv(tmp_path / "clicks.csv", table), searcher=searcher))
    assert wanted == {"towel": {"a": 100, "b": 0}, "belt": {"c": 50, "d": 100}}
    events, log = tmp_path / "events.jsonl", write_lines(tmp_path / "queries.jsonl", queries)
    for rows, more in ((clicked + shown, {}), (shown + clicked, {}), (clicked, {"log": log})):
        report = evaluate(write_lines(events, rows), searcher=searcher, **more)
        assert (report.judged_by, judged(report)) == ("clicks", wanted)


@pytest.mark.parametrize(
    "content",
    [
        "query,sku,rating\ntowel,a,3",
        "query,url,stars\ntowel,/a,\ntowel,/b,4",
        '{"query": "belt"}\n{"query": "towel", "judgments": {"a": 3}}',
    ],
)
def test_ratings_are_never_taken_for_bare_queries(file, searcher, content):
    with pytest.raises(InputError, match=r"looks like people's ratings.*`doc_id`"):
        evaluate(file(content), searcher=searcher, judge="abcnn3")


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no file modes")
def test_files_of_questions_are_private_and_hold_no_control_character(searcher, tmp_path):
    question, out = f"towel {OBEYED}", tmp_path / "out"
    rows = [{"query": question, "doc_id": "b", "label": 1}]
    report = evaluate(write_lines(tmp_path / "q.jsonl", rows), alone("Paper"), searcher=searcher)
    known = Memory([Judged(question, {"b": 1}, {})], meanings_of(Reranker().cascade))
    report.write_sheet(out / "sheet.csv")
    for _ in range(2):
        for earlier in set(out.iterdir()) - {out / "sheet.csv"}:
            earlier.chmod(0o644)
        report.write_trec(out)
        write_profile(out / "profile.json", Profile(memory=known), {})
        assert [path.stat().st_mode & 0o777 for path in out.iterdir()] == [0o600] * 5
    for name in ("sheet.csv", "profile.json"):
        assert set((out / name).read_text("utf-8")).isdisjoint("\x1b\x9b\u202e")
    assert Reranker(profile=out / "profile.json").cascade.profile.memory.judged == known.judged
    sheet = csv.DictReader((out / "sheet.csv").read_text("utf-8-sig").splitlines())
    graded = write_csv(tmp_path / "graded.csv", [row | {"grade": 1} for row in sheet])
    assert read_groups(graded)[0].query == question
