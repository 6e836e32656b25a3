"""The one way in: a file, a folder or standard input, as rows."""

import dataclasses
import gzip
import io
import os
import stat
import sys
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

from rerank.errors import InputError
from rerank.indexer.readers.decoding import DecodedText, peekable
from rerank.indexer.readers.delimited import read_delimited
from rerank.indexer.readers.documents import read_whole
from rerank.indexer.readers.exports import published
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
from rerank.indexer.readers.worker import Worker

FORMATS = ("jsonl", "json", "csv", "tsv", "xlsx", *DOCUMENTS, "text", "lines")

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
_UNREAD_FOLDERS = (".", "__MACOSX", "node_modules")
_MKDOCS_COPY = "search_index.json"


class Found(NamedTuple):
    path: Path | None  # None for standard input
    document: str  # its path inside the folder that was given, or else its name
    in_folder: bool = False
    fault: str = ""  # why it cannot be read


def read_rows(path: str | os.PathLike[str], **options: Any) -> Iterator[Row]:
    """Stream `(data, where)` rows from a file, a folder, or "-" for standard input.

    JSON keeps its keys and types. A table's keys are its header's names in lower case, and its
    values are strings. A passage has title, text, document and its place there.

    The options are the fields of `InputFile`. Without `on_error`, the first bad row raises
    InputError. Damage after which a file cannot be read always raises.
    """
    given = InputFile("", **options)
    with closing(Worker()) as worker:
        for found in files_under(path, given.on_note):
            yield from read_file(found, given, worker)


def files_under(
    given: str | os.PathLike[str],
    on_note: Callable[[str], None] = lambda _: None,
    *,
    may_be_empty: bool = False,
) -> list[Found]:
    if os.fspath(given) == "-":
        return [Found(None, "standard input")]
    if not (path := Path(given)).exists():
        raise InputError(f"There is no file or folder {path}. Check the path.")
    if not path.is_dir():
        return [Found(path, document_name(path.name))]
    for name in ("corpus.jsonl", "corpus.jsonl.gz"):
        if (path / name).is_file():
            on_note(f"{path}: a BEIR folder, so only {name} is read")
            return [Found(path / name, document_name(name))]
    closed: list[OSError] = []
    every = sorted(_walk(path, on_note, closed.append))
    files = [file for file in every if suffix_of(file.name) in SUFFIXES]
    if not (files or closed or may_be_empty):
        raise InputError(f"{path} holds no file that ends in {', '.join(SUFFIXES)}.")
    if others := sorted(set(every) - set(files)):
        on_note(f"{path}: skipped {len(others)} file(s) of other kinds, such as {others[0].name}")
    return [
        *(Found(Path(error.filename), "", True, error.strerror or "") for error in closed),
        *(Found(file, document_name(file.relative_to(path).as_posix()), True) for file in files),
    ]


def document_name(path: str) -> str:
    return os.fsencode(path).decode(errors="replace").removesuffix(".gz")


def _walk(
    path: Path, on_note: Callable[[str], None], on_error: Callable[[OSError], None]
) -> Iterator[Path]:
    for folder, inner, names in os.walk(path, onerror=on_error):
        inner[:] = sorted(name for name in inner if not name.startswith(_UNREAD_FOLDERS))
        if "searchindex.js" in names and (copies := _SPHINX_FOLDERS.intersection(inner)):
            on_note(f"{folder}: built by Sphinx, so {', '.join(sorted(copies))} are skipped")
            inner[:] = sorted(set(inner) - copies)
        if Path(folder).name == "search" and _MKDOCS_COPY in names:
            on_note(f"{folder}: built by MkDocs, so {_MKDOCS_COPY} is skipped")
            names.remove(_MKDOCS_COPY)
        # A link may lead to files that were never meant for those who search.
        for link in filter(Path.is_symlink, (Path(folder, name) for name in inner)):
            on_note(f"{link}: skipped, as it is a link to a folder. To read it, name it too")
        yield from (Path(folder, name) for name in names if not name.startswith((".", "~$")))


def full_path(path: Path) -> Path:
    """Links are kept: a deployment points one, such as `current`, at each new copy in turn."""
    return path.parent.resolve() / path.name if ".." in path.parts else path.absolute()


def read_file(found: Found, options: InputFile, worker: Worker) -> Iterator[Row]:
    path = found.path
    name = str(path or found.document)
    left_out = Counter[str]()

    def count(where: str, kind: str) -> None:
        left_out[kind] += 1
        options.on_skip(where, kind)

    file = dataclasses.replace(options, name=name, path=path and full_path(path), on_skip=count)
    try:
        if found.fault or (path and found.in_folder and not stat.S_ISREG(path.stat().st_mode)):
            raise OSError(found.fault or "it is a pipe or a device")  # which may never end
        with path.open("rb") if path else nullcontext(sys.stdin.buffer) as opened:
            stream = peekable(opened, file.on_bytes)
            if stream.peek().startswith(b"\x1f\x8b"):
                stream = peekable(gzip.GzipFile(fileobj=stream))
            yield from published(_rows(stream, found, file, worker), file)
        for kind, number in left_out.items():
            file.note(f"left out {number:,} {kind}{'s' * (number > 1)}")
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise InputError(
            f"{file.name} is a damaged or incomplete gzip file ({error}). Fetch it again."
        ) from error
    except OSError as error:
        raise InputError(f"Cannot read {file.name}: {error.strerror or error}.") from error


def _rows(
    stream: io.BufferedReader, found: Found, file: InputFile, worker: Worker
) -> Iterator[Row]:
    start, format, document = stream.peek(), file.format, found.document
    format = format or document_format(start, file.name)
    for magic, what in _UNSUPPORTED.items():
        if start.startswith(magic) and not format:
            raise InputError(f"{file.name} is {what}.")
    if not format and suffix_of(file.name) in _MARKUP_SUFFIXES:
        raise InputError(
            f"{file.name} is not in a format that rerank reads. Convert it to CSV, JSON Lines "
            "or Markdown, or name its --format."
        )
    if format in ("pdf", "docx", "xlsx"):
        return read_whole(stream, dataclasses.replace(file, format=format), document, worker)
    text = DecodedText(stream, file)
    if (format := format or detect_format(text.head, file)) in DOCUMENTS:
        return read_whole(text, dataclasses.replace(file, format=format), document, worker)
    file.note(f"read as {format}")
    if format in ("csv", "tsv"):
        return read_delimited(text, file, "," if format == "csv" else "\t")
    if format == "text" or (format == "lines" and found.in_folder):
        return read_paragraphs(text, file, document, by_line=format == "lines")
    readers = {"jsonl": read_json_lines, "json": read_json, "lines": read_lines}
    return readers[format](text, file)
