"""A verdict from a query log, from clicks or from a graded sheet, on a team's own search."""

import csv
import json
from random import Random

import pytest
from click.testing import CliRunner
from elasticsearch.helpers import bulk

from rerank import InputError, Reranker, Searcher, evaluate
from rerank.cli import main
from rerank.evaluation.labels.datasets import read_groups
from rerank.evaluation.labels.judgements import read_questions
from rerank.training.from_index import labelled_groups
from tests.encoders import save_encoder
from tests.labelled import write_csv
from tests.service.harness import Stars, running

TOPICS = [f"topic{n}x" for n in range(40)]
# For each topic, BM25's order is 0 to 4, and the stars rise with it.
RECORDS = [
    {"id": f"00{topic}-{n}", "text": f"={topic}{' filler' * 2 * n} {'*' * 10 * n}"}
    for topic in TOPICS
    for n in range(5)
]


class Dislikes(Stars):
    def score(self, query, texts):
        return [-score for score in super().score(query, texts)]


@pytest.fixture
def searcher():
    searcher = Searcher("faq")
    searcher.add(RECORDS)
    return searcher


@pytest.fixture
def queries(tmp_path):
    path = tmp_path / "queries.txt"
    path.write_text("\n".join(f"{topic}, please" for topic in TOPICS * 2))
    return path


def test_a_judge_stands_in_for_labels(searcher, queries):
    models = {"good": Reranker(Stars(), first_stage_weight=0.85), "bad": Reranker(Stars())}
    report = evaluate(queries, models, searcher=searcher, judge=Dislikes())
    assert (report.judged_by, report.data["answerable"]) == ("model", 40)
    assert "model-judged" in report.caution and "flatters" in report.caution
    assert report["bad"].gains["ndcg@10"].high < 0
    assert (report["good"].moved.first_hit, report["bad"].moved.first_hit) == (0, 1)


def test_the_judge_stops_when_its_time_is_up(searcher, queries):
    judge = Stars()
    report = evaluate(queries, searcher=searcher, judge=judge, minutes=0)
    assert len(judge.calls) == report.data["answerable"] == 1


def test_the_command_needs_only_a_query_log(searcher, queries):
    arguments = ["evaluate", str(queries), "--index", "faq", "--judge", "abcnn3"]
    output = CliRunner().invoke(main, arguments).stdout
    for part in ("40 were model-judged", "first hit for", "Most hurt"):
        assert part in output


def test_a_sheet_is_safe_to_open_and_is_read_back(searcher, queries, tmp_path):
    report, sheet = evaluate(queries, Stars(), searcher=searcher, judge=Stars()), tmp_path / "a.csv"
    report.write_sheet(sheet)
    with pytest.raises(InputError, match="may hold grades"):
        report.write_sheet(sheet)
    with pytest.raises(InputError, match="no grades yet"):
        evaluate(sheet)
    rows = list(csv.DictReader(sheet.open(encoding="utf-8-sig")))
    assert {(row["text"][:2], row["doc_id"][:3], row["grade"]) for row in rows} == {
        ("'=", "'00", "")
    }

    for row in rows[:50]:
        row["grade"] = int(row["doc_id"].endswith("4"))
    write_csv(sheet, rows)
    assert read_groups(sheet)[0].texts[0].startswith("=topic")  # as `train` reads it
    for place in ({}, {"searcher": searcher}):
        graded = evaluate(sheet, Stars(), **place)
        assert (graded.data["answerable"], graded["Stars"].metrics["p@1"]) == (10, 1)


@pytest.fixture
def clicks(tmp_path):
    """Each position's result is a little better than the one above, and is seen far less."""
    random = Random(0)
    rows = [
        {
            "session_id": session,
            "query": topic,
            "doc_id": f"00{topic}-{n}",
            "position": n + 1,
            "clicked": int(random.random() < (0.3 + 0.15 * n) / (n + 1)),
        }
        for topic in TOPICS
        for session in range(50)
        for n in range(5)
    ]
    return write_csv(tmp_path / "clicks.csv", rows), rows


def test_clicks_are_corrected_for_position(searcher, clicks):
    corrected, raw = (
        evaluate(clicks[0], Stars(), searcher=searcher, position_bias=bias) for bias in (1, 0)
    )
    assert corrected.judged_by == "clicks"
    assert raw["Stars"].gains["ndcg@10"].high < 0 < corrected["Stars"].gains["ndcg@10"].low


def test_a_result_that_was_never_shown_does_not_count_against_a_model(searcher, tmp_path):
    rows = [
        {"query": topic, "doc_id": f"00{topic}-{n}", "rank": n, "clicks": n * 5, "impressions": 9}
        for topic in TOPICS
        for n in range(2)
    ]
    report = evaluate(write_csv(tmp_path / "log.csv", rows), Stars(), searcher=searcher)
    assert report["Stars"].metrics == {"ndcg@10": pytest.approx(1)}


def test_clicks_become_labelled_texts_to_train_on(searcher, clicks, tmp_path):
    groups = labelled_groups(clicks[0], searcher, 1)
    stars = {label: [] for label in (0, 1)}
    for group in groups:
        for text, label in zip(group.texts, group.labels, strict=True):
            stars[label].append(text.count("*"))
    assert sum(stars[1]) / len(stars[1]) > 2 * sum(stars[0]) / len(stars[0])

    out = tmp_path / "model"
    arguments = [clicks[0], "--index", "faq", "--out", out, "--epochs", 1, "--cache", tmp_path]
    result = CliRunner().invoke(main, ["train", *map(str, arguments)])
    assert result.exit_code == 0, result.output
    assert len(Reranker(out).rank("kettle", ["a kettle"])) == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda row: row | {"clicked": 0}, "has no click"),
        (lambda row: row | {"clicked": 1}, "Every row"),
        (lambda row: row | {"clicked": "maybe"}, "line 2 has 'maybe' as clicked"),
        (lambda row: {k: row[k] for k in row if k != "clicked"}, "no 'clicked'"),
        (lambda row: {k: row[k] for k in row if k != "position"}, "no 'position'"),
        (lambda row: {"query": "q", "doc_id": "1", "stars": 0}, "'stars', which looks like"),
    ],
)
def test_a_log_that_cannot_be_read_as_meant_is_refused(searcher, clicks, change, message):
    write_csv(clicks[0], list(map(change, clicks[1][:20])))
    with pytest.raises(InputError, match=message):
        evaluate(clicks[0], searcher=searcher)


def test_an_empty_or_overlong_query_in_a_click_log_is_a_bad_row(searcher, clicks):
    rows = clicks[1][:500]
    wanted = evaluate(write_csv(clicks[0], rows), searcher=searcher)
    bad = [rows[0] | {"query": query} for query in (" ", "x" * 100_001)]
    report = evaluate(write_csv(clicks[0], bad + rows), searcher=searcher)
    assert report.systems[1].metrics == wanted.systems[1].metrics
    assert "line 2 was left out: its query is empty" in report.notices[-2]
    assert "line 3 was left out: its query is over 100,000" in report.notices[-1]


def test_a_label_that_is_not_used_is_named(searcher, clicks):
    write_csv(clicks[0], [row | {"purchased": 0} for row in clicks[1][:500]])
    assert "'purchased' looks like a label" in evaluate(clicks[0], searcher=searcher).notices[-1]


def test_topics_with_tabs_and_qrels_with_comments(tmp_path):
    topics, qrels = tmp_path / "topics.txt", tmp_path / "qrels.txt"
    topics.write_text("1\twhat, then?\n2\tthe second\n")
    qrels.write_text("# made by us\n1 0 a 2\n# more\n2 0 b 1 # sure\n")
    read = [(one.text, one.grades) for one in read_questions(topics, qrels, "test")]
    assert read == [("what, then?", {"a": 2}), ("the second", {"b": 1})]
    topics.write_text("1\tone\n2\ttwo\n1\tanother\n")
    with pytest.raises(InputError, match=r"line 3 has the id '1'.*line 1"):
        read_questions(topics, qrels, "test")


def test_their_search_is_ranked_as_the_proxy_ranks_it(es_client, es_url, es_index, tmp_path):
    documents = (
        {"_index": es_index, "_id": one["id"], "body": one["text"], "sold": one["id"][-1] == "3"}
        for one in RECORDS
    )
    bulk(es_client, documents, refresh=True)
    boost = {"filter": {"term": {"sold": True}}, "weight": 0.01}
    body = {
        "query": {
            "function_score": {"query": {"match": {"body": "{{query}}"}}, "functions": [boost]}
        }
    }
    template, queries = tmp_path / "search.json", tmp_path / "queries.txt"
    template.write_text(json.dumps(body))
    queries.write_text('topic1x "}}, \\1 {{query}}\ntopic2x')
    place = {"searcher": Searcher(es_index, es=es_url), "search": template, "judge": Stars()}

    theirs, ours = (
        system.ranked[1].text_ids for system in evaluate(queries, Stars(), **place).systems
    )
    asked = json.loads(json.dumps(body).replace("{{query}}", "topic2x"))
    with running(Stars(), es=es_url) as proxy:
        replies = (
            proxy.post(f"/{es_index}/_search?rerank_depth={n}", json=asked) for n in (0, 100)
        )
        assert [theirs, ours] == [[h["_id"] for h in r.json()["hits"]["hits"]] for r in replies]
    assert [key[-1] for key in ours] == list("42103")

    for wrong, message in (
        (json.dumps(body | {"sort": ["sold"]}), "reason `sort`"),
        (json.dumps(body | {"nonsense": 1}), "nonsense"),
        ('{"query": {"match": {"body": {{query}}}}}', "inside quotes"),
    ):
        template.write_text(wrong)
        with pytest.raises(InputError, match=message):
            evaluate(queries, Stars(), **place)


def test_columns_and_the_questions_vector_fill_a_searchs_placeholders(
    knn_url, es_client, es_index, tmp_path
):
    encoder = Reranker(encoder=save_encoder(tmp_path / "encoder"))
    fields = {
        "team": {"type": "keyword"},
        "v": {"type": "dense_vector", "index_options": {"type": "flat"}},
    }
    es_client.indices.create(index=es_index, mappings={"properties": fields})
    texts = {"a1": "kettle parcel", "a2": "kettle descale", "b3": "kettle warranty"}
    vector = encoder.cascade.encoder.scorer.question
    documents = (
        {"_id": key, "text": text, "team": key[0], "year": int(key[1]), "v": vector(text).tolist()}
        for key, text in texts.items()
    )
    bulk(es_client, documents, index=es_index, refresh=True)
    template, searcher = tmp_path / "search.json", Searcher(es_index, es=knn_url, field="text")
    rows = [
        {"query": "kettle chalky", "teams": ["a"], "since": 2, "doc_id": "a2"},
        {"query": "kettle chalky", "teams": ["a", "b"], "since": 1, "doc_id": "a2"},
    ]
    (lines := tmp_path / "q.jsonl").write_text("\n".join(map(json.dumps, rows)))
    table = write_csv(
        tmp_path / "q.csv", [row | {"teams": json.dumps(row["teams"])} for row in rows]
    )

    def found(body, queries=lines, model=encoder):
        template.write_text(json.dumps(body))
        report = evaluate(queries, model, searcher=searcher, search=template)
        return [group.text_ids for group in report.systems[0].ranked]

    allowed = [{"terms": {"team": "{{teams}}"}}, {"range": {"year": {"gte": "{{since}}"}}}]
    words = {"query": {"bool": {"must": {"match": {"text": "{{query}}"}}, "filter": allowed}}}
    assert found(words) == found(words, table) == [["a2"], ["a1", "a2", "b3"]]
    knn = {"knn": {"field": "v", "query_vector": "{{vector}}", "k": 1, "num_candidates": 9}}
    assert found(knn) == [["a2"]]
    with pytest.raises(InputError, match="--encoder"):
        found(knn, model="decatt")
    allowed.append({"term": {"team": "{{team}}"}})
    with pytest.raises(InputError, match=r"\{\{team\}\}, and .*line 1 has no such column"):
        found(words)
    allowed[-1] = {"term": {"team": "nobody"}}
    with pytest.raises(InputError, match="found nothing for any of the 2"):
        found(words)
