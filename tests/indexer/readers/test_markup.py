"""What a page shows is stored, in one form for HTML, Markdown, Word and reStructuredText."""

import io
import zipfile

import docx
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls

from rerank import Searcher
from rerank.indexer.readers.numerals import numeral
from tests.indexer.readers.test_documents import titled

RULE = "| --- | --- | --- |"
PRICES = [["Plan", "Setup fee", "Monthly fee"], ["Basic", "", "12"], ["Prepaid", "12", ""]]
TOWNS = [
    start + end
    for start in ("Ash", "Elm", "Oak", "Fir", "Yew", "Bay", "Red", "Low", "New", "Old")
    for end in ("ford", "ton", "wick", "mouth", "field", "bury", "dale", "port")
]
BRANCHES = [["Branch", "Parking spaces", "Staff"]] + [
    [town, str(10 + at), str(200 - at)] for at, town in enumerate(TOWNS)
]


def line(cells):
    return f"| {' | '.join(cells)} |"


def saved(document):
    document.save(content := io.BytesIO())
    return content.getvalue()


def with_parts(content, change):
    copy = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(copy, "w", 8) as new:
        for name, part in change({name: old.read(name) for name in old.namelist()}).items():
            new.writestr(name, part)
    return copy.getvalue()


def word_of(body, numbering=""):
    document = docx.Document()
    document.element.body[:0] = parse_xml(f"<w:body {nsdecls('w', 'm', 'r')}>{body}</w:body>")
    lists = parse_xml(f"<w:numbering {nsdecls('w')}>{numbering}</w:numbering>")
    document.part.numbering_part.element.extend(lists)
    return saved(document)


def run(text, style=""):
    return f'<w:r><w:rPr>{style}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def table_in(suffix, rows):
    if suffix == "html":
        return "<table>" + "".join("<tr><td>" + "<td>".join(row) for row in rows)
    if suffix == "md":
        return "\n".join([line(rows[0]), RULE, *map(line, rows[1:])])
    if suffix == "rst":
        lines = ("   * - " + "\n     - ".join(row) for row in rows)
        return "\n".join([".. list-table::\n   :header-rows: 1\n", *lines])
    cells = ("".join(f"<w:tc><w:p>{run(text)}</w:p></w:tc>" for text in row) for row in rows)
    return word_of(f"<w:tbl>{''.join(f'<w:tr>{row}</w:tr>' for row in cells)}</w:tbl>")


@pytest.mark.parametrize("suffix", ["html", "md", "rst", "docx"])
def test_values_keep_their_columns_and_every_passage_has_the_header(load, suffix):
    assert load(f"a.{suffix}", table_in(suffix, PRICES)).texts == [table_in("md", PRICES)]

    passages = [text.split("\n") for text in load(f"a.{suffix}", table_in(suffix, BRANCHES)).texts]
    assert len(passages) > 1
    assert all(lines[:2] == [line(BRANCHES[0]), RULE] for lines in passages)
    assert [row for lines in passages for row in lines[2:]] == list(map(line, BRANCHES[1:]))


def test_a_row_far_down_a_table_is_found_by_its_columns_name(tmp_path):
    (tmp_path / "a.md").write_text(table_in("md", BRANCHES))
    (searcher := Searcher("branches")).add(tmp_path / "a.md")
    assert "| Oldport | 89 |" in searcher.ask("how many parking spaces does Oldport have")[0].text


def test_a_merged_cell_is_in_each_of_its_rows(load):
    document = docx.Document()
    table = document.add_table(3, 2)
    for at, text in enumerate(["Country", "Time", "Norway", "five days", "Iceland"]):
        table.cell(*divmod(at, 2)).text = text
    table.cell(1, 1).merge(table.cell(2, 1))
    html = "<table><tr><th>Country<th>Time<tr><td>Norway<td rowspan=2>five days<tr><td>Iceland"
    expected = "| Country | Time |\n| --- | --- |\n| Norway | five days |\n| Iceland | five days |"
    assert load("a.docx", saved(document)).texts == load("a.html", html).texts == [expected]


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("10<sup>6</sup> cycles at $40<sup><a href=#n>2</a></sup>", "10^6 cycles at $40[2]"),
        ("2<sup>n+1</sup>, 1<sup>st</sup>, 2<sup>3</sup>4", "2^(n+1), 1st, 2^3 4"),
        ("H<sub>2</sub>O is 1010<sub>2</sub>", "H2O is 1010_2"),
        ("10<span style='vertical-align: super'>4</span>", "10^4"),
        ("<del>50</del>40 and 4<img src=a>7 and 1<b>4</b>", "~~50~~ 40 and 4 7 and 14"),
        ("<ruby>漢<rp>(</rp><rt>kan</rt>字<rt>ji</rt></ruby>", "漢字"),
        ("<math><mfrac><mn>1</mn><msup><mn>10</mn><mn>4</mn></msup></mfrac></math>", "1/(10^4)"),
        ("thermo&shy;stat ⻋⻔ ﬁlter", "thermostat 车门 filter"),
        ("<title>T</title><main>Shown", "Shown"),
        ("<nav><div>Menu</nav><p>Shown", "Shown"),
        ("<html><body>One</body></html><p>Two", "One\n\nTwo"),
        ("<p hidden=until-found>Shown<p hidden>No<p style='display: none'>No", "Shown"),
        ("<div><b>" * 3_000 + "Deep", "Deep"),
        ("<ol start=3><li>c<ul><li>x<br>y</ul><li value=9>i</ol>", "3. c\n  - x y\n9. i"),
        ("<pre>```\na</pre>", "````\n```\na\n````"),
        ("<table><tr><td><p>Only<tr><td><p>a frame</table>", "Only\n\na frame"),
        (
            "<table><caption>Sales</caption><tr><td rowspan=2>Shop<td colspan=2>2024"
            "<tr><td>Q1<td>Q2<tr><td>A|B<td colspan=2>7<tr><td colspan=3>Closed</table>",
            f"Sales\n\n| Shop | 2024 Q1 | 2024 Q2 |\n{RULE}\n| A\\|B | 7 | 7 |\n| Closed |  |  |",
        ),
    ],
    ids=lambda value: value[:20],
)
def test_html_is_read_as_a_browser_shows_it(load, html, text):
    assert load("a.html", html).texts == [text]


@pytest.mark.parametrize(
    ("name", "source", "text"),
    [
        ("a.md", "See [the *manual*](m.md)\nand [more][1].\n\n[1]: /x", "See the manual and more."),
        ("a.md", "2*3*4 is $40[^1].\n\n[^1]: Net.", "2*3*4 is $40[1].\n\n[1] Net."),
        ("a.md", "A List<String> and <iframe> 10<sup>4</sup>", "A List<String> and <iframe> 10^4"),
        ("a.md", "1. One\n   * Sub\n1. Two\nlines", "1. One\n  - Sub\n2. Two lines"),
        ("a.md", "!!! note\n    Boil it.", "Note\n\nBoil it."),
        ("a.md", "水壶保修\n两年。", "水壶保修两年。"),
        ("a.rst", ".. only:: html\n\n   Shown.", "Shown."),
        ("a.rst", "10\\ :sup:`4` is $40 [1]_\n\n.. [1] Net.", "10^4 is $40 [1]\n\n[1] Net."),
        ("a.rst", "c. One\n\n   - Sub\n\nd. Two", "c. One\n  - Sub\nd. Two"),
    ],
)
def test_light_markup_is_read_as_it_is_rendered(load, name, source, text):
    assert load(name, source).texts == [text]


def math(text):
    return f"<m:r><m:t>{text}</m:t></m:r>"


RAISED = '<w:vertAlign w:val="superscript"/>'


@pytest.mark.parametrize(
    ("runs", "text"),
    [
        (run("10") + run("1", RAISED) + run("2", RAISED), "10^12"),
        (run("1") + '<w:bookmarkStart w:id="0" w:name="_GoBack"/>' + run("4 days"), "14 days"),
        (run("Load ") + f"<m:oMath>{math('L=4')}{math('5kg')}</m:oMath>", "Load L=45kg"),
        (
            f"<m:oMath>{math(3)}<m:f><m:num>{math(1)}</m:num><m:den>{math('x+2')}</m:den></m:f>"
            "</m:oMath>",
            "3 1/(x+2)",
        ),
        (run("a") + run("b", '<w:vanish w:val="1"/>') + run("c", '<w:vanish w:val="0"/>'), "ac"),
        (
            f"<w:r><w:ruby><w:rt>{run('kan')}</w:rt><w:rubyBase>{run('漢')}</w:rubyBase></w:ruby></w:r>",
            "漢",
        ),
        (
            f'<w:hyperlink r:id="x">{run("a")}</w:hyperlink><w:fldSimple>{run(7)}</w:fldSimple>',
            "a7",
        ),
        (run(5) + '<w:r><w:sym w:font="Symbol" w:char="F06D"/></w:r>' + run("m"), "5μm"),
        (run(50, "<w:strike/>") + run(40), "~~50~~ 40"),
        (
            f"<w:r><w:pict><w:txbxContent><w:p>{run('Boxed')}</w:p></w:txbxContent></w:pict></w:r>"
            f"<w:sdt><w:sdtContent>{run('Body')}</w:sdtContent></w:sdt>",
            "Body\n\nBoxed",
        ),
    ],
    ids=lambda value: value[-12:],
)
def test_word_is_read_as_it_is_shown(load, runs, text):
    assert load("a.docx", word_of(f"<w:p>{runs}</w:p>")).texts == [text]


def test_a_footnote_follows_its_paragraph(load):
    mark = f'<w:r><w:rPr>{RAISED}</w:rPr><w:footnoteReference w:id="5"/></w:r>'
    note = f'<w:footnote w:id="5"><w:p>{run("Before tax.")}</w:p></w:footnote>'

    def add_notes(parts):
        link = b'<Relationship Id="n" Type="x/footnotes" Target="notes.xml"/></Relationships>'
        name = "word/_rels/document.xml.rels"
        notes = f"<w:footnotes {nsdecls('w')}>{note}</w:footnotes>"
        return parts | {
            name: parts[name].replace(b"</Relationships>", link),
            "word/notes.xml": notes,
        }

    content = with_parts(
        word_of(f"<w:p>{run('$40')}{mark}</w:p><w:p>{run('End')}</w:p>"), add_notes
    )
    assert load("a.docx", content).texts == ["$40[1]\n\n[1] Before tax.\n\nEnd"]


def test_words_automatic_numbers_are_text(load):
    levels = "".join(
        f'<w:lvl w:ilvl="{at}"><w:start w:val="1"/><w:numFmt w:val="{form}"/>'
        f'<w:lvlText w:val="{text}"/></w:lvl>'
        for at, (form, text) in enumerate(
            [("decimal", "%1"), ("decimal", "%1.%2"), ("lowerLetter", "(%3)")]
        )
    )
    again = '<w:lvlOverride w:ilvl="0"><w:startOverride w:val="7"/></w:lvlOverride>'
    numbering = f'<w:abstractNum w:abstractNumId="90">{levels}</w:abstractNum>' + "".join(
        f'<w:num w:numId="{name}"><w:abstractNumId w:val="90"/>{more}</w:num>'
        for name, more in ((90, ""), (91, again))
    )
    body = "".join(
        f'<w:p><w:pPr><w:pStyle w:val="{"Normal" if depth else "Heading1"}"/><w:numPr>'
        f'<w:ilvl w:val="{depth}"/><w:numId w:val="{name}"/></w:numPr></w:pPr>{run(text)}</w:p>'
        for name, depth, text in [
            (90, 0, "Rent"), (90, 1, "Due."), (90, 0, "Fees"), (90, 1, "Keys."), (90, 2, "Lost."),
            (90, 1, "Delay."), (91, 0, "Annex"), (91, 1, "Plan."),
        ]
    )  # fmt: skip
    assert titled(load("a.docx", word_of(body, numbering))) == [
        ("1 Rent", "1.1 Due."),
        ("2 Fees", "2.1 Keys.\n  (a) Lost.\n2.2 Delay."),
        ("7 Annex", "7.1 Plan."),
    ]


def test_numerals():
    assert [numeral(n, "一") for n in (1, 10, 12, 21, 105, 110)] == [
        "一", "十", "十二", "二十一", "一百零五", "一百一十",
    ]  # fmt: skip
    assert [numeral(*one) for one in ((49, "I"), (28, "a"), (3, "01"))] == ["XLIX", "bb", "03"]


def test_strict_open_xml_is_read(load):
    def strict(parts):
        for usual in (b"officeDocument/2006/relationships", b"wordprocessingml/2006/main"):
            old = b"http://schemas.openxmlformats.org/" + usual
            new = b"http://purl.oclc.org/ooxml/" + usual.replace(b"2006/", b"")
            parts = {name: part.replace(old, new) for name, part in parts.items()}
        return parts

    document = docx.Document()
    document.add_heading("Parking", 1)
    document.add_paragraph("On level two.", "List Bullet")
    content = with_parts(saved(document), strict)
    assert titled(load("a.docx", content)) == [("Parking", "- On level two.")]
