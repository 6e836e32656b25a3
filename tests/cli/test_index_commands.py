"""index, info, export and delete."""

import gzip
import json

import pytest

from rerank.cli.index import _FORMATS
from rerank.indexer.readers.files import FORMATS
from tests.engines import kernel_module
from tests.indexer.support import EXAMPLES

ONE_BAD_LINE = '{"id": "a", "text": "x"}\n{oops\n{"id": "c", "text": "z"}\n{"text": ""}\n'


def exported_ids(rerank, *flags):
    return [json.loads(line)["id"] for line in rerank("export", *flags).stdout.splitlines()]


def test_index_says_what_it_took(rerank, tmp_path):
    (tmp_path / "a.csv").write_bytes(
        "ID;Question;Answer\n007;Open?;The café is.\n".encode("cp1252")
    )
    result = rerank("index", tmp_path / "a.csv")

    assert result.stdout == ""
    for fact in ("cp1252", "semicolons", "text from 'answer'", "Indexed 1 record in"):
        assert fact in result.stderr
    assert set(_FORMATS) == set(FORMATS)


def test_a_bad_line_fails_the_run_and_the_others_load(rerank):
    result = rerank("index", "-", input=ONE_BAD_LINE, status=1)

    assert "standard input, line 2: it is not valid JSON" in result.stderr
    assert "Skipped 1 row with no text" in result.stderr
    assert exported_ids(rerank) == ["a", "c"]


def test_replace_needs_whole_input_or_leave(rerank, faq):
    cut_short = '[{"id": "a", "text": "x"}, {"id"'
    for content, flags in ((ONE_BAD_LINE, []), ("", []), (cut_short, ["--allow-errors"])):
        rerank("index", "-", "--replace", *flags, input=content, status=1)
        assert len(exported_ids(rerank)) == 20

    rerank("index", "-", "--replace", "--allow-errors", input=ONE_BAD_LINE)
    assert exported_ids(rerank) == ["a", "c"]


def test_records_before_the_damage_in_a_file_are_kept(rerank):
    result = rerank("index", "-", input='[{"id": "a", "text": "x"}, {"id"', status=1)
    assert "1 record(s) before that were stored" in result.stderr
    assert exported_ids(rerank) == ["a"]


def test_a_wrong_path_is_found_before_anything_loads(rerank, home):
    result = rerank("index", EXAMPLES / "faq.jsonl", "missing.csv", status=1)
    assert "no file or folder missing.csv" in result.stderr
    assert not home.exists()


def test_a_dry_run_checks_every_row_and_stores_nothing(rerank, home):
    content = (EXAMPLES / "faq.jsonl").read_bytes() + b"{oops\n"
    result = rerank("index", "-", "--dry-run", input=gzip.compress(content), status=1)

    shown = [json.loads(line) for line in result.stdout.splitlines()]
    assert (len(shown), shown[0]["title"]) == (5, "How do I descale the kettle?")
    assert "line 21" in result.stderr
    assert "Read 20 records" in result.stderr
    assert not home.exists()


def test_export_then_index_gives_the_same_records(rerank, faq):
    odd = {"text": " a\u2028b\x9b\x1b[31m 水 ", "metadata": {"id": 1, "text": [None]}, "n": 0.1}
    rerank("index", "-", "--split", "sentences", input=json.dumps(odd))
    first = rerank("export").stdout
    rerank("index", "-", "--index", "copy", input=first)

    assert rerank("export", "--index", "copy").stdout == first
    assert json.loads(first.splitlines()[-1])["text"] == odd["text"]
    assert not {"\x1b", "\x9b"} & set(first)


@pytest.mark.parametrize("answer", ["n\n", ""])
def test_delete_asks_first(rerank, faq, answer):
    assert "--yes" in rerank("delete", input=answer, status=1).stderr
    assert json.loads(rerank("info", "--json").stdout)["records"] == 20


def test_delete(rerank, faq):
    result = rerank("delete", "--id", "descale", "--id", "nope", input="y\n", status=1)
    assert "No record has the id 'nope'" in result.stderr
    assert "records     19" in rerank("info").stdout

    rerank("delete", "--yes")
    assert "no index named 'rerank-default'" in rerank("info", status=1).stderr


@pytest.mark.parametrize(
    ("model", "engine"),
    [
        ("decatt", "C kernel"),
        ("abcnn3", "C kernel"),
        ("none", "none"),
        ("someone/never-downloaded", "torch"),
        ("./missing", "none: "),
    ],
)
def test_info_names_the_engine(rerank, faq, monkeypatch, model, engine):
    kernel_module()
    monkeypatch.setenv("RERANK_MODEL", model)
    facts = json.loads(rerank("info", "--json").stdout)
    assert (facts["model"], facts["records"]) == (model, 20)
    assert facts["engine"].startswith(engine)


def test_info_names_the_engine_with_no_kernel_and_no_index(rerank, monkeypatch):
    monkeypatch.setattr("rerank.scorers.light.scorer.HAS_KERNEL", False)
    assert "engine      ONNX Runtime" in rerank("info", status=1).stdout


def test_the_commands_on_elasticsearch(rerank, es_url, es_index, monkeypatch, home):
    monkeypatch.setenv("RERANK_INDEX", es_index)
    rerank("index", EXAMPLES / "faq.jsonl", "--es", es_url)
    monkeypatch.setenv("RERANK_ES", es_url)

    assert "id kettle-clean" in rerank("ask", "dishwasher", "--model", "none").stdout
    assert len(exported_ids(rerank)) == 20
    assert "elasticsearch" in rerank("info").stdout
    rerank("delete", "--yes")
    rerank("info", status=1)
    assert not home.exists()


def test_a_load_says_only_what_applies(rerank):
    first, *others = rerank("index", EXAMPLES / "handbook").stderr.splitlines()
    assert (first, len(others)) == ("Indexed 6 records in 'rerank-default'.", 1)
    assert rerank("index", EXAMPLES / "handbook").stderr == "6 records had not changed.\n"
