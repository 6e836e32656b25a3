"""`evaluate` and `tune` in other languages than English."""

import json

import pytest
from click.testing import CliRunner

from rerank import InputError, Reranker, Searcher, evaluate, tune
from rerank.cli import main
from tests.labelled import write_csv

THINGS = ["Wasserkocher", "Computer", "Klavier", "Fahrrad", "Reisepass", "Traktor"]
WORDINGS = [
    "mein {} ist kaputt",
    "Hilfe, {} kaputt",
    "{} schon wieder kaputt",
    "was tun: {} kaputt",
]


@pytest.mark.parametrize("flags", [[], ["--language", "de-AT"]])
def test_the_memory_compares_questions_in_their_language(tmp_path, flags):
    articles = [
        {"id": n, "text": f"Wenn etwas kaputt ist, hilft der Artikel {n}."} for n in range(6)
    ]
    Searcher("hilfe").add(articles)
    rows = [{"query": own.format(t), "doc_id": n} for n, t in enumerate(THINGS) for own in WORDINGS]
    judged, out = write_csv(tmp_path / "judged.csv", rows), tmp_path / "profile.json"
    arguments = ["tune", judged, "--index", "hilfe", "--out", out, *flags]
    done = CliRunner().invoke(main, list(map(str, arguments)))
    assert json.loads(out.read_text())["language"] == "de", done.output
    ranking = Reranker(profile=out).rank("mein Rechner ist kaputt", articles)
    assert max(ranking, key=lambda hit: hit.parts["memory"]).id == THINGS.index("Computer")


def test_a_named_language_reaches_bm25_and_the_model(tmp_path):
    texts = {"Zeitung": 1, "Haus": 0, "Garten": 0}
    rows = [
        {"query": f"Zeitungen {n}", "text": text, "label": label}
        for n in range(20)
        for text, label in texts.items()
    ]
    path = write_csv(tmp_path / "labels.csv", rows)
    assert [own.metrics["p@1"] for own in evaluate(path, language="de").systems] == [1, 1]
    unstemmed, unread = evaluate(path, language="sw").systems  # which has no pack
    assert unstemmed.metrics == unread.metrics and unread.metrics["p@1"] < 1
    result = tune(path, tmp_path / "profile.json", language="sw")
    assert not result.written and "ranked none" in result.reason and "language" in result.reason
    with pytest.raises(InputError, match="ISO 639"):
        evaluate(path, language="German")
