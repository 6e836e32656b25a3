"""The one way in: a file, a folder or standard input, as rows."""

import dataclasses
import gzip
import io
import os
import sys
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import IO

from rerank.errors import InputError
from rerank.indexer.readers import prose
from rerank.indexer.readers.decoding import Text
from rerank.indexer.readers.delimited import read_delimited
from rerank.indexer.readers.formats import SUFFIXES, format_of, suffix_of
from rerank.indexer.readers.json_rows import read_json, read_json_lines
from rerank.indexer.readers.rows import Reading, Row, stop

FORMATS = ("jsonl", "json", "csv", "tsv", "xlsx", "markdown", "text", "lines")

_UNSUPPORTED = {
    b"\xd0\xcf\x11\xe0": "an old or encrypted Office file. Save it as xlsx or CSV",
    b"%PDF-": "a PDF. Extract its text first",
    b"PAR1": "Parquet. Convert it to JSON Lines",
    b"BZh91AY": "compressed with bzip2. Pipe it in: bzcat FILE | rerank index -",
    b"\xfd7zXZ": "compressed with xz. Pipe it in: xzcat FILE | rerank index -",
    b"\x28\xb5\x2f\xfd": "compressed with zstd. Pipe it in: zstdcat FILE | rerank index -",
}
_MARKUP_SUFFIXES = (".html", ".htm", ".xml", ".rtf", ".xls")


def read_rows(
    path: str | os.PathLike[str],
    *,
    format: str | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    columns: str | Sequence[str] = (),
    sheet: str | None = None,
    quotes: bool = True,
    questions: bool = True,
    expect: Sequence[str] = (),
    on_error: Callable[[str], None] = stop,
    on_note: Callable[[str], None] = lambda _: None,
    on_bytes: Callable[[int], None] = lambda _: None,
) -> Iterator[Row]:
    """Stream `(data, where)` rows from a file, a folder, or "-" for standard input.

    JSON keeps its keys and types. A table's keys are its header's names in lower case, and its
    values are strings. A passage has title, text and document. What is not given is detected.

    :param columns: the names for a table with no header row, listed or between commas.
    :param quotes: False reads a quote in a table as ordinary text.
    :param questions: whether a SQuAD paragraph keeps its `qas`.
    :param expect: more column names by which to know a header row, a sheet or a record.
    :param on_error: gets the place and cause of each bad row. By default the first one raises
        InputError. Damage after which a file cannot be read always raises.
    :param on_note: gets what was detected, such as the encoding.
    :param on_bytes: gets the size of each read, for a progress bar.
    """
    if format not in (None, *FORMATS):
        raise InputError(f"There is no format {format!r}. The formats are: {', '.join(FORMATS)}.")
    if isinstance(columns, str):
        columns = columns.split(",")
    reading = Reading(
        os.fspath(path), encoding, delimiter, columns, sheet, quotes, questions, expect,
        on_error, on_note,
    )  # fmt: skip
    if reading.name == "-":
        reading = dataclasses.replace(reading, name="standard input")
        yield from _read(None, reading.name, format, reading, on_bytes)
        return
    root = Path(path)
    for file in files_under(root, on_note):
        document = file.name if file == root else file.relative_to(root).as_posix()
        document = os.fsencode(document).decode(errors="replace").removesuffix(".gz")
        yield from _read(
            file, document, format, dataclasses.replace(reading, name=str(file)), on_bytes
        )


def files_under(path: Path, on_note: Callable[[str], None] = lambda _: None) -> list[Path]:
    if not path.exists():
        raise InputError(f"There is no file or folder {path}. Check the path.")
    if not path.is_dir():
        return [path]
    for name in ("corpus.jsonl", "corpus.jsonl.gz"):
        if (path / name).is_file():
            on_note(f"{path}: a BEIR folder, so only {name} is read")
            return [path / name]
    found = []
    for folder, inner, names in os.walk(path, onerror=_reraise):
        inner[:] = [name for name in inner if not name.startswith((".", "__MACOSX"))]
        found += [Path(folder, name) for name in names if not name.startswith((".", "~$"))]
    files = sorted(file for file in found if suffix_of(file.name) in SUFFIXES)
    if not files:
        raise InputError(f"{path} holds no file that ends in {', '.join(SUFFIXES)}.")
    if others := sorted(set(found) - set(files)):
        on_note(f"{path}: skipped {len(others)} file(s) of other kinds, such as {others[0].name}")
    return files


def _reraise(error: OSError) -> None:
    raise InputError(f"Cannot read {error.filename}: {error.strerror}.")


def _read(
    path: Path | None,
    document: str,
    format: str | None,
    reading: Reading,
    on_bytes: Callable[[int], None],
) -> Iterator[Row]:
    try:
        with path.open("rb") if path else nullcontext(sys.stdin.buffer) as file:
            stream = io.BufferedReader(_Counted(file, on_bytes))
            if stream.peek(2).startswith(b"\x1f\x8b"):
                stream = io.BufferedReader(_Counted(gzip.GzipFile(fileobj=stream), lambda _: None))
            yield from _rows(stream, document, format, reading)
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise InputError(
            f"{reading.name} is a damaged or incomplete gzip file ({error}). Fetch it again."
        ) from error
    except OSError as error:
        raise InputError(f"Cannot read {reading.name}: {error.strerror or error}.") from error


def _rows(
    stream: "io.BufferedReader[_Counted]", document: str, format: str | None, reading: Reading
) -> Iterator[Row]:
    start = stream.peek(8)
    for magic, what in _UNSUPPORTED.items():
        if start.startswith(magic) and not format:
            raise InputError(f"{reading.name} is {what}.")
    if format == "xlsx" or start.startswith(b"PK\x03\x04"):
        from rerank.indexer.readers.workbook import read_workbook

        return read_workbook(stream, reading)
    if not format and suffix_of(reading.name) in (*_MARKUP_SUFFIXES, ".xlsx"):
        raise InputError(
            f"{reading.name} is not in a format that rerank reads. Convert it to CSV, JSON Lines "
            "or Markdown, or name its --format."
        )
    text = Text(stream, reading)
    format = format or format_of(text.head, reading)
    reading.note(f"read as {format}")
    if format in ("csv", "tsv"):
        return read_delimited(text, reading, "," if format == "csv" else "\t")
    if format in ("markdown", "text"):
        read = prose.read_markdown if format == "markdown" else prose.read_paragraphs
        return read(text, reading, document)
    readers = {"jsonl": read_json_lines, "json": read_json, "lines": prose.read_lines}
    return readers[format](text, reading)


class _Counted(io.RawIOBase):
    """Reports each read, and fills it, so that a peek at a slow pipe sees enough."""

    def __init__(self, file: IO[bytes] | gzip.GzipFile, on_bytes: Callable[[int], None]) -> None:
        self._file, self._on_bytes = file, on_bytes

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        data = self._file.read(len(buffer))
        buffer[: len(data)] = data
        self._on_bytes(len(data))
        return len(data)
