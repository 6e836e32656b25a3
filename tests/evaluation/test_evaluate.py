import json

import pytest
import pytrec_eval
from click.testing import CliRunner

from rerank import InputError, Reranker, Searcher, evaluate
from rerank.cli import main
from tests.labelled import CORPUS, pair_rows, question_rows, write_beir, write_csv, write_lines


class Likes:
    def __init__(self, word):
        self.word = word

    def score(self, query, texts):
        return [3.0 if self.word in text else -3.0 for text in texts]


def alone(word):
    return Reranker(Likes(word), first_stage_weight=0)


def run(*arguments):
    return CliRunner().invoke(main, ["evaluate", *map(str, arguments)])


@pytest.fixture
def questions(tmp_path):
    unanswerable = [{"query": f"none {n}", "text": "bad", "label": 0} for n in range(10)]
    return write_csv(tmp_path / "questions.csv", question_rows(40) + unanswerable)


def test_models_are_compared_with_bm25_on_the_same_questions(questions):
    report = evaluate(questions, {"right": alone("good"), "wrong": alone("bad")})
    assert report.data == {
        "questions": 50, "answerable": 40, "candidates": 130, "first_stage_recall": 1,
    }  # fmt: skip
    assert [system.metrics["p@1"] for system in report.systems] == [0, 1, 0]
    assert report["wrong"].gains["map"].high < 0 < report["right"].gains["map"].low
    assert 0 < report["right"].latency.median <= report["right"].latency.p95
    assert list(report) == ["BM25", "right", "wrong"]
    changes = report.changes("right", 2)
    assert [one["first_after"][-4:] for one in changes["helped"]] == ["good", "good"]
    assert changes["hurt"] == []
    assert json.loads(json.dumps(report.to_dict(2)))["systems"][1]["helped"] == changes["helped"]


def test_answer_triggering_counts_the_questions_that_have_no_answer(questions):
    answering = evaluate(questions, alone("good"), threshold=0.01).systems[1].answering
    assert (answering.current.precision, answering.current.recall) == (0.8, 1)
    assert answering.suggested.f1 == 1
    assert 0.05 < answering.suggested.threshold < 0.95
    assert answering.calibration["ece"] == pytest.approx(0.0474, abs=1e-4)  # sigmoid(-3)


def test_a_model_that_ties_everything_gains_nothing_from_the_files_order(tmp_path):
    rows = [
        {"query": f"q{n}", "text": text, "label": int(text == "a"), "bm25": 1}
        for n in range(200)
        for text in "abcd"
    ]
    report = evaluate(write_csv(tmp_path / "a.csv", rows), Likes("never there"))
    assert 0.15 < report.systems[1].metrics["p@1"] < 0.35


def test_passages_that_share_a_documents_id_each_count(tmp_path):
    rows = [
        {"query": "q", "doc_id": "d1", "text": text, "label": int(text == "b"), "bm25": score}
        for text, score in (("a", 3), ("b", 2), ("c", 1))
    ]
    report = evaluate(write_csv(tmp_path / "a.csv", rows), alone("b"))
    assert report.data["first_stage_recall"] == 1
    assert [system.metrics["mrr"] for system in report.systems] == [0.5, 1]


def test_other_qrels_for_a_beir_folder_need_no_index(tmp_path):
    (tmp_path / "mine.txt").write_text("q1 0 d2 1\n")
    result = run(write_beir(tmp_path), "--qrels", tmp_path / "mine.txt", "--json")
    assert result.exit_code == 0, result.output
    report = json.loads(result.stdout)
    assert (report["metric"], report["systems"][0]["metrics"]["mrr"]) == ("ndcg@10", 0.5)


def test_trec_eval_gives_the_reports_figures_from_its_files(tmp_path):
    report = evaluate(write_beir(tmp_path), {"my/model": alone("warranty")}, depth=5)
    assert report.data["first_stage_recall"] == 0.25
    assert report["my/model"].metrics["map"] == 0.125  # a question with no hit still counts
    report.write_trec(tmp_path / "trec")
    qrels = pytrec_eval.parse_qrel((tmp_path / "trec" / "qrels.txt").read_text().splitlines())
    for name, file in (("BM25", "bm25.run"), ("my/model", "my-model.run")):
        ranks = pytrec_eval.parse_run((tmp_path / "trec" / file).read_text().splitlines())
        found = pytrec_eval.RelevanceEvaluator(qrels, {"ndcg_cut_10"}).evaluate(ranks)
        total = sum(one["ndcg_cut_10"] for one in found.values())
        assert total / len(qrels) == pytest.approx(report[name].metrics["ndcg@10"])


@pytest.mark.parametrize("split", [None, "sentences"])
def test_a_live_index_is_judged_by_document(tmp_path, split):
    searcher = Searcher("faq")
    searcher.add(CORPUS, split=split)
    report = evaluate(write_beir(tmp_path), alone("warranty"), searcher=searcher)
    # BM25 keeps its own hits. The model also gets those of the widened search.
    assert [system.metrics["map"] for system in report.systems] == pytest.approx([0.25, 19 / 24])
    assert report.systems[0].latency.median > 0


def test_judgements_of_other_ids_are_an_error_not_a_zero(tmp_path):
    Searcher("faq").add(CORPUS)
    path = write_lines(tmp_path / "q.jsonl", [{"query": "kettle", "relevant_ids": ["DOC-1"]}])
    result = run(path, "--index", "faq", "--model", "none")
    assert result.exit_code == 1
    assert "ids such as 'DOC-1'" in result.stderr


def test_an_index_that_rerank_did_not_create_is_read_by_field(
    tmp_path, es_client, es_url, es_index
):
    for row in CORPUS:
        es_client.index(index=es_index, id=row["_id"], document={"faq": {"body": row["text"]}})
    es_client.indices.refresh(index=es_index)
    where = [write_beir(tmp_path), "--es", es_url, "--index", es_index, "--json"]
    result = run(*where, "--field", "faq.body")
    assert result.exit_code == 0, result.output
    bm25, widened = (system["metrics"]["map"] for system in json.loads(result.stdout)["systems"])
    assert bm25 == 0.25 < widened
    assert "faq.body" in run(*where, "--field", "body").stderr


def test_the_command_prints_a_table_and_writes_its_files(questions, tmp_path):
    plot = tmp_path / "plots" / "quality.svg"
    result = run(questions, "--changes", 1, "--plot", plot, "--trec", tmp_path, "--limit", 32)
    assert result.exit_code == 0, result.output
    assert result.stdout.startswith("32 questions")
    for expected in ("nDCG@10", "\nBM25 ", "\ndecatt ", "suggested", "Most hurt by decatt"):
        assert expected in result.stdout
    assert "decatt" in plot.read_text()
    assert (tmp_path / "decatt.run").read_text().split()[1] == "Q0"


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([{"query": "q", "text": "t", "label": 1}], {}, "every order scores the same"),
        (pair_rows(3), {}, "name a classifier"),
        (question_rows(1), {"metric": "ndcg"}, "Choose from: map"),
        (question_rows(1), {"limit": 0}, "limit must be"),
        (question_rows(1), {"qrels": "qrels.txt"}, "need an index"),
        (question_rows(1), {"depth": 2}, "has its own candidates"),
        ([{"query": "q", "positive": ""}], {}, "every order scores the same"),
    ],
)
def test_what_cannot_be_measured_is_refused(tmp_path, rows, options, message):
    with pytest.raises(InputError, match=message):
        evaluate(write_csv(tmp_path / "a.csv", rows), alone("good"), **options)
