"""The layout of a PDF: tables, columns, turned pages and what runs along their margins."""

import io

import pytest
from reportlab.pdfbase import cidfonts, pdfmetrics
from reportlab.pdfgen.canvas import Canvas

from tests.indexer.readers.test_documents import pdf, titled

pdfmetrics.registerFont(cidfonts.UnicodeCIDFont("STSong-Light"))
ROWS = [
    ["Branch", "Staff", "Status"],
    ["Ashford", "12", ""],
    ["Elmton", "40", "Open"],
    ["Oakwick", "7", "Moving"],
]
TABLE = (
    "| Branch | Staff | Status |\n| --- | --- | --- |\n| Ashford | 12 |  |\n"
    "| Elmton | 40 | Open |\n| Oakwick | 7 | Moving |"
)
THINGS = ["boiler", "roof", "lift", "garden", "cellar", "garage"]


def drawn(*pages, rotation=0, turn=0, font="Helvetica"):
    """Each page is a list of (x, y, text), or (x, y, text, size)."""
    canvas = Canvas(content := io.BytesIO(), (800, 800))
    for page in pages:
        canvas.setPageRotation(rotation)
        canvas.translate(400, 400)
        canvas.rotate(turn)
        for x, y, text, *size in page:
            canvas.setFont(font, *size or [10])
            canvas.drawString(x - 400, y - 400, text)
        canvas.showPage()
    canvas.save()
    return content.getvalue()


def cells(rows, top=600):
    return [
        (60 + 120 * x, top - 14 * y, text)
        for y, row in enumerate(rows)
        for x, text in enumerate(row)
        if text
    ]


@pytest.mark.parametrize(("rotation", "turn"), [(0, 0), (90, 0), (90, 90), (0, 270), (180, 180)])
@pytest.mark.parametrize("by_column", [False, True])
def test_a_table_is_read_in_rows_however_it_was_drawn(load, rotation, turn, by_column):
    table = sorted(cells(ROWS), key=lambda cell: cell[0] * by_column)
    page = [
        (60, 630, "These are the branches that we have today."),
        *table,
        (60, 520, "That is all."),
    ]
    assert load("a.pdf", drawn(page, rotation=rotation, turn=turn)).texts == [
        f"These are the branches that we have today.\n\n{TABLE}\n\nThat is all."
    ]


def test_a_cell_may_wrap_and_a_table_may_go_on_over_a_page(load):
    first = [*cells(ROWS[:2]), (300, 586, "Closed for"), (300, 574, "repairs")]
    texts = load("a.pdf", drawn(first, cells(ROWS[2:]))).texts
    assert texts[0].endswith("| Ashford | 12 | Closed for repairs |")
    assert texts[1] == TABLE.replace("| Ashford | 12 |  |\n", "")


def test_a_header_at_the_top_of_every_page_is_no_running_head(load):
    pages = [
        [(x, 760 + 2 * (y - 600), text) for x, y, text in cells([ROWS[0], row])] for row in ROWS[1:]
    ]
    texts = load("a.pdf", drawn(*pages)).texts
    assert [text.split("\n")[::2] for text in texts] == [
        [TABLE.split("\n")[0], row] for row in TABLE.split("\n")[2:]
    ]


def test_cells_are_apart_with_little_padding_or_only_letter_spacing(load):
    rows = [["城市", "人数", "状态"], ["北京", "40", "-"], ["上海", "-", "7"]]
    page = [(60 + 23 * x, 600 - 14 * y, rows[y][x]) for y in range(3) for x in range(3)]
    [text] = load("a.pdf", drawn(page, font="STSong-Light")).texts
    assert text.split("\n")[2:] == ["| 北京 | 40 | - |", "| 上海 | - | 7 |"]

    canvas = Canvas(content := io.BytesIO())
    for y, text in ((700, "AB"), (686, "47")):
        canvas.drawString(60, y, text, charSpace=60)
    canvas.save()
    assert load("a.pdf", content.getvalue()).texts == ["| A | B |\n| --- | --- |\n| 4 | 7 |"]


@pytest.mark.parametrize("width", [23, 60])
def test_a_font_that_the_file_leaves_out_loses_no_character(load, width):
    rows = [["城市", "人数", "状态"], ["北京", "四十", "开"], ["上海", "无", "开"]]
    page = [(60 + width * x, 600 - 14 * y, rows[y][x]) for y in range(3) for x in range(3)]
    page += [(60 + 10 * x, 500, character) for x, character in enumerate("周一至周五营业。")]
    [text] = load("a.pdf", drawn(page, font="STSong-Light")).texts
    assert text.endswith("| 北京 | 四十 | 开 |\n| 上海 | 无 | 开 |\n\n周一至周五营业。")


def test_two_columns_of_prose_are_no_table(load):
    lines = [f"the {thing} is checked by the warden, and then" for thing in THINGS]
    page = [(60 + 250 * (at // 3), 600 - 12 * (at % 3), text) for at, text in enumerate(lines)]
    assert load("a.pdf", drawn(page)).texts == [" ".join(lines)]


def test_chinese_has_paragraphs_rows_and_no_running_heads(load):
    names = zip(["i", "ii", "iii", "iv"], ["锅炉", "屋顶", "电梯", "花园"], strict=True)
    pages = [
        [
            (60, 770, "住户手册"),
            (520, 770, number),
            (60, 700, f"{name}由物业每"),
            (60, 687, "月检查。"),
        ]
        for number, name in names
    ]
    pages[0] += cells([["城市", "状态"], ["北京", "停业"]])
    assert load("a.pdf", drawn(*pages, font="STSong-Light")).texts == [
        "锅炉由物业每月检查。\n\n| 城市 | 状态 |\n| --- | --- |\n| 北京 | 停业 |",
        *(f"{name}由物业每月检查。" for name in ("屋顶", "电梯", "花园")),
    ]


def test_what_counts_the_pages_goes_and_a_word_over_two_pages_is_whole(load):
    bodies = ["We meet in Okafor-", "Lindqvist Hall to see the thermo-", "stat.", "Bring a key."]
    pages = [
        [(60, 770, str(5120 + at), 14), (60, 600, text), (60, 30, f"Job 77 Sheet {at:05}", 6)]
        for at, text in enumerate(bodies)
    ]
    assert titled(load("a.pdf", drawn(*pages))) == [
        ("", "We meet in Okafor-Lindqvist Hall to see the thermostat."),
        ("", "Bring a key."),
    ]


def test_amounts_in_a_margin_or_after_dots_are_not_page_numbers(load):
    pages = [
        [
            (60, 600, f"Tea ........ {total}"),
            (60, 580, "Cake ........ 2"),
            (60, 30, f"Total: {total}"),
        ]
        for total in (40, 7, 19)
    ]
    assert [text.split("\n\n") for text in load("a.pdf", drawn(*pages)).texts] == [
        [f"Tea … {total}", "Cake … 2", f"Total: {total}"] for total in (40, 7, 19)
    ]


def test_a_power_a_footnotes_mark_and_a_range_stay_apart(load):
    page = [
        (60, 600, "10"), (71.2, 604, "4", 7), (79, 600, "litres cost $40"), (141.3, 604, "2", 7),
        (149, 600, "for 10-"), (60, 588, "20 days."), (60, 304, "2", 6), (64, 300, "Net.", 8),
        (60, 900, "Cropped off."),
    ]  # fmt: skip
    assert load("a.pdf", drawn(page)).texts == [
        "10^4 litres cost $40[2] for 10-20 days.\n\n[2] Net."
    ]


@pytest.mark.parametrize(
    ("font", "is_code"),
    [("AdvTT5235d5a9", False), ("ABCDEF+TT15Ct00", False), ("CMTT10", True), ("t1xtt", True)],
)
def test_only_a_typewriter_font_makes_code(load, font, is_code):
    lines = "BT /F 10 Tf 50 700 Td (Run this now:) Tj /G 10 Tf 0 -30 Td (make all of it) Tj ET"
    content = pdf([]).replace(b"0>>\nstream\n", f"{len(lines)}>>\nstream\n{lines}".encode())
    content = content.replace(b"<</F<<", f"<</G<</Subtype/Type1/BaseFont/{font}>>/F<<".encode())
    assert load("a.pdf", content).texts[0].endswith("```" if is_code else "of it")
