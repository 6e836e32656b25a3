"""A file that would exhaust a parser is a bad row. These run the real process, under its caps."""

import subprocess
import sys
import zlib
from contextlib import closing

import pytest

from rerank import InputError
from rerank.indexer import limits
from rerank.indexer.readers import ahead
from rerank.indexer.readers.files import files_under
from rerank.indexer.readers.rows import InputFile
from rerank.indexer.readers.worker import Caps, Worker
from tests.indexer.readers.misbehaving import misbehave
from tests.indexer.readers.support import Loaded, workbook
from tests.indexer.readers.test_documents import pdf

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux caps memory")


def packed_pdf(piece, times):
    packer = zlib.compressobj(1 if len(piece) > 1 else 6)
    text = b"BT /F 10 Tf 50 700 Td (Hello) Tj ET\n"
    parts = [text, *[piece * (times // 100)] * 100]
    stream = b"".join(map(packer.compress, parts)) + packer.flush()
    head = f"<</Filter/FlateDecode/Length {len(stream)}>>\nstream\n".encode()
    return pdf([]).replace(b"<</Length 0>>\nstream\n", head + stream)


def error_for(folder, name, content):
    (folder / name).write_bytes(content)
    (folder / "z.html").write_text("<p>Fine.")
    loaded = Loaded(folder)
    assert loaded.texts == ["Fine."]
    [error] = loaded.errors
    assert name in error
    return error


@on_linux
@pytest.mark.parametrize(("piece", "times"), [(b" ", 300_000_000), (b"0 0 m 9 9 l S\n", 3_000_000)])
def test_a_small_pdf_that_swells_is_a_bad_row(tmp_path, piece, times):
    assert "MB of memory" in error_for(tmp_path, "a.pdf", packed_pdf(piece, times))


@on_linux
def test_a_table_whose_spans_swell_is_a_bad_row(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "PARSER_MEMORY", 200_000_000)
    html = b"<table><tr>" + b"<td colspan=1000 rowspan=0>x" * 100 + b"<tr><td>y" * 1_000
    assert "200 MB of memory" in error_for(tmp_path, "a.html", html)


def test_a_parser_that_takes_too_long_is_stopped(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MOST_PARSER_SECONDS", 1.5)
    assert "seconds to read" in error_for(tmp_path, "a.html", b"<div>" * 1_000_000)


def test_a_code_block_of_many_lines_is_refused_unparsed(tmp_path):
    assert "16,000,000" in error_for(tmp_path, "a.md", b"```\n" + b"x = 1 + 2 + 3 + 4\n" * 950_000)


def test_a_crash_or_a_bug_is_one_files_error():
    notes = []
    file, caps = InputFile("a", on_note=notes.append), Caps(60, 4_000_000_000)
    with closing(Worker()) as worker:
        for content, cause in (("crash", "parser crashed"), (0, "ZeroDivisionError")):
            with pytest.raises(InputError, match=cause):
                list(worker.rows(misbehave, content, file, caps))
        list(worker.rows(misbehave, "keep", file, caps))  # which is not the next file's fault
        caps = Caps(60, 100_000_000)
        assert (list(worker.rows(misbehave, 2, file, caps)), notes[-1]) == ([0.5], "a: begun")


@pytest.mark.parametrize("executable", ["", "/bin/true", "/no/python"])
def test_with_no_interpreter_to_start_it_reads_here_and_says_so(load, monkeypatch, executable):
    monkeypatch.setattr(sys, "executable", executable)
    loaded = load("a.html", "<p>Fine.")
    assert loaded.texts == ["Fine."] and "no limit on time" in " ".join(loaded.notes)


def test_a_script_with_threads_needs_no_main_guard(tmp_path):
    (tmp_path / "a.pdf").write_bytes(pdf([(10, 700, "One.")]))
    (tmp_path / "b.xlsx").write_bytes(workbook(S=[["text"], ["Two."]]))
    (script := tmp_path / "script.py").write_text(
        "from concurrent.futures import ThreadPoolExecutor\n"
        "from rerank.indexer.readers import read_rows\n"
        "rows = ThreadPoolExecutor().map(list, map(read_rows, ['a.pdf', 'b.xlsx']))\n"
        "print(*(own[0].data['text'] for own in rows))\n"
    )
    done = subprocess.run([sys.executable, "-Werror", script], cwd=tmp_path, capture_output=True)
    assert (done.stdout.strip(), done.stderr) == (b"One. Two.", b"")


def test_documents_that_are_parsed_ahead_come_in_order_with_their_own_errors(tmp_path, monkeypatch):
    monkeypatch.setattr(ahead, "usable_cores", lambda: 2)
    for number in range(40):
        (tmp_path / f"{number:02}.{'md' if number % 9 else 'txt'}").write_text(f"Page {number}.")
    (tmp_path / "05.pdf").write_text("%PDF-1.7")
    (tmp_path / "06.html").symlink_to("nowhere")
    events = []
    for found, rows in ahead.read_files(
        files_under(tmp_path), InputFile("", on_error=events.append)
    ):
        try:
            events += [f"{found.document} {row.data['text']}" for row in rows]
        except InputError as error:
            events.append(str(error))
    assert ("05.pdf is not a PDF" in events.pop(6), "06.html" in events.pop(6)) == (True, True)
    assert [event[:2] + event[-4:] for event in events] == [
        f"{number:02}" + f"Page {number}."[-4:] for number in range(40)
    ]


def test_a_load_that_ends_early_does_not_wait_for_the_parsers(tmp_path, monkeypatch):
    started, popen = [], subprocess.Popen
    monkeypatch.setattr(ahead, "usable_cores", lambda: 2)
    monkeypatch.setattr(
        subprocess, "Popen", lambda *a, **k: started.append(popen(*a, **k)) or started[-1]
    )
    (tmp_path / "a.html").write_text("<p>Fine.")
    for name in "bcd":
        (tmp_path / f"{name}.html").write_text("<div>" * 1_000_000)
    with closing(ahead.read_files(files_under(tmp_path), InputFile(""))) as files:
        assert len(list(next(files)[1])) == 1
    assert {process.poll() for process in started} == {-9}
