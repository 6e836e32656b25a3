import datetime
import io
import json
import zipfile

import pytest

from rerank import InputError
from rerank.indexer.loading import Loader
from rerank.indexer.readers import read_rows
from tests.indexer.readers.support import Loaded, workbook

MARKDOWN = """\
---
title: "Kettle manual"
---
Read this first.

## Care ##

Wipe it.

Dry it.

### C#

```sh
# not a heading

echo
```

Safety
------
Unplug it.

---

## Coming soon
"""


def test_markdown_is_cut_under_its_headings(load):
    records = load("manual.md", MARKDOWN).records

    assert [(record["title"], record["text"]) for record in records] == [
        ("Kettle manual", "Read this first."),
        ("Kettle manual > Care", "Wipe it.\n\nDry it."),
        ("Kettle manual > Care > C#", "```\n# not a heading\n\necho\n```"),
        ("Kettle manual > Safety", "Unplug it."),
        ("Kettle manual > Coming soon", ""),
    ]
    assert [records[0]["metadata"][key] for key in ("document", "line")] == ["manual.md", 4]


def test_spaces_at_the_ends_of_lines_change_nothing(load):
    assert load("a.md", MARKDOWN.replace("\n", "  \n")).records == load("a.md", MARKDOWN).records


def test_text_between_two_rules_is_not_front_matter(load):
    assert load("a.md", "---\nBoil it.\n\n---\nRinse it.").texts == ["Boil it.\n\nRinse it."]


def test_a_rule_right_under_a_paragraph_does_not_make_it_a_heading(load):
    [record] = load("a.md", "# Care\nBoil it,\nthen rinse it.\n---\nDry it.").records
    assert (record["title"], record["text"]) == ("Care", "Boil it, then rinse it.\n\nDry it.")


def test_sections_of_one_name_keep_their_top_headings(load):
    records = load("a.md", "# Kettle\n## Warranty\nA year.\n# Pan\n## Warranty\nA year.").records
    assert [record["title"] for record in records] == ["Kettle > Warranty", "Pan > Warranty"]


def test_a_long_section_is_cut_between_paragraphs(load):
    paragraphs = [f"{n} " + "word " * 60 + "end." for n in range(10)]
    loaded = load("long.md", "# Long\n" + "\n\n".join(paragraphs))

    assert len(loaded.records) == 3
    assert "\n\n".join(loaded.texts) == "\n\n".join(paragraphs)
    assert {record["title"] for record in loaded.records} == {"Long"}


@pytest.mark.parametrize(
    ("content", "texts"),
    [
        ("One, two.\nThree.\n\n\nFour, five.", ["One, two.\nThree.", "Four, five."]),
        ("Yes, it does.\nNo, it does not.\n", ["Yes, it does.", "No, it does not."]),
        ("A line that was\nwrapped by hand.\n", ["A line that was\nwrapped by hand."]),
        ("[Note] Boil it.\n\n{Braces} too.", ["[Note] Boil it.", "{Braces} too."]),
    ],
)
def test_plain_text(load, content, texts):
    assert load("notes.txt", content).texts == texts


def test_folders(tmp_path):
    for name in ("b/deep.md", "a.txt", ".git/hidden.txt", "logo.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("The same words.")
    loaded = Loaded(tmp_path)
    assert [record["metadata"]["document"] for record in loaded.records] == ["a.txt", "b/deep.md"]
    assert "skipped 1 file(s) of other kinds, such as logo.png" in loaded.notes[0]

    beir = {"_id": "d", "title": "T", "text": "body", "metadata": {"url": "u"}}
    (tmp_path / "corpus.jsonl").write_text(json.dumps(beir))
    (tmp_path / "queries.jsonl").write_text('{"_id": "q", "text": "question"}')
    assert Loaded(tmp_path).records == [{"id": beir.pop("_id"), **beir}]


def test_squad(load, tmp_path):
    qas = [{"question": "Who?", "answers": []}]
    article = {"title": "Tea_time", "paragraphs": [{"context": c, "qas": qas} for c in "AB"]}
    loaded = load("squad.json", json.dumps({"version": "2", "data": [article]}))

    assert [(r["title"], r["text"], r["metadata"]) for r in loaded.records] == [
        ("Tea time", text, {"document": "Tea_time"}) for text in "AB"
    ]
    assert next(read_rows(tmp_path / "squad.json")).data["qas"] == qas


@pytest.mark.parametrize(("layout", "between"), [("{}", "\n"), ("[{},\n]", ",\n")])
def test_json_values_are_not_bent(load, layout, between):
    rows = [
        '{"id": 123456789012345678901234567890, "text": "half \\ud83d", "n": NaN, "b": 1e400}',
        '{"id": 2.0, "text": ["a", null, 3], "big": 18446744073709551616}',
        '{"_id": {"$oid": "abc"}, "text": "raw\ttab"}',
        '"just a string"',
        '{"text": "NaN,] \\ud83d\\ude42 \\\\ud83d \\udc00", "low": -Infinity, "price": 0.1}',
    ]
    loaded = load("a.json", layout.format(between.join(rows)))
    assert loaded.texts[4] == "NaN,] 🙂 \\ud83d \ufffd"
    assert loaded.records[4]["metadata"] == {"low": None, "price": 0.1}
    assert [(r["id"], r["text"], r["metadata"]) for r in loaded.records[:3]] == [
        ("123456789012345678901234567890", "half \ufffd", {"n": None, "b": None}),
        ("2", "a\n3", {"big": "18446744073709551616"}),
        ("abc", "raw\ttab", {}),
    ]
    assert loaded.texts[3] == "just a string"


def test_a_json_document_may_be_empty(load):
    assert load("a.json", " \n").records == []


def test_one_object_with_a_list_inside_is_one_record(load):
    record = {"id": 1, "comments": [{"text": "nice"}], "text": "body", "items": [{"text": "x"}]}
    assert load("one.json", json.dumps(record, indent=1)).texts == ["body"]
    assert load("upload", json.dumps({"data": [{"text": "x"}], "text": "body"})).texts == ["body"]


def test_rows_with_no_text_are_counted(load):
    rows = ['{"text": " "}', '{"id": 1}', '{"question": "Why?", "answer": null}', '{"title": "T"}']
    loaded = load("a.jsonl", "\n".join(rows))
    assert (loaded.empty, loaded.errors, loaded.records[0]["title"]) == (3, [], "T")


def test_named_columns(load):
    row = {"key": "k", "Topic": "T", "faq": {"body": "B"}, "Long Reply": "R", "text": "other"}
    named = Loader(["faq.body", "long_reply"], "topic", "KEY")
    assert load("a.jsonl", json.dumps(row), named).records == [
        {
            "id": "k",
            "title": "T",
            "text": "B\n\nR",
            "metadata": {"faq": {"body": "B"}, "text": "other"},
        }
    ]
    assert "To search 'body' too" in load("b.csv", "text,body\na,b").notes[-1]


def test_tables_without_a_header_or_with_one_column(load):
    assert load("a.tsv", "7\tone\n8\ttwo\n", columns=["id", "text"]).records[1]["id"] == "8"
    assert load("a.csv", 'Our answers\ntext\n"a, b"\nc\n').texts == ["a, b", "c"]
    assert load("a.csv", "text\na, b\nc, d, e\n").texts == ["a, b", "c, d, e"]


def test_tabs_with_quotes_that_mean_nothing(load):
    texts = ['"Boil it" he said', '"An open quote', "plain", 'a 12 inch pan: 12"', '"last']
    content = "id\ttext\n" + "".join(f"{n}\t{text}\n" for n, text in enumerate(texts))
    assert load("raw.tsv", content).texts == texts
    assert load("raw.csv", content.replace("\t", ","), quotes=False).texts == texts


def test_a_workbooks_cells_read_as_they_show(load):
    def pad(book):
        book.active["A2"].number_format = "000"

    rows = [
        ["id", "text", "added", "live", "price"],
        [7, "one_x000D_\ntwo", datetime.date(2024, 1, 2), True, 0.1 + 0.2],
        [8.0, 42],
    ]
    first, second = load("a.xlsx", workbook(pad, Sheet=rows)).records
    assert (first["id"], first["text"], second["id"], second["text"]) == (
        "007",
        "one\ntwo",
        "8",
        "42",
    )
    assert first["metadata"] == {"added": "2024-01-02", "live": "true", "price": "0.3"}


def test_a_workbook_that_understates_its_size(load):
    source = zipfile.ZipFile(io.BytesIO(workbook(S=[["id", "text"], [1, "a"], [2, "b"]])))
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(b'ref="A1:B3"', b'ref="A1:B2"'))
    assert load("a.xlsx", content.getvalue()).texts == ["a", "b"]


def test_a_stray_cell_in_a_sheets_far_corner_is_harmless(load):
    def style(book):
        book.active["XFD1"].number_format = book.active["XFD200000"].number_format = "0.0"

    loaded = load("a.xlsx", workbook(style, S=[["id", "text"], [1, "a"]]))
    assert loaded.records == [{"id": "1", "title": "", "text": "a", "metadata": {}}]


def test_the_sheet_is_never_a_guess(load):
    content = workbook(Kettles=[["text"], ["a"]], Toasters=[["text"], ["b"]])
    with pytest.raises(InputError, match=r"--sheet one of: \['Kettles', 'Toasters'\]"):
        load("a.xlsx", content)
    assert load("a.xlsx", content, sheet="toasters").texts == ["b"]
