"""One file never stops a load, and nothing about one is dropped in silence."""

import os

import pytest

from rerank.indexer.readers import read_rows
from tests.indexer.readers.support import Loaded, workbook


def test_each_file_that_cannot_be_read_is_a_bad_row(tmp_path):
    bad = {
        "binary.txt": bytes(range(256)) * 9,
        "comment.json": b'{\n// settings\n"a": 1}',
        "damaged.xlsx": workbook(S=[["text"]])[:900],
        "numbers.csv": b"x,y\n" + b"1,2\n" * 500,
        "short.jsonl.gz": b"\x1f\x8b\x08",
    }
    for name, content in (bad | {"a.md": b"First.", "z.md": b"Last."}).items():
        (tmp_path / name).write_bytes(content)
    (tmp_path / "dangling.md").symlink_to("nowhere")
    os.mkfifo(tmp_path / "pipe.txt")

    loaded = Loaded(tmp_path)
    assert loaded.texts == ["First.", "Last."]
    names = sorted([*bad, "dangling.md", "pipe.txt"])
    assert all(name in error for name, error in zip(names, loaded.errors, strict=True))


def test_a_site_built_by_mkdocs_is_not_read_twice(tmp_path):
    (tmp_path / "search").mkdir()
    (tmp_path / "search/search_index.json").write_text('{"docs": [{"text": "Nine days."}]}')
    (tmp_path / "index.html").write_text("<div role=main><p>Nine days.")
    assert Loaded(tmp_path).texts == ["Nine days."]


def test_prose_with_regular_semicolons_is_no_table(load):
    lines = [f"`tool{n}`;; Use tool {n} (needs a screen)" for n in range(30)]
    loaded = load("a.txt", "\n".join(lines))
    assert ("\n".join(loaded.texts), loaded.errors) == ("\n".join(lines), [])


def test_every_page_without_text_and_every_guessed_encoding_is_told(tmp_path):
    for number in range(41):
        text = f"Où est la salle? Elle est à côté de l’église, près du marché{number}. " * 5
        (tmp_path / f"{number:02}.txt").write_bytes(f"Café{number}. {text}".encode("cp1252"))
    for number in range(5):
        (tmp_path / f"empty{number}.html").write_text("<div id=app></div>")

    notes = "\n".join(Loaded(tmp_path).notes)
    assert notes.count("give --encoding") == 41
    assert "4 more file(s): has no text" in notes
    assert all(f"empty{number}.html" in notes for number in range(5))


@pytest.mark.parametrize(
    ("value", "form", "shown"),
    [
        (0.15, "0%", "15%"),
        (0.07255, "0.00%", "7.26%"),
        (1200.5, '"$"#,##0.00', "$1,200.50"),
        (-3, "[$€-407] #,##0_);[Red]([$€-407] #,##0)", "(€ 3)"),
        (-3, "0.0;[Red]0.0", "-3.0"),
        (5, '0" %"', "5 %"),
        (2.5, '0.## "kg"', "2.5 kg"),
        (1500000, '0.0,,"M"', "1500000"),
        (0.5, "# ?/?", "0.5"),
    ],
)
def test_a_number_in_a_workbook_is_read_as_shown(load, value, form, shown):
    def style(book):
        book.active["A2"].number_format = form

    assert load("a.xlsx", workbook(style, S=[["text"], [value]])).texts == [shown]


def test_a_merged_cell_of_a_workbook_is_in_each_row_but_an_id_is_not(tmp_path):
    def merge(book):
        for cells in ("C2:C3", "A4:A5", "B4:B5"):
            book.active.merge_cells(cells)

    rows = [[1, "Card?", "Yes."], [2, "Visa?"], [3, "Reset?", "Unplug."], [None, None, "Wait."]]
    (path := tmp_path / "a.xlsx").write_bytes(
        workbook(merge, S=[["id", "question", "answer"], *rows])
    )
    assert [list(row.data.values()) for row in read_rows(path)] == [
        ["1", "Card?", "Yes."], ["2", "Visa?", "Yes."], ["3", "Reset?", "Unplug."],
        ["", "Reset?", "Wait."],
    ]  # fmt: skip
