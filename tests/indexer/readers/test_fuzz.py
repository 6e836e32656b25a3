"""Seeded fuzzing of the document readers. RERANK_FUZZ sets the number of cases of each.

They run in this process, so any error but ours fails the test.
"""

import os
import random
import re

import pytest

from tests.indexer.readers.test_markup import RAISED, math, run, word_of
from tests.indexer.readers.test_pdf import drawn

CASES = int(os.environ.get("RERANK_FUZZ", "25"))
TAGS = [
    "p", "h1", "h3", "ol reversed", "ol type=i start=-2", "ul", "li", "li value=x", "dl", "dt id=a",
    "dd", "pre", "sup", "sub", "s", "a href=#", "br", "math", "msup", "mfrac", "mn", "table",
    "thead", "tr", "td", "th", "td colspan=3", "td rowspan=0", "td rowspan=2 colspan=-1", "caption",
    "main", "header", "svg", "template", "frameset", "div data-item=-3", "pre data-one-line",
]  # fmt: skip
HTML = [*(f"<{tag}>" for tag in TAGS), *(f"</{tag.split()[0]}>" for tag in TAGS), "|", "水", "\0"]
MARKDOWN = [
    *HTML[:20], "\n", "\n\n", "\n# ", "\n- ", "\n1. ", "\n> ", "\n    ", "\n```", "*", "`", "[",
    "]", "|", "\n|---|---|\n", "\n---\n", "[^a]", "\n[^a]: ", "\n!!! ", "<!--", "-->",
    "{#a}", "{/*",
]  # fmt: skip
RST = [
    "\n", "\n\n", "\n   ", "\n\n- ", "\n\n#. ", "\n====\n", "*", "`", "|a|", " [#]_", "::",
    "\n\n.. [#] ", "\n\n.. only:: ", "\n\n.. class:: ", "\n\n.. csv-table::\n\n   a,", "\n\n-a  ",
    " :sup:`", "\n\n=== ===\na   b\n=== ===\n", "\n\n| ", "\n\n.. |a| replace:: ",
    "\n\n.. figure:: ", "\n\n:a: ",
]  # fmt: skip
WORD = [
    "<w:p>{}</w:p>", "<w:tbl><w:tr><w:tc><w:p>{}</w:p></w:tc><w:tc/></w:tr></w:tbl>",
    '<w:tr><w:trPr><w:gridBefore w:val="2"/></w:trPr>{}</w:tr>', "<w:del>{}</w:del>",
    '<w:p><w:pPr><w:numPr><w:numId w:val="1"/></w:numPr></w:pPr>{}</w:p>', "<w:sdt>{}</w:sdt>",
    '<w:p><w:pPr><w:outlineLvl w:val="2"/></w:pPr>{}</w:p>', "<m:oMath>{}</m:oMath>",
    "<m:f>{}</m:f>", "<m:nary>{}</m:nary>", "<m:rad>{}</m:rad>", "<w:ruby>{}</w:ruby>",
    '<w:r><w:footnoteReference w:id="1"/>{}</w:r>', f"<w:r><w:rPr>{RAISED}</w:rPr>{{}}</w:r>",
]  # fmt: skip
PDF = ["•", "-", "1.", "iv", "a-", "....", "Some words that go on", "The end.", "[2]", "2"]


def mixed(pieces, chance):
    return "".join(chance.choice(pieces) + chance.choice(["", "", " 707 ", "x"]) for _ in range(40))


def nested(chance, depth=3):
    if not depth:
        return chance.choice([run, math])(" 707 ")
    inner = (nested(chance, depth - 1) for _ in range(chance.randrange(4)))
    return chance.choice(WORD).format("".join(inner))


def scattered(chance):
    def piece():
        x, y = 60 + 34 * chance.randrange(8), 780 - 6 * chance.randrange(chance.choice([12, 125]))
        return x, y, chance.choice([*PDF, "707", "707"]), chance.choice([6, 10, 10, 10, 16])

    pages = [[piece() for _ in range(chance.randrange(40))] for _ in range(4)]
    order = chance.choice(
        [lambda one: 0, lambda one: (one[0], -one[1]), lambda one: (-one[1], one[0])]
    )
    return drawn(
        *(sorted(page, key=order) for page in pages), font=chance.choice(["Courier", "Helvetica"])
    )


MAKERS = {
    "html": lambda chance: mixed(HTML, chance),
    "md": lambda chance: mixed(MARKDOWN, chance),
    "mdx": lambda chance: mixed(MARKDOWN, chance),
    "rst": lambda chance: mixed(RST, chance),
    "docx": lambda chance: word_of(nested(chance) + nested(chance)),
    "pdf": scattered,
}


@pytest.mark.parametrize("suffix", MAKERS)
def test_any_document_gives_regular_passages_and_no_joined_number(load, suffix):
    for seed in range(CASES):
        loaded = load(f"a.{suffix}", MAKERS[suffix](random.Random(seed)), encoding="utf-8")
        assert not loaded.errors, seed
        for text in loaded.texts:
            assert not re.search("[\0\ufdd0-\ufdef]|\\d707|707\\d", text), (seed, text)
            for table in re.findall(r"(?m)^\| .*\n\| --- .*(?:\n\| .* \|$)+", text):
                widths = {len(re.findall(r"(?<!\\)\|", row)) for row in table.split("\n")}
                assert len(widths) == 1, (seed, table)
