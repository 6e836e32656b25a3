"""HTML, reStructuredText, MDX, Word and PDF."""

import gzip
import io

import docx
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls

from rerank import Searcher
from rerank.indexer import limits
from tests.indexer.readers.support import Loaded
from tests.servers.proxy import header_proxy

CODE = "if scale:\n\n    descale()"
PASSAGES = [("Kettle", "It boils water."), ("Kettle > Care", f"Use vinegar:\n\n```\n{CODE}\n```")]
HTML = f"""<!doctype html><title>Site</title><style>p {{ color: red }}</style>
<header>Acme</header><nav>Home</nav><div class="navheader">Prev</div>
<h1>Kettle<a class=headerlink href=#k>¶</a></h1><!-- secret --><p>It <b>boil</b>s
  water.<script>alert(1)</script><span hidden>no</span></p>
<ul><li><a href=a.html>One</a><li><a href=b.html>Two</a><li><a href=#c>Three</a></ul>
<section id=care><h2>Care</h2><p>Use&nbsp;vinegar:<pre>{CODE}</pre></section><footer>©</footer>"""
RST = """\
:orphan:

.. A comment.

Kettle
======

.. toctree::

   one

It *boils* :term:`water <H2O>`.

Care
----

.. note::

   Use vinegar:

.. code-block:: python
   :caption: An option of Sphinx's

   if scale:

       descale()
"""
MDX = f"""\
---
title: Kettle
---
import Tabs from '@theme/Tabs';

{{/* A comment

*/}}
It <Term id="a" on={{() => 1}}>boils</Term> water.

## Care \\{{#care}}

:::note
Use vinegar:
:::
```
{CODE}
```
""".replace("comment\n\n", "comment\n")


def word(edit=None):
    document = docx.Document()
    document.styles.add_style("Source Code", 1)
    for text, style in (
        ("Kettle", "Heading 1"), ("It boils water.", None), ("Care", "Heading 2"),
        ("Use vinegar:", None), (CODE, "Source Code"),
    ):  # fmt: skip
        document.add_paragraph(text, style)
    if edit:
        edit(document)
    document.save(content := io.BytesIO())
    return content.getvalue()


def pdf(*pages, trailer=""):
    """Each page is a list of (size, y, text)."""
    font = "<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
    kids = " ".join(f"{3 + 2 * n} 0 R" for n in range(len(pages)))
    objects = ["<</Type/Catalog/Pages 2 0 R>>", f"<</Type/Pages/Count {len(pages)}/Kids[{kids}]>>"]
    for lines in pages:
        drawn = " ".join(f"BT /F {size} Tf 50 {y} Td ({text}) Tj ET" for size, y, text in lines)
        objects += [
            f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]/Resources{font}"
            f"/Contents {len(objects) + 2} 0 R>>",
            f"<</Length {len(drawn)}>>\nstream\n{drawn}\nendstream",
        ]
    body = "".join(f"{n} 0 obj\n{one}\nendobj\n" for n, one in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer\n<</Root 1 0 R{trailer}>>\n%%EOF".encode()


def titled(loaded):
    assert not loaded.errors
    return [(record["title"], record["text"]) for record in loaded.records]


@pytest.mark.parametrize(
    ("name", "content", "place"),
    [
        ("a.html", HTML, "a.html#care"),
        ("a.HTM", HTML.replace("\n", "\r\n").encode("utf-16"), "a.HTM#care"),
        ("a.html.gz", gzip.compress(HTML.encode()), "a.html.gz#care"),
        ("page", HTML, "page#care"),
        ("a.rst", RST, "a.rst:19"),
        ("a.rst.txt", RST, "a.rst.txt:19"),
        ("a.docx", word(), "a.docx"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 12 else "",
)
def test_a_document_becomes_passages_under_its_headings(load, name, content, place):
    loaded = load(name, content)
    assert titled(loaded) == PASSAGES
    assert loaded.records[1]["metadata"]["source"].endswith(f"/{place}")


def test_mdx_loses_its_modules_tags_and_comments(load):
    loaded = load("a.mdx", MDX)
    assert titled(loaded) == PASSAGES
    assert loaded.records[1]["metadata"]["anchor"] == "care"


def test_markdown_loses_its_comments_and_front_matter_but_not_in_code(load):
    content = (
        '+++\ntitle = "Shop"\n+++\n## Hours {#when}\n<!-- Students get\n\n# half price. -->\n'
        "Nine<!-- or ten --> to five. Type `<!-- a -->`.\n\n    <!-- b -->\n## Q & A\n<!-- open\n"
    )
    loaded = load("a.md", content)
    assert titled(loaded) == [
        ("Shop > Hours", "Nine to five. Type <!-- a -->.\n\n```\n<!-- b -->\n```"),
        ("Shop > Q & A", "<!-- open"),
    ]
    assert [record["metadata"]["anchor"] for record in loaded.records] == ["when", "q--a"]


def test_a_passages_id_does_not_depend_on_its_place(load):
    [record] = load("a.md", "\n\n# Care\nRinse it.").records
    as_before = '{"title": "Care", "text": "Rinse it.", "document": "a.md"}'
    assert record["id"] == load("a.jsonl", as_before).records[0]["id"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.html", "<h1>API</h1><dl><dt id=b>boil(n)<dd><p>Heats it.</dl><p>That is all."),
        ("a.rst", "API\n===\n\n.. class:: boil(n)\n\n   Heats it.\n\nThat is all.\n"),
    ],
)
def test_a_defined_term_is_a_passage_of_its_own(load, name, content):
    expected = [("API > boil", "boil(n)\n\nHeats it."), ("API", "That is all.")]
    assert titled(load(name, content)) == expected


def test_long_text_is_cut_between_sentences_and_code_never(load):
    code = "x = 1\n" * 2_000
    paragraph = " ".join(f"It boils {n} cups." for n in range(500))
    texts = load("a.html", f"<p>{paragraph}<pre>{code}</pre><p>End.").texts
    assert all(text.endswith(".") and 900 < len(text) < 2_100 for text in texts[:-2])
    assert texts[-2].endswith(f"{code}```") and " ".join(texts).count("boils") == 500


def test_tables_and_tracked_changes_are_read_as_shown(load):
    def edit(document):
        row = document.add_table(1, 2).rows[0]
        row.cells[0].text, row.cells[1].text = "Power", "2 kW"
        changes = (("del", "<w:r><w:t>old</w:t></w:r>"), ("ins", "<w:r><w:t>new</w:t></w:r>"))
        paragraph = document.add_paragraph()._p
        paragraph.extend(
            parse_xml(f"<w:{tag} {nsdecls('w')}>{run}</w:{tag}>") for tag, run in changes
        )

    assert load("a.docx", word(edit)).texts[-1].endswith("| Power | 2 kW |\n\nnew")
    assert load("a.html", "<table><tr><th>Power<td><p>2<p>kW</table>").texts == [
        "|  |  |\n| --- | --- |\n| Power | 2 kW |"
    ]


def test_a_pdf_has_headings_and_pages_and_no_running_heads(load):
    bodies = [
        [(20, 700, "Kettle"), (10, 680, "It boils water"), (10, 668, "for tea and")],
        [(10, 700, "for coffee."), (14, 660, "Care"), (10, 640, "Use vinegar.")],
        [(10, 700, "Rinse it twice.")],
    ]
    pages = [[(10, 780, "Acme"), *body, (10, 20, f"Page {n}")] for n, body in enumerate(bodies, 1)]
    loaded = load("a.pdf", pdf(*pages, []))
    assert titled(loaded) == [
        ("Kettle", "It boils water for tea and for coffee."),
        ("Kettle > Care", "Use vinegar."),
        ("Kettle > Care", "Rinse it twice."),
    ]
    assert [record["metadata"]["page"] for record in loaded.records] == [1, 2, 3]
    assert loaded.records[2]["metadata"]["source"].endswith("a.pdf#page=3")
    assert any("1 page(s) have no text layer" in note for note in loaded.notes)


LOCK = f"/ID[<00><00>]/Encrypt<</Filter/Standard/V 1/R 2/P -4/O<{'ab' * 32}>/U<{'cd' * 32}>>>"


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.pdf", pdf([]), "scanned. Run OCR"),
        ("a.pdf", pdf([(10, 700, "text")], trailer=LOCK), "encrypted"),
        ("a.pdf", b"%PDF-1.7", "damaged"),
        ("a.docx", word()[:2000], "damaged"),
        ("a.docx", b"\xd0\xcf\x11\xe0" + bytes(20), "encrypted"),
        ("a.html", b"<p>" + b"a " * 8_000_000, "limit of 16,000,000"),
        ("a.md", b"```\n" + (b"x" * 9_999 + b"\n") * 1_700, "limit of 16,000,000"),
        ("a.rst", b"a " * 6_000, "line 1: it has over 10,000"),
        ("a.rst", b"- " * 2_000 + b"a", "too deeply"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_one_that_cannot_be_read_says_why_and_its_folder_goes_on(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    (tmp_path / "z.html").write_text("<p>Fine.")
    loaded = Loaded(tmp_path)
    [error] = loaded.errors
    assert (name in error, cause in error, loaded.texts) == (True, True, ["Fine."]), error


def test_a_word_file_is_limited_by_what_it_unpacks_to(load, monkeypatch):
    monkeypatch.setattr(limits, "MAX_DOCUMENT_BYTES", 2 * len(word()))
    assert "unpacks to" in load("a.docx", word()).errors[0]


def test_a_document_cannot_fetch_or_include_anything(load, tmp_path):
    (secret := tmp_path / "secret").write_text("hunter2")
    with header_proxy("http://127.0.0.1:0") as server:
        requests = []
        server.handle = requests.append
        rst = "Fine.\n\n" + "".join(
            f".. {directive}\n\n"
            for directive in (
                f"include:: {secret}", f"literalinclude:: {secret}",
                f"raw:: html\n   :url: {server.url}", f"csv-table::\n   :file: {secret}",
                f"csv-table::\n   :url: {server.url}",
            )
        )  # fmt: skip
        html = (
            f'<!DOCTYPE p SYSTEM "{server.url}" [<!ENTITY e SYSTEM "{secret.as_uri()}">]>'
            f'<p>Fine. &e;<iframe src="{server.url}"></iframe><img src="{server.url}">'
        )
        texts = load("a.rst", rst).texts + load("a.html", html).texts
    assert all("Fine." in text and "hunter2" not in text for text in texts) and len(texts) == 2
    assert not requests


def test_a_site_built_by_sphinx_is_not_read_twice(tmp_path):
    (tmp_path / "_sources").mkdir()
    for name, content in (("a.html", HTML), ("_sources/a.rst.txt", RST), ("searchindex.js", "")):
        (tmp_path / name).write_text(content)
    assert Searcher("site").add(tmp_path).stored == len(PASSAGES)
