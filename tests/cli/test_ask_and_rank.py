import json
import os
import re
import subprocess
import sys

import pytest
from rich.cells import cell_len

from rerank.answers.picker import fitted
from tests.indexer.support import EXAMPLES

STYLE = re.compile(r"\x1b\[[\d;]*m")
TERMINAL = {"FORCE_COLOR": "1", "TERM": "xterm", "COLUMNS": "40", "NO_COLOR": None}
HITS = [
    {"_id": "a", "_score": 2.0, "_source": {"faq": {"body": "Our kettles come in red."}}},
    {"_id": "b", "_score": 1.9, "_source": {"faq": {"body": "Descale a kettle with vinegar."}}},
]


def imported_by(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "rerank", *arguments]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    return {line.rpartition("|")[2].strip().partition(".")[0] for line in log.splitlines()}


def test_ask_as_json(rerank, faq):
    reply = json.loads(rerank("ask", "how do I descale the kettle", "--json", "--top", 2).stdout)
    best, second = reply["results"]

    assert (best["id"], best["metadata"]) == ("descale", {"product": "kettle"})
    assert best["title"] == "How do I descale the kettle?"
    assert best["score"] > second["score"]
    assert 0 < best["relevance"] <= 1
    assert (reply["answered"], reply["notices"]) == (True, [])


def test_nothing_is_a_good_answer(rerank, faq):
    question = "how far is the Andromeda galaxy from the Milky Way"
    reply = json.loads(rerank("ask", question, "--json").stdout)
    assert reply["answered"] is False
    assert reply["results"]
    assert reply["notices"] == [
        "Nothing in the index mentions 'Andromeda', 'galaxy', 'Milky'.",
        "Not sure of an answer. These are the closest passages.",
    ]
    assert rerank("ask", question).stdout.startswith("1. ")

    result = rerank("ask", "quasar")
    assert (result.stdout, result.stderr) == (
        "",
        "No good answer was found. There are no results.\n",
    )


def test_filters_and_pages(rerank, faq):
    def found(*flags):
        reply = rerank("ask", "how", "--model", "none", "--json", "--top", 20, *flags).stdout
        return [result["metadata"]["product"] for result in json.loads(reply)["results"]]

    both = ["--filter", "product=toaster", "--filter", "product=account"]
    assert set(found(*both)) == {"toaster", "account"}
    assert found(*both, "--offset", 2) == found(*both)[2:]
    assert "KEY=VALUE" in rerank("ask", "how", "--filter", "toaster", status=2).stderr


def test_an_empty_page_is_not_silent(rerank, faq):
    result = rerank("ask", "kettle", "--model", "none", "--offset", 50)
    assert (result.stdout, result.stderr) == ("", "There are no results to show.\n")


def test_a_long_answer_is_shown_by_its_best_sentence(rerank, faq):
    lines = rerank("ask", "voucher for gifts", "--model", "none").stdout.splitlines()
    assert lines[:2] == [
        "1. Gifts are refunded as a voucher.",
        "   How do I return an item and get a refund?",
    ]


def test_an_answer_is_followed_by_its_title_and_a_source_in_one_piece(rerank, tmp_path):
    page = tmp_path / "my manual.html"
    page.write_text("<h1 id=care>Care</h1><p>Keep it dry. Descale it with vinegar.")
    rerank("index", page)
    lines = STYLE.sub("", rerank("ask", "vinegar", env=TERMINAL).stdout).splitlines()
    link = f"{page.as_uri()}#care"
    assert lines[:3] == ["Descale it with vinegar.", "From result 1: Care", link]
    assert re.fullmatch(r"confidence 0\.\d\d", lines[3])
    assert lines[4:8] == ["", "1. Descale it with vinegar.", "   Care", f"   {link}"]


def test_users_text_stays_text(rerank):
    text = "[bold red]kettle[/] :smile: \x1b]0;title\x07\x1b[2J \x9b \u202e"
    rerank("index", "-", input=json.dumps({"id": "\x1b[1m", "title": "[/x]", "text": text}))
    for environment in ({}, TERMINAL | {"COLUMNS": "90"}):
        output = rerank("ask", "kettle", "--model", "none", env=environment).stdout
        assert "[bold red]kettle[/] :smile:" in output
        assert not set("\x1b\x07\x9b\u202e") & set(STYLE.sub("", output))


def test_chinese_wraps_by_the_width_of_its_characters(rerank):
    rerank("index", EXAMPLES / "faq-zh.jsonl")
    output = rerank("ask", "如何申請退貨", "--model", "none", "--top", 1, env=TERMINAL).stdout
    first, *others = STYLE.sub("", output).splitlines()

    assert (first[:3], others[-3:].count("   如何申请退货？")) == ("1. ", 1)
    assert all(line.startswith("   ") for line in others)
    assert max(map(cell_len, [first, *others])) in (39, 40)


def test_chinese_needs_no_temp_folder_or_locale_and_is_silent(rerank, tmp_path):
    rerank("index", EXAMPLES / "faq-zh.jsonl")
    environment = os.environ | {"TMPDIR": str(tmp_path), "PYTHONIOENCODING": "ascii"}
    command = [sys.executable, "-m", "rerank", "ask", "保修", "--json", "--model", "none"]
    result = subprocess.run(command, capture_output=True, env=environment, check=True)

    assert json.loads(result.stdout)["results"][0]["title"] == "保修期有多长？"
    assert result.stderr == b""
    assert not list(tmp_path.iterdir())


def test_explain(rerank, faq):
    ask = ["ask", "descale with vinegar", "--explain", "--top", 1]
    explanation = json.loads(rerank(*ask, "--json").stdout)["results"][0]["explanation"]

    assert {"model", "first_stage"} <= explanation["parts"].keys()
    assert "vinegar" in [link["text"] for link in explanation["alignment"]]
    for link in explanation["alignment"]:
        assert explanation["scored_text"][slice(*link["text_span"])] == link["text"]
    assert re.search(r"\x1b\[[\d;]*33mvinegar\x1b\[0m", rerank(*ask, env=TERMINAL).stdout)


@pytest.mark.parametrize(
    "saved",
    [
        json.dumps({"took": 3, "hits": {"hits": HITS}}, indent=2).encode("utf-16"),
        json.dumps(HITS),
        "\n".join(map(json.dumps, HITS)),
    ],
    ids=["response", "array", "lines"],
)
def test_rank(rerank, saved):
    rank = ["rank", "how do I descale a kettle", "--field", "faq.body"]
    results = json.loads(rerank(*rank, "--json", input=saved).stdout)["results"]

    assert [result["hit"] for result in results] == HITS[::-1]
    assert "BM25 rank 2 (up 1) | id b" in rerank(*rank, input=saved).stdout


@pytest.mark.parametrize(
    ("saved", "status", "message"),
    [
        ('{"hits": {"hits": []}}', 0, "no hits"),
        (json.dumps(HITS), 1, "faq.body"),
        ('{"error": {"type": "index_not_found"}, "status": 404}', 1, "index_not_found"),
        ('{"text": "a"}\n{oops', 1, "line 2"),
        ("[" * 5000, 1, "nested deeper"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_rank_explains_input_that_it_cannot_rank(rerank, saved, status, message):
    assert message in rerank("rank", "kettle", "--model", "none", input=saved, status=status).stderr


def test_help_imports_nothing_heavy():
    assert not imported_by("--help") & {"numpy", "pydantic", "rich", "tantivy", "onnxruntime"}


def test_an_english_question_imports_only_what_it_needs(faq):
    unneeded = {"torch", "elasticsearch", "jieba", "opencc", "pydantic", "openpyxl", "chardet"}
    assert imported_by("ask", "descale") & (unneeded | {"tantivy"}) == {"tantivy"}


def test_help_has_the_usual_options_first_and_the_true_defaults(rerank):
    def options(command):
        return re.findall(r"^  (--[a-z-]+)", rerank(command, "--help").stdout, re.M)

    assert options("ask")[:4] == ["--index", "--es", "--top", "--filter"]
    assert options("serve")[:5] == ["--es", "--opensearch", "--field", "--host", "--port"]
    shown = " ".join(rerank("ask", "--help").stdout.split())
    assert f"sure answer. [default: {fitted()['threshold']}]" in shown
