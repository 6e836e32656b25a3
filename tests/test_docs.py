"""The manual's examples run, its links lead somewhere, and it names every flag."""

import re
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

from rerank.cli import main
from tests.public_surface import flags

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)


def test_the_readmes_commands_print_what_it_shows(monkeypatch):
    monkeypatch.chdir(ROOT)
    install, *commands = map(shlex.split, blocks(PAGES[0], "sh")[0].replace("\\\n", "").split("&&"))
    assert install == ["pip", "install", "."]  # .ci/run does that in a new environment
    for program, *arguments in commands:
        done = CliRunner().invoke(main, arguments, prog_name=program, env={"COLUMNS": "100"})
        assert done.exit_code == 0, done.output
    assert done.stdout.split() == blocks(PAGES[0], "text")[0].split()


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_python_examples_print_what_their_comments_say(page, monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    code = "\n".join(blocks(ROOT / page, "python"))
    exec(code, {})
    promised = re.findall(r"^print\(.*\)  # (.*)$", code, re.M)
    assert promised
    assert capsys.readouterr().out.splitlines() == promised


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def table(page, header):
    """The rows of the page's table whose first line holds `header`."""
    lines = re.search(rf"^\|.*{header}.*\n(\|.*\n)+", page.read_text("utf-8"), re.M)[0]
    names, _, *rows = ([c.strip() for c in line.split("|")[1:-1]] for line in lines.splitlines())
    return [dict(zip(names, row, strict=True)) for row in rows]


def test_the_readmes_milliseconds_are_those_of_the_benchmarks():
    rows = table(ROOT / "docs/benchmarks.md", "p50 ms \\| p99 ms")
    (speed,) = [row for row in rows if list(row.values())[:3] == ["sentences", "100", "2"]]
    columns = ["abcnn3", "with vectors", "cascade", "TinyBERT-L2, int8 ONNX", "MiniLM-L6"]
    times = [float(speed["p50 ms"]) * float(re.sub("[,×†]", "", speed[name])) for name in columns]
    shown = [list(row.values())[-1] for row in table(PAGES[0], "ms for 100 sentences")]
    assert shown == ["", speed["p50 ms"], *(f"{ms:,.0f}" for ms in times)]


def test_every_flag_is_in_the_manual():
    manual = " ".join(page.read_text("utf-8") for page in PAGES)
    named = {*re.findall(r"--[a-z-]+", manual), "ARGUMENT"}
    assert [pair for pair in flags() if pair[1] not in named and len(pair[1]) > 2] == []
