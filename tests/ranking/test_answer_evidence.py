"""The answer has the form of one, and is sure only if it has what the question asks for."""

import itertools
import string

import pytest

from rerank import Searcher
from tests.indexer.support import EXAMPLES

OTHERS = [
    f"The {thing} is {state} in zone {n}."
    for n, (thing, state) in enumerate(
        itertools.product(
            ("queue", "bucket", "cluster", "replica", "volume", "alarm", "subnet", "role"),
            ("created", "deleted", "copied", "tagged", "shared", "moved", "renamed", "listed"),
        )
    )
]


def ask(question, records, **options):
    searcher = Searcher("manual", **options)
    searcher.add(records, replace=True)
    return searcher.ask(question)


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def test_a_quantity_beats_a_pointer_that_has_all_of_the_questions_words():
    records = [
        {
            "title": "Releases",
            "text": "For information on the maximum function timeout, see Quotas.",
        },
        {
            "title": "Settings",
            "text": "- Timeout – How long a function may run. At most 900 seconds.",
        },
    ]
    assert "900 seconds" in ask("What is the maximum function timeout?", records).answer.text


def test_a_lists_orphaned_tail_loses_to_a_sentence():
    title = "Storage > Factors That Affect Storage Performance"
    sentence = "Both system activities and database workload can affect storage performance."
    records = [
        {"title": title, "text": "- db.m5.24xlarge\n- db.r5.24xlarge\n- db.x1.32xlarge"},
        {"title": title, "text": f"{sentence}\n\nSnapshots and replicas are such activities."},
    ]
    ranking = ask("What are the factors that affect storage performance?", records)
    assert ranking.answer.text.startswith(sentence)


def test_one_row_answers_and_not_a_caption_with_the_first_rows():
    kinds = ("a target time series", "a related time series", "a forecast", "a predictor")
    rows = [
        [f"Maximum number of {what} in {kind} dataset", "25"]
        for what in ("columns", "rows")
        for kind in kinds
    ]
    rows.append(["Maximum number of columns in an item metadata dataset", "10"])
    text = f"Quotas of the import job\n\n{table(['Resource', 'Limit'], rows)}"
    ranking = ask("What is the maximum number of columns in an item metadata dataset?", [text])
    assert ranking.answer.text == f"Resource: {rows[-1][0]}\nLimit: 10"


@pytest.mark.parametrize(
    ("question", "text", "answer"),
    [
        (
            "Is ALIAS reserved?",
            "We reserve the following names. Do not use them.\n\n"
            + "".join(f"- {name}\n" for name in ["ADMIN", "ALIAS", *map("N{}".format, range(99))]),
            "We reserve the following names.\n- ALIAS",
        ),
        (
            "What is the most storage for db.t2.small?",
            "The table shows the most storage, in TiB.\n\n"
            + table(["Class", "MySQL"], [["db.t2.micro", "16"], ["db.t2.small", "64"]]),
            "The table shows the most storage, in TiB.\nClass: db.t2.small\nMySQL: 64",
        ),
    ],
    ids=["item", "row"],
)
def test_what_says_little_alone_comes_with_its_lead_in(question, text, answer):
    assert ask(question, [text]).answer.text == answer


@pytest.mark.parametrize("form", ["| `{}` | {} |", "- `{}`: {}", "{}=N\n\n{}"])
def test_a_flags_entry_is_found_beyond_the_best_hits(form):
    entry = form.format("--depth", "How many hits are ranked again, at a cost in time.")
    others = form.format("--verbose", "Print the details of each step as it is taken.")
    mentions = [f"What depth does: a depth of {n} does more than --depth 1 does." for n in range(9)]
    records = [*mentions, {"id": "options", "text": "\n\n".join([others] * 9 + [entry])}]
    ranking = ask("What does --depth do?", records)
    assert "options" not in [hit.id for hit in ranking]
    assert (ranking.answer.id, ranking.answered) == ("options", True)
    assert "ranked again" in ranking.answer.text and "verbose" not in ranking.answer.text


@pytest.mark.parametrize("form", ["Plan {}", "widget{}", "limit_{}", "part-{}"])
def test_of_rows_whose_names_differ_by_a_letter_the_named_one_answers(form, tmp_path):
    letters = itertools.product("bdk", string.ascii_lowercase + "1234")
    names = [form.format("".join(pair)) for pair in letters]
    rows = [[name, f"{n} euros", "Sold in all of our shops."] for n, name in enumerate(names, 100)]
    (tmp_path / "prices.md").write_text(f"# Prices\n\n{table(['Name', 'Price', 'Note'], rows)}")
    searcher = Searcher("prices")
    searcher.add(tmp_path / "prices.md")
    for name, price, _ in rows[::11]:
        assert price in searcher.ask(f"What is the price of {name}?").answer.text


@pytest.mark.parametrize("backend", ["embedded", "server"])
def test_a_rare_word_that_the_index_lacks_means_no_answer_and_ask_says_so(backend, request):
    options = {}
    if backend == "server":
        options = {"es": request.getfixturevalue("es_url")}
    name = request.getfixturevalue("es_index") if options else "manual"
    searcher = Searcher(name, **options)
    searcher.add([*OTHERS, "The maximum bandwidth per VPN tunnel is 1.25 Gbps."])
    assert searcher.ask("What is the maximum bandwidth of a VPN tunnel?").answered
    ranking = searcher.ask("What is the maximum bandwidth of a GRE tunnel?")
    assert (ranking.answered, ranking.notices) == (False, ["Nothing in the index mentions 'GRE'."])


@pytest.mark.parametrize(
    ("question", "entry"),
    [
        ("descale the kettle", "descale"),
        ("how do I bake bread?", None),
        ("东西几天能送到啊", "zh-delivery"),
        ("不想要了，能退货不", "zh-returns"),
        ("烤面包机多少钱", None),
    ],
)
def test_chat_messages(question, entry):
    ranking = ask(question, EXAMPLES / f"faq{'' if question.isascii() else '-zh'}.jsonl")
    assert (ranking.answer.id if ranking.answered else None) == entry


@pytest.mark.parametrize(
    ("question", "entry"),
    [("我买的东西啥时候能到啊", "zh-delivery"), ("不想要了，钱能退不", "zh-returns")],
)
def test_a_message_with_hardly_a_word_of_its_entry_still_gets_it_first(question, entry):
    ranking = ask(question, EXAMPLES / "faq-zh.jsonl")
    assert ranking[0].id == ranking.answer.id == entry


@pytest.mark.parametrize(
    "question", ["how do I descale it?", "how do I bake bread?", "error E-4472", "order of tea"]
)
def test_answered_follows_from_the_confidence_that_is_shown(question, monkeypatch):
    confidence = ask(question, EXAMPLES / "faq.jsonl").answer.confidence
    assert confidence == float(f"{confidence:.2f}")
    for least in (0, confidence, min(1, confidence + 0.01)):
        monkeypatch.setenv("RERANK_MIN_CONFIDENCE", str(least))
        assert Searcher("manual").ask(question).answered == (confidence >= least)


def test_only_the_best_answer_asks_the_index_and_only_for_a_rare_word_that_it_lacks(monkeypatch):
    searcher, calls = Searcher("faq"), []
    searcher.add(EXAMPLES / "faq.jsonl")
    monkeypatch.setattr(searcher.first_stage.index, "frequencies", lambda w: calls.append(w) or {})
    for question in ("how do I descale the kettle?", "how do I descale the samovar?"):
        assert all(hit.answer for hit in searcher.ask(question))
    assert calls == [["samovar"]]


GERMAN = [
    {"id": "size", "text": "Der Griff bleibt kühl. Der Wasserkocher fasst sieben Tassen Wasser."},
    {"id": "post", "text": "Wir liefern in drei Tagen. Der Versand ist ab 20 Euro kostenlos."},
    {"id": "care", "text": "Entkalken Sie den Wasserkocher mit Essig. Spülen Sie ihn danach aus."},
]


def test_a_language_with_a_pack_gets_answers_and_refusals():
    ranking = ask("Wie viele Tassen passen in den Wasserkocher?", GERMAN)
    assert (ranking.language, ranking.answered) == ("de", True)
    assert ranking.answer.text == "Der Wasserkocher fasst sieben Tassen Wasser."
    ranking = Searcher("manual").ask("Wer hat die Weltmeisterschaft der Frauen gewonnen?")
    assert (ranking.answered, "'Weltmeisterschaft'" in ranking.notices[-1]) == (False, True)


def test_a_language_with_no_pack_gets_an_answer_and_no_confidence():
    text = "Kahva pysyy viileänä. Vedenkeittimeen mahtuu seitsemän kupillista vettä, ja se on hyvä."
    ranking = ask("Kuinka monta kupillista vedenkeittimeen mahtuu?", [text])
    assert ranking.answer.text.startswith("Vedenkeittimeen mahtuu")
    assert (ranking.answer.confidence, ranking.answered) == (None, None)
