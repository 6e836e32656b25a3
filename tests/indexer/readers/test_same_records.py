"""However a file was saved, it gives the records of the clean one."""

import gzip
import json
import unicodedata

import pytest

from tests.indexer.readers.support import table, workbook
from tests.indexer.support import EXAMPLES

HEADER = ["id", "question", "answer", "product"]
ROWS = [
    ["007", "Is the café open?", 'Yes; say "hello", then wait.\n\nIt’s free.', "shop"],
    ["1.10", "How hot, at most?", "100 °C – no more.", "kettle"],
    ["1e3", "NA?", "null", "None"],
]
OBJECTS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
RECORDS = [
    {"id": identifier, "title": title, "text": text, "metadata": {"product": product}}
    for identifier, title, text, product in ROWS
]


def lines(values, **options):
    return "".join(json.dumps(value, ensure_ascii=False, **options) + "\n" for value in values)


def without_id(row):
    return {key: value for key, value in row.items() if key != "id"}


HITS = [{"_index": "x", "_id": row["id"], "_source": without_id(row)} for row in OBJECTS]
CSV = table([HEADER, *ROWS], lineterminator="\n")
TEXTS = {
    "lines.jsonl": lines(OBJECTS),
    "lines-misnamed.json": lines(OBJECTS),
    "lines-spaced.jsonl": "\n" + lines(OBJECTS).replace("}\n", "}  \n\n"),
    "lines-with-commas.jsonl": lines(OBJECTS).replace("}\n", "},\n"),
    "indented.jsonl": lines(OBJECTS, indent=2),
    "array.json": json.dumps(OBJECTS, ensure_ascii=False),
    "array-misnamed.jsonl": json.dumps(OBJECTS, ensure_ascii=False),
    "array-indented.json": json.dumps(OBJECTS, ensure_ascii=False, indent=1),
    "array-by-line.json": "[" + lines(OBJECTS).replace("}\n", "},\n") + "]",
    "wrapped.json": json.dumps({"count": 3, "articles": OBJECTS, "next": None}, indent=1),
    "wrapped-oddly.json": json.dumps({"count": 3, "answers": OBJECTS}),
    "by-id.json": json.dumps({row["id"]: without_id(row) for row in OBJECTS}),
    "response.json": json.dumps({"took": 1, "hits": {"total": {"value": 3}, "hits": HITS}}),
    "dump.json": lines(HITS),
    "bulk.ndjson": lines(x for h in HITS for x in ({"index": {"_id": h["_id"]}}, h["_source"])),
    "export.jsonl": lines(RECORDS),
    "commas.csv": CSV,
    "semicolons.csv": table([HEADER, *ROWS], delimiter=";", lineterminator="\n"),
    "tabs.tsv": table([HEADER, *ROWS], delimiter="\t", lineterminator="\n"),
    "tabs.txt": table([HEADER, *ROWS], delimiter="\t", lineterminator="\n"),
    "sep.csv": "sep=^\n" + table([HEADER, *ROWS], delimiter="^", lineterminator="\n"),
    "title.csv": "Answers\nExported 1 May, by Ann\n\n" + CSV,
    "padded-title.csv": "Content,,,\n,,,\n" + CSV,
    "empty-rows.csv": table([[], HEADER, [""] * 4, ROWS[0], [], *ROWS[1:]], lineterminator="\n"),
    "margins.csv": table([["", *row, ""] for row in [HEADER, *ROWS]], lineterminator="\n"),
    "shouting.csv": CSV.replace(",".join(HEADER), " ID , Question,ANSWER ,Product"),
    "joined.csv": table([HEADER, ROWS[0], HEADER, *ROWS[1:]], lineterminator="\n"),
}
SAVED = {
    "plain": str.encode,
    "bom-crlf": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "no-last-line-end": lambda text: text.rstrip("\n").encode(),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16-be-no-bom": lambda text: text.encode("utf-16-be"),
    "cp1252": lambda text: text.encode("cp1252"),
    "decomposed": lambda text: unicodedata.normalize("NFD", text).encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
}


@pytest.mark.parametrize("name", TEXTS)
def test_every_layout_in_every_encoding(load, name):
    for how, save in SAVED.items():
        loaded = load(name, save(TEXTS[name]))
        assert (loaded.records, loaded.errors) == (RECORDS, []), how


@pytest.mark.parametrize("name", TEXTS)
def test_the_content_alone_tells_the_format(load, name):
    assert load("upload", TEXTS[name]).records == RECORDS


def test_a_workbook(load):
    content = workbook(Notes=[["Read me"]], FAQ=[["Answers"], [], HEADER, *ROWS, []], Empty=[])
    for name, saved in (("faq.xlsx", content), ("faq.xlsx.gz", gzip.compress(content))):
        assert load(name, saved).records == RECORDS


@pytest.mark.parametrize("count", [1, 10])
@pytest.mark.parametrize(("encoding", "conversion"), [("gbk", "t2s"), ("big5", "s2tw")])
def test_chinese_headers_and_encodings(load, encoding, conversion, count):
    import opencc

    source = (EXAMPLES / "faq-zh.jsonl").read_text(encoding="utf-8")
    rows = [list(json.loads(line).values())[:3] for line in source.splitlines()[:count]]
    text = opencc.OpenCC(conversion).convert(table([["编号", "问题", "答案"], *rows]))

    loaded = load("faq.csv", text.encode(encoding))
    assert loaded.records == load("clean.csv", text).records
    assert [record["id"] for record in loaded.records] == [row[0] for row in rows]
    assert all(record["title"] and not record["metadata"] for record in loaded.records)


def test_an_encoding_that_shows_late_in_a_file(load):
    rows = [["id", "text"], *([n, "plain " * 200] for n in range(600)), ["last", "It’s a café"]]
    loaded = load("late.csv", table(rows).encode("cp1252"))

    assert loaded.texts[-1] == "It’s a café"
    assert any("encoding cp1252, which reads 'It’s'" in note for note in loaded.notes)


@pytest.mark.parametrize(
    "text", ["a\u2028b\u2029c\x85d\x0be\x0cf\x1cg\0h", "long, " * 200_000 + "end"]
)
def test_odd_separators_and_long_cells_stay_whole(load, text):
    for name, content in (
        ("a.jsonl", lines([{"text": text}, {"text": "next"}])),
        ("a.json", json.dumps([{"text": text}, {"text": "next"}], ensure_ascii=False)),
        ("a.csv", table([["id", "text"], [1, text], [2, "next"]])),
        ("b.csv", table([["id", "text"], [1, text], [2, "next"]], delimiter=";")),
    ):
        assert load(name, content, encoding="utf-8").texts == [text, "next"], name
