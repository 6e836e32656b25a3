"""The reference says what the code does."""

import importlib
import re
from pathlib import Path

import pytest

from rerank import fields

REFERENCE = Path(__file__).parents[2] / "docs/reference"


def page(name):
    return (REFERENCE / f"{name}.md").read_text(encoding="utf-8")


def stated_limits():
    """Each row of the limits' tables, as its description and the whole numbers of its limit."""
    rows = [line.split(" | ") for line in page("limits").splitlines() if line.startswith("| ")]
    numbers = [(row[-3], re.findall(r"\d+(?:,\d{3})*", row[-2])) for row in rows]
    return [(what, [int(n.replace(",", "")) for n in found]) for what, found in numbers]


# By row, since several limits have the same value.
ROWS = {
    "rerank.limits": {
        "MAX_QUERY_CHARACTERS": "a question$",
        "MAX_HITS": "hits in one call",
        "MAX_TEXT_CHARACTERS": "a hit's text",
        "MAX_DOCUMENTS": "documents in one request",
        "MAX_FIELDS": "fields to read",
    },
    "rerank.proxy.wire": {"MAX_NESTING": "nesting of a JSON body"},
    "rerank.service.config": {
        "MAX_BODY_BYTES": "a request's body",
        "MAX_EXPLAINED": "`explain`",
        "MAX_SEARCHES": "searches in one",
        "MAX_HEADER_BYTES": "URL and headers",
        "MAX_CONNECTIONS": "connections to one",
    },
    "rerank.indexer.limits": {
        "MAX_RECORD_CHARACTERS": "a line or a record",
        "MAX_SPLIT_CHARACTERS": "a split record",
        "MAX_NESTING": "nesting of a record",
        "MAX_ID_BYTES": "an id",
        "MAX_COLUMNS": "columns of a table",
        "MAX_WORKBOOK_BYTES": "a workbook",
        "MAX_DOCUMENT_BYTES": "a PDF or",
        "MAX_SAVED_HITS_CHARACTERS": "`rerank rank`",
        "MAX_QUERY_WORDS": "that BM25 uses",
        "MAX_FILTER_VALUES": "filter values",
    },
}


@pytest.mark.parametrize("module", ROWS)
def test_every_limit_is_in_its_row_of_the_table(module):
    limits = {k: v for k, v in vars(importlib.import_module(module)).items() if k.startswith("MAX")}
    for name, value in limits.items():
        stated = [n[0] for what, n in stated_limits() if n and re.search(ROWS[module][name], what)]
        assert stated == [
            value / {"MAX_BODY_BYTES": 2**20, "MAX_HEADER_BYTES": 2**10}.get(name, 1)
        ], name


def test_every_column_name_is_documented():
    usual = (*fields.ID_NAMES, *fields.TITLE_NAMES, *fields.TEXT_NAMES)
    assert [
        name for name in usual if name.isascii() and f"`{name}`" not in page("input-files")
    ] == []


def test_the_dry_run_shown_is_real(rerank, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("export.csv").write_bytes("ID;Question;Answer\n007;Open?;The café is.\n".encode("cp1252"))
    assert rerank("index", "export.csv", "--dry-run").output in page("input-files")


def test_the_shell_completes_flags(rerank):
    request = {
        "_RERANK_COMPLETE": "bash_complete",
        "COMP_WORDS": "rerank ask --col",
        "COMP_CWORD": "2",
    }
    assert "--collapse" in rerank(env=request).stdout
