"""The pages on the first stage say what the code does."""

import importlib
from pathlib import Path

import click
import pytest

from rerank.cli import main
from rerank.indexer import names

DOCS = Path(__file__).parents[2] / "docs"


def page(name):
    return (DOCS / f"{name}.md").read_text(encoding="utf-8")


def test_every_command_is_listed():
    commands = main.list_commands(click.Context(main))
    assert [name for name in commands if f"`rerank {name}`" not in page("command-line")] == []


@pytest.mark.parametrize("name", ["index", "ask", "rank", "info", "export", "delete"])
def test_every_flag_is_documented(name):
    text = page("command-line") + page("input-files")
    parameters = main.get_command(click.Context(main), name).params
    flags = [parameter.opts[0] for parameter in parameters if isinstance(parameter, click.Option)]
    assert [flag for flag in flags if f"`{flag}" not in text] == []


@pytest.mark.parametrize("module", ["rerank.limits", "rerank.indexer.limits"])
def test_every_limit_is_in_the_table(module):
    limits = {k: v for k, v in vars(importlib.import_module(module)).items() if k.startswith("MAX")}
    assert [name for name, value in limits.items() if f"| {value:,}" not in page("limits")] == []


def test_every_column_name_is_documented():
    usual = (*names.ID_NAMES, *names.TITLE_NAMES, *names.TEXT_NAMES)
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
