"""The one way in: a file, a folder or standard input, as rows."""

import dataclasses
import gzip
import io
import os
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from rerank.errors import InputError
from rerank.indexer.readers.decoding import DecodedText, peekable
from rerank.indexer.readers.delimited import read_delimited
from rerank.indexer.readers.formats import (
    DOCUMENTS,
    SUFFIXES,
    detect_format,
    document_format,
    suffix_of,
)
from rerank.indexer.readers.json_rows import read_json, read_json_lines
from rerank.indexer.readers.prose import read_lines, read_paragraphs
from rerank.indexer.readers.rows import OLD_OFFICE, InputFile, Row

FORMATS = ("jsonl", "json", "csv", "tsv", "xlsx", "markdown", "mdx", *DOCUMENTS, "text", "lines")

_UNSUPPORTED = {
    OLD_OFFICE: "an old or encrypted Office file. Save it as xlsx, docx or CSV",
    b"PAR1": "Parquet. Convert it to JSON Lines",
    b"BZh91AY": "compressed with bzip2. Pipe it in: bzcat FILE | rerank index -",
    b"\xfd7zXZ": "compressed with xz. Pipe it in: xzcat FILE | rerank index -",
    b"\x28\xb5\x2f\xfd": "compressed with zstd. Pipe it in: zstdcat FILE | rerank index -",
}
_MARKUP_SUFFIXES = (".xml", ".rtf", ".xls")
# Beside its pages, Sphinx writes a copy of their sources, and files for the browser.
_SPHINX_FOLDERS = {"_sources", "_static", "_images", "_downloads"}


def read_rows(path: str | os.PathLike[str], **options: Any) -> Iterator[Row]:
    """Stream `(data, where)` rows from a file, a folder, or "-" for standard input.

    JSON keeps its keys and types. A table's keys are its header's names in lower case, and its
    values are strings. A passage has title, text, document and its place there.

    The options are the fields of `InputFile`. Without `on_error`, the first bad row raises
    InputError. Damage after which a file cannot be read always raises.
    """
    given = InputFile(os.fspath(path), **options)
    if given.format not in (None, *FORMATS):
        raise InputError(
            f"There is no format {given.format!r}. The formats are: {', '.join(FORMATS)}."
        )
    if given.name == "-":
        yield from _read(None, "standard input", dataclasses.replace(given, name="standard input"))
        return
    root = Path(path)
    for found in files_under(root, given.on_note):
        document = found.name if found == root else found.relative_to(root).as_posix()
        document = os.fsencode(document).decode(errors="replace").removesuffix(".gz")
        file = dataclasses.replace(given, name=str(found), path=found.resolve())
        yield from _read(found, document, file)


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
        if "searchindex.js" in names and (copies := _SPHINX_FOLDERS.intersection(inner)):
            on_note(f"{folder}: built by Sphinx, so {', '.join(sorted(copies))} are skipped")
            inner[:] = set(inner) - copies
        found += [Path(folder, name) for name in names if not name.startswith((".", "~$"))]
    files = sorted(file for file in found if suffix_of(file.name) in SUFFIXES)
    if not files:
        raise InputError(f"{path} holds no file that ends in {', '.join(SUFFIXES)}.")
    if others := sorted(set(found) - set(files)):
        on_note(f"{path}: skipped {len(others)} file(s) of other kinds, such as {others[0].name}")
    return files


def _reraise(error: OSError) -> None:
    raise InputError(f"Cannot read {error.filename}: {error.strerror}.")


def _read(path: Path | None, document: str, file: InputFile) -> Iterator[Row]:
    try:
        with path.open("rb") if path else nullcontext(sys.stdin.buffer) as opened:
            stream = peekable(opened, file.on_bytes)
            if stream.peek().startswith(b"\x1f\x8b"):
                stream = peekable(gzip.GzipFile(fileobj=stream))
            yield from _rows(stream, document, file)
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise InputError(
            f"{file.name} is a damaged or incomplete gzip file ({error}). Fetch it again."
        ) from error
    except OSError as error:
        raise InputError(f"Cannot read {file.name}: {error.strerror or error}.") from error


def _rows(stream: io.BufferedReader, document: str, file: InputFile) -> Iterator[Row]:
    start, format = stream.peek(), file.format
    if (whole := format or document_format(start, file.name)) in DOCUMENTS:
        from rerank.indexer.readers.documents import read_document

        return read_document(stream, dataclasses.replace(file, format=whole), document)
    for magic, what in _UNSUPPORTED.items():
        if start.startswith(magic) and not format:
            raise InputError(f"{file.name} is {what}.")
    if format == "xlsx" or start.startswith(b"PK\x03\x04"):
        from rerank.indexer.readers.workbook import read_workbook

        return read_workbook(stream, file)
    if not format and suffix_of(file.name) in (*_MARKUP_SUFFIXES, ".xlsx"):
        raise InputError(
            f"{file.name} is not in a format that rerank reads. Convert it to CSV, JSON Lines "
            "or Markdown, or name its --format."
        )
    text = DecodedText(stream, file)
    format = format or detect_format(text.head, file)
    file.note(f"read as {format}")
    if format in ("csv", "tsv"):
        return read_delimited(text, file, "," if format == "csv" else "\t")
    if format in ("markdown", "mdx"):
        from rerank.indexer.readers.markdown import read_markdown

        return read_markdown(text, dataclasses.replace(file, format=format), document)
    if format == "text":
        return read_paragraphs(text, file, document)
    readers = {"jsonl": read_json_lines, "json": read_json, "lines": read_lines}
    return readers[format](text, file)
