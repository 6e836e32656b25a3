"""`evaluate` on `ask`'s answer: right first, kept against refused, and a threshold to use."""

import json
import re

import pytest
from click.testing import CliRunner

from rerank import Searcher, evaluate
from rerank.cli import main, report_printing
from tests.indexer.support import EXAMPLES
from tests.labelled import write_lines

LABELS = {
    "is the kettle dishwasher safe?": ["kettle-clean"],
    "water drips from the bottom of my kettle": ["kettle-leak"],
    "how do I empty the crumb tray?": ["toaster-crumbs"],
    "I forgot my password": ["password"],
    "how can I track my parcel?": ["tracking"],
    "how many years is the guarantee?": ["warranty"],
    "can I cancel an order?": ["returns"],  # so that one answer is wrong
    "can I change the delivery address?": [],
    "how much does the toaster weigh?": [],
    "can I boil milk in the kettle?": [],
    "how do I change my username?": [],
    "do you ship to Canada?": [],
    "quasar": [],
}


@pytest.fixture
def labels(tmp_path):
    Searcher().add(EXAMPLES / "faq.jsonl")
    rows = [{"query": query, "relevant_ids": ids} for query, ids in LABELS.items()]
    return write_lines(tmp_path / "labels.jsonl", rows)


def through_ask():
    """The share of right answers first, of those kept, and of unanswerable questions refused."""
    asked = [(Searcher().ask(query), ids) for query, ids in LABELS.items()]
    right = [ranking for ranking, ids in asked if ids and ranking.answer.id in ids]
    refused = [not ranking.answered for ranking, ids in asked if not ids]
    return len(right) / 7, sum(r.answered for r in right) / len(right), sum(refused) / 6


def test_the_figures_are_those_of_ask_before_and_after_the_suggestion(labels, monkeypatch):
    own = evaluate(labels, searcher=Searcher())["decatt"].answers
    assert (own.right_first, own.current.kept, own.current.refused) == through_ask()
    assert own.right_first == 6 / 7

    monkeypatch.setenv("RERANK_MIN_CONFIDENCE", str(own.suggested.min_confidence))
    assert (own.right_first, own.suggested.kept, own.suggested.refused) == through_ask()
    assert evaluate(labels, searcher=Searcher())["decatt"].answers.current == own.suggested


def test_a_word_that_the_index_lacks_lowers_the_confidence_as_in_ask(labels):
    query = "how do I descale the Zojirushi kettle?"
    write_lines(labels, [{"query": query, "relevant_ids": ["descale"]}])
    confidence = Searcher().ask(query).answer.confidence
    suggested = evaluate(labels, searcher=Searcher())["decatt"].answers.suggested
    assert 0.9 * confidence < suggested.min_confidence <= confidence


def test_the_command_names_the_flag_that_applies_its_suggestion(labels, monkeypatch):
    def run(*arguments):
        return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False).stdout

    command = ["evaluate", labels, "--index", "rerank-default"]
    few = run(*command)
    assert "With 30 questions or more" in few and "--min-" not in few and "\n  suggested" not in few
    monkeypatch.setattr(report_printing, "FEW_QUESTIONS", len(LABELS))
    printed, reply = run(*command), json.loads(run(*command, "--json"))
    assert re.search(r"Right first .* Right kept .* Unanswerable refused\ndecatt +0\.857", printed)
    least = re.search(r"\(--min-confidence (\S+)\)", printed)[1]
    assert float(least) == reply["systems"][1]["answers"]["suggested"]["min_confidence"]
    for least, answered in ((0, True), (1, False)):
        asked = run("ask", "I forgot my password", "--json", "--min-confidence", least)
        assert json.loads(asked)["answered"] is answered


def test_a_beir_folders_titles_are_known_as_titles(labels, tmp_path):
    (folder := tmp_path / "beir" / "qrels").mkdir(parents=True)
    corpus = [{"_id": "a", "title": "How do I descale the kettle?", "text": ""}]
    corpus.append({"_id": "b", "title": "Care", "text": "Descale the kettle with vinegar."})
    write_lines(folder.parent / "corpus.jsonl", corpus)
    write_lines(folder.parent / "queries.jsonl", [{"_id": "q", "text": corpus[0]["title"]}])
    (folder / "test.tsv").write_text("query-id\tcorpus-id\tscore\nq\tb\t1\n")
    system = evaluate(folder.parent)["decatt"]
    assert (system.metrics["p@1"], system.answers.right_first) == (0, 1)
    assert system.answers.current.refused is None
