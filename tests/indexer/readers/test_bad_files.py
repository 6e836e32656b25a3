"""Bad rows are named, bad files are refused, and limits hold."""

import gzip
import io
import tracemalloc
import zipfile

import pytest

from rerank import InputError
from rerank.indexer.limits import MAX_RECORD_CHARACTERS, MAX_WORKBOOK_BYTES
from rerank.indexer.loading import Loader
from rerank.indexer.readers import read_rows
from tests.indexer.readers.support import workbook


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"text": "cut', "not valid JSON (Unterminated string starting at '\"cut')"),
        (b"[1, 2]", "it is an array"),
        (b"null", "it is null"),
        (b'{"reply": "x"}', "name one of 'reply' with --field"),
        (b'{"text": {"en": "x"}}', "--field text.en"),
        (b'{"id": [1], "text": "x"}', "--id-field"),
        (b'{"id": 1e20, "text": "x"}', "lost digits"),
        (b'{"text": "caf\xe9"}', "not utf-8"),
        (b'{"delete": {"_id": "1"}}', "rerank delete"),
        (b'{"text": "x", "n": ' + b"9" * 5000 + b"}", "thousands of digits"),
        (b'{"text": "x", "a": ' + b"[" * 70 + b"]" * 70 + b"}", "limit of 64 levels"),
        (b'{"a":' * 100_000, "limit of 64 levels"),
        (b'{"text": "' + b"x" * MAX_RECORD_CHARACTERS + b'"}', "limit of 16,000,000"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_line_is_named_and_the_others_load(load, line, cause):
    loaded = load(
        "a.jsonl", '{"text": "café"}\n\n'.encode() + line + b'\n{"text": "last"}', encoding="utf-8"
    )

    assert loaded.texts == ["café", "last"]
    [error] = loaded.errors
    assert "a.jsonl, line 3: " in error
    assert cause in error


def test_a_bad_first_line_does_not_hide_the_format(load):
    for name in ("a.jsonl", "a.json", "upload"):
        loaded = load(name, '{"text": oops}\n{"text": "good"}\n')
        assert (loaded.texts, len(loaded.errors)) == (["good"], 1)


def test_a_bad_item_of_a_json_document_is_named_by_its_line(load):
    content = b'[{"text": "a\nb"},\n {"text": "caf\xe9"},\n\n 7,\n {"text": "last"}]'
    loaded = load("a.json", content, encoding="utf-8")

    assert loaded.texts == ["a\nb", "last"]
    assert "line 3, item 2: it has bytes that are not utf-8" in loaded.errors[0]
    assert "line 5, item 3: it is 7" in loaded.errors[1]


def test_past_the_detectors_sample_another_encoding_makes_a_bad_row(load):
    start = "text\n" + ("plain " * 200 + "\n") * 1000
    assert load("a.csv", f"{start}café\n").texts[-1] == "café"
    [error] = load("a.csv", f"{start}café\n".encode("cp1252")).errors
    assert "line 1002: " in error
    assert "--encoding" in error


def test_bad_rows_of_a_table(load):
    loaded = load("a.csv", 'id,text\n1,"two\nlines"\n2,a,b\n3,"open\n4,"shut"\n5,fine\n6\n')

    assert loaded.texts == ["two\nlines", "fine"]
    assert sorted(error.split("a.csv, ")[1][:22] for error in loaded.errors) == [
        "line 4: it has 3 cells",
        "line 5 to 6: a quote i",
    ]
    assert "line 8: fewer cells" in loaded.notes[-1]


def test_a_formula_without_a_value_is_not_an_empty_cell(load):
    def style(book):
        book.active["B3"].number_format = "0.0"

    loaded = load("a.xlsx", workbook(style, S=[["id", "text"], [1, '="a"'], [2], [3, "c"]]))
    assert (loaded.texts, loaded.empty) == (["c"], 1)
    assert "row 2: a formula has no value" in loaded.errors[0]


@pytest.mark.parametrize(
    ("cell", "is_bad"),
    [
        (b'<c r="B2"><f>1+1</f></c>', True),
        (b'<c s="0" r="B2" t="n"><f t="shared" si="0"/><v></v></c>', True),
        (b'<c r="B2"><f>1+1</f><v>2</v></c>', False),
        (b'<c r="B2" t="str"><f>""</f><v></v></c>', False),
    ],
)
def test_a_formula_has_a_value_or_none_however_it_is_written(load, cell, is_bad):
    source = zipfile.ZipFile(io.BytesIO(workbook(S=[["id", "text"], [1, 77]])))
    with zipfile.ZipFile(content := io.BytesIO(), "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(b'<c r="B2" t="n"><v>77</v></c>', cell))
    assert len(load("a.xlsx", content.getvalue()).errors) == is_bad


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "Frage,Antwort\nWie?,So.\n", "one of 'frage', 'antwort' with --field"),
        ("a.tsv", "1\tone\n2\ttwo\n", "--columns"),
        ("a.csv", "text,Text\na,b\n", "two columns named 'text'"),
        ("a.csv", "text" + "," * 30_000 + "x\n", "limit of 20,000 columns"),
        ("a.json", '[{"text": "a"},\n {"text": "b"} {', "line 2: it is not valid JSON"),
        ("a.json", '[{"text": "a"},', "not valid JSON"),
        ("a.json", "[" * 100_000, "limit of 64"),
        ("a.json", '{\n"items": [{"text": "a"}], "text": "b"}', "both 'text' and a list"),
        ("a.ndjson", '{"index": {}}\n{"index": {}}\n{"text": "a"}\n', "no document follows"),
        ("a.jsonl.gz", gzip.compress(b'{"text": "a"}\n' * 99)[:-12], "incomplete gzip"),
        ("a.xlsx", workbook(S=[["text"]])[:900], "is damaged"),
        ("a.xls", b"\xd0\xcf\x11\xe0" + bytes(20), "Save it as xlsx"),
        ("a.xml", "<p>text</p>", "--format"),
        ("a.bin", bytes(range(256)) * 9, "is not text.*--encoding"),
        ("a.json", '[{"text": "' + '\\"' * 500_000, "not valid JSON"),
        ("a.json", '[{"text": "a", "n": ' + "9" * 5000 + "}]", "thousands of digits"),
        ("a.json", '[\n{"text": "a\t\\q"}]', "line 2: it is not valid JSON"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_names_the_cause(load, name, content, message):
    with pytest.raises(InputError, match=message):
        load(name, content)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"encoding": "zlib"}, "no encoding named 'zlib'"),
        ({"encoding": "utf-16"}, "is not utf-16.*--encoding"),
        ({"delimiter": "::"}, "one character"),
        ({"format": "xml"}, "The formats are"),
    ],
)
def test_wrong_options(load, options, message):
    with pytest.raises(InputError, match=message):
        load("a.csv", "id,text\n1,a\n", **options)


@pytest.mark.parametrize("flag", ["--id-field", "--title-field"])
def test_a_named_column_that_is_not_there_is_an_error(load, flag):
    named = Loader(**{flag[2:].replace("-", "_"): "key"})
    with pytest.raises(InputError, match=f"no 'key'.*{flag}"):
        load("a.csv", "id,text\n1,a\n", named)


def test_one_of_several_fields_that_is_never_there_is_reported(load):
    loaded = load("a.csv", "id,text\n1,a\n", Loader(["text", "bdy"]))
    assert "There is no 'bdy'" in loaded.notes[-1]


@pytest.mark.parametrize(
    "table",
    [
        '{"question": ["a?", "b?"], "answer": ["A", "B"]}',
        '{"question": {"0": "a?", "1": "b?"}, "answer": {"0": "A", "1": "B"}}',
    ],
)
def test_a_table_by_columns_is_not_taken_for_one_record(load, table):
    with pytest.raises(InputError, match='orient="records"'):
        load("frame.json", table)


def test_without_a_handler_the_first_bad_row_raises(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"a": 1}\noops\n')
    with pytest.raises(InputError, match="line 2"):
        list(read_rows(tmp_path / "a.jsonl"))
    with pytest.raises(InputError, match="no file or folder"):
        list(read_rows(tmp_path / "missing"))


@pytest.mark.parametrize(("name", "start"), [("a.jsonl.gz", b'{"text": "'), ("a.json.gz", b'["')])
def test_a_line_that_never_ends_is_refused_in_bounded_memory(load, name, start):
    bomb = gzip.compress(start) + gzip.compress(b"x" * 10_000_000) * 400
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="limit of 16,000,000"):
            load(name, bomb)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 100_000_000


def test_a_workbook_that_unpacks_too_far_is_refused_unopened(load):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("xl/sharedStrings.xml", "x")
        archive.filelist[0].file_size = MAX_WORKBOOK_BYTES + 1
    with pytest.raises(InputError, match="unpacks to, more than the limit"):
        load("a.xlsx", content.getvalue())


def test_every_line_of_a_cell_that_is_never_closed_is_named(load):
    loaded = load("a.csv", 'id,text\n1,fine\n2,"one\ntwo\n\n3,three\n')
    assert loaded.texts == ["fine"]
    assert "line 3 to 6: a quote is not closed" in loaded.errors[0]


def test_rows_that_a_stray_quote_may_have_swallowed_are_read_or_named(load):
    rows = 'question\tanswer\na\t"Quoted start\n\nb\tplain\nc\tIt is 2"\nd\tlast\n'
    assert load("a.tsv", rows).texts == ['"Quoted start', "plain", 'It is 2"', "last"]
    notes = load("a.csv", rows.replace("\t", ",")).notes
    assert any("line 2 to 5: read as one row" in note for note in notes)


def test_a_data_row_that_looks_like_a_header_is_data(load):
    assert load("a.csv", "term,text\na,b\ntitle,content\n").texts == ["b", "content"]


def test_escaped_line_breaks_in_a_tsv_are_read_and_paths_are_not(load):
    cells = [r"Choose one:\n\nVouchers work.\n- Cash", r"Open C:\new, and end lines with \n."]
    assert load("a.tsv", "id\ttext\n" + "".join(f"{len(c)}\t{c}\n" for c in cells)).texts == [
        "Choose one:\n\nVouchers work.\n- Cash",
        cells[1],
    ]
