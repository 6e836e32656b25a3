"""Seeded properties of the readers, the records and the splitter."""

import contextlib
import json
import tempfile
import unicodedata
from pathlib import Path
from unittest import mock

from hypothesis import HealthCheck, given, reject, settings
from hypothesis import strategies as st

from rerank import InputError
from rerank.indexer.columns import RecordBuilder
from rerank.indexer.readers import json_stream, read_rows
from rerank.text.sentences import sentence_spans
from rerank.text.unicode import normalised
from tests.indexer.readers.support import Loaded, table

seeded = settings(
    derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)

AWKWARD = "ab é水,;|\t\"'\n\\{}[]:#=\u2028🙂"
cells = st.text(AWKWARD, max_size=12).map(str.strip)
finite = st.floats(allow_nan=False, allow_infinity=False)  # the others are read as null
values = st.recursive(
    st.none() | st.booleans() | st.integers() | finite | st.text(AWKWARD),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(cells, inner, max_size=3),
    max_leaves=6,
)


@contextlib.contextmanager
def saved(name, content):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, name).write_bytes(content)
        yield Path(folder, name)


@seeded
@given(
    st.lists(st.tuples(cells, cells), max_size=6),
    st.sampled_from(",;\t|"),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_a_table_comes_back_as_it_was_written(pairs, delimiter, line_end, encoding):
    rows = [[f"r{number}", *pair] for number, pair in enumerate(pairs)]
    text = table([["id", "title", "text"], *rows], delimiter=delimiter, lineterminator=line_end)
    with saved("a.csv", text.encode(encoding)) as path:
        assert [list(row.data.values()) for row in read_rows(path)] == rows


@seeded
@given(st.lists(values, max_size=4), st.sampled_from([None, 1]), st.integers(4, 40))
def test_json_comes_back_wherever_the_chunks_end(items, indent, chunk):
    rows = [{"text": "t", "value": item} for item in items]
    documents = {
        "json": json.dumps({"n": 12345.5e-7, "data": rows}, indent=indent, ensure_ascii=False),
        "jsonl": "\r\n".join(json.dumps(row, ensure_ascii=False) for row in rows),
    }
    for name, text in documents.items():
        small_reads = mock.patch.object(json_stream, "_CHARACTERS_PER_READ", chunk)
        with saved("a", text.encode()) as path, small_reads:
            assert [row.data for row in read_rows(path, format=name)] == rows


@seeded
@given(
    st.binary(max_size=60) | st.text(AWKWARD + "text-`", max_size=60).map(str.encode),
    st.sampled_from(["a", "a.csv", "a.tsv", "a.json", "a.jsonl", "a.md", "a.txt"]),
)
def test_any_bytes_give_records_or_a_named_error(content, name):
    with saved(name, content) as path, contextlib.suppress(InputError):
        json.dumps(Loaded(path).records, ensure_ascii=False, allow_nan=False).encode()


@seeded
@given(st.dictionaries(cells | st.sampled_from(["metadata", "title", "body"]), values, max_size=4))
def test_an_exported_record_loads_as_itself(row):
    try:
        exported = RecordBuilder().record(row | {"text": "t"}, "").to_dict()
    except InputError:  # such as an object for a title, which is never stored or exported
        reject()
    assert RecordBuilder().record(json.loads(json.dumps(exported)), "").to_dict() == exported


@seeded
@given(
    st.lists(
        st.sampled_from([*"。！？”.?!\n\r\t \xa0\u2029\x1c水", "Dr. ", "It is. ", "- ", "A" * 30])
    )
)
def test_sentences_cover_the_text_in_order(pieces):
    text = "".join(pieces)
    spans = sentence_spans(text)
    edges = [edge for span in spans for edge in span]

    assert edges == sorted(edges)
    assert all(start < end and text[start:end] == text[start:end].strip() for start, end in spans)
    assert "".join("".join(text[start:end].split()) for start, end in spans) == "".join(
        text.split()
    )


@seeded
@given(st.text("ae \u0301\u0323水Ｒ㈠\u1100\u1161", min_size=1, max_size=30))
def test_normalising_in_pieces_changes_nothing(piece):
    text = f"{piece} " * 600
    assert normalised("NFKC", text) == unicodedata.normalize("NFKC", text)
