"""The manual's examples run, its links lead somewhere, and it stays short and current."""

import re
import shlex
from contextlib import closing
from pathlib import Path

import pytest
from click.testing import CliRunner

from rerank.cli import main
from tests import reference
from tests.manual import ROOT, Reader, blocks, examples

README, BENCHMARKS = ROOT / "README.md", ROOT / "docs/benchmarks.md"
MANUAL = [README, ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
PAGES = [*MANUAL, *sorted(ROOT.glob("docs/reference/*.md"))]
WITH_EXAMPLES = [page for page in PAGES[1:] if page.name != BENCHMARKS.name and [*examples(page)]]


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def test_the_readmes_commands_print_what_it_shows(monkeypatch):
    monkeypatch.chdir(ROOT)
    install, *commands = map(shlex.split, blocks(README, "sh")[0].split("&&"))
    assert install == ["pip", "install", "."]  # .ci/run does that in a new environment
    for program, *arguments in commands:
        done = CliRunner().invoke(main, arguments, prog_name=program, env={"COLUMNS": "100"})
        assert done.exit_code == 0, done.output
    assert done.stdout.split() == blocks(README, "text")[0].split()


def test_the_readmes_proxy_and_python(es_url, es_index, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with closing(Reader(monkeypatch, es_url, es_index)) as reader:
        load = "rerank index examples/shop/products.jsonl --es localhost:9200 --index shop"
        install, serve, search = blocks(README, "sh")[1].replace("YOUR-INDEX", "shop").splitlines()
        for line in (load, install, serve, search):
            reader.follow("sh", "", line)
        assert re.search('"_id":"(.*?)"', reader.output)[1] == "toaster-4"
        reader.follow("python", "", *blocks(README, "python"))


def needs_a_cluster(page):
    return any("localhost:9200" in code for *_, code in examples(page))


def follow(page, reader):
    with closing(reader):
        for example in examples(page):
            if example[2].startswith("rerank evaluate to-grade.csv"):
                grade(Path("to-grade.csv"))
            reader.follow(*example)


def grade(sheet):
    rows = enumerate(sheet.read_text("utf-8").splitlines(keepends=True))
    sheet.write_text("".join(row.replace(',"",', f',"{n % 3}",') for n, row in rows), "utf-8")


@pytest.mark.parametrize("page", [p for p in WITH_EXAMPLES if not needs_a_cluster(p)], ids=name_of)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    follow(page, Reader(monkeypatch))


@pytest.mark.parametrize("page", list(filter(needs_a_cluster, WITH_EXAMPLES)), ids=name_of)
def test_the_examples_run_on_a_cluster(page, es_url, es_index, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    follow(page, Reader(monkeypatch, es_url, es_index))


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    broken = []
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(f"{path}#{anchor}")
    assert broken == []


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8").lower(), re.M)
    return [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


def test_every_page_is_in_a_table_of_contents():
    for contents, folder in ((README, "docs"), (ROOT / "docs/reference/README.md", ".")):
        pages = {*(contents.parent / folder).glob("*.md")} - {contents}
        links = re.findall(r"^\|.*?\]\(([^)#]*)\)", contents.read_text("utf-8"), re.M)
        assert pages <= {contents.parent / link for link in links}


def test_the_files_that_the_pages_name_exist():
    named = re.compile(r"`((?:rerank|indexer|tests|benchmarks|configs|docker)/[a-z_/.-]*)`")
    paths = {path for page in PAGES for path in named.findall(page.read_text("utf-8"))}
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_the_manual_is_short():
    words = {page: len(page.read_text("utf-8").split()) for page in MANUAL}
    assert sum(words.values()) - words[BENCHMARKS] <= 13_500
    assert sum(words.values()) <= 16_000


def test_the_readmes_figures_are_those_of_the_benchmarks():
    def cells(page, start):
        row = next(line for line in page.read_text("utf-8").splitlines() if line.startswith(start))
        return [cell.strip(" ×").replace(",", "") for cell in row.split("|")[2:-1]]

    readme = ROOT / "README.md"
    _, ours, _, tinybert, _, minilm = map(float, cells(BENCHMARKS, "| sentences | 100 |"))
    assert cells(readme, "| `decatt`") == [*cells(BENCHMARKS, "| **`decatt`"), str(ours)]
    for peer, ratio in (("| TinyBERT", tinybert), ("| MiniLM", minilm)):
        assert float(cells(readme, peer)[-1]) == pytest.approx(ours * ratio, abs=1)


def test_the_generated_reference_is_current():
    stale = [path.name for path, text in reference.pages() if path.read_text("utf-8") != text]
    assert stale == [], "Run python -m tests.reference"
