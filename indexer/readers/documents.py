"""The formats that are read whole, by a `Worker`. Their libraries are imported only there."""

import functools
import importlib
import io
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from rerank.errors import InputError
from rerank.indexer import limits
from rerank.indexer.readers.blocks import passages
from rerank.indexer.readers.decoding import UNDECODABLE, DecodedText
from rerank.indexer.readers.prose import decodable_lines
from rerank.indexer.readers.rows import ZIP_DAMAGE, InputFile, Row
from rerank.indexer.readers.worker import Caps, Worker

_PARSERS = {
    "html": ("web_page", "html_blocks"),
    "markdown": ("markdown", "markdown_blocks"),
    "mdx": ("markdown", "markdown_blocks"),
    "rst": ("restructured", "rst_blocks"),
    "docx": ("word", "docx_blocks"),
    "pdf": ("pdf", "pdf_blocks"),
}
_PDF_PACKING = 3  # about how many times its size a PDF's text takes to read


def read_document(
    source: io.BufferedReader | DecodedText, file: InputFile, document: str, worker: Worker
) -> Iterator[Row]:
    """One that cannot be read is a bad row, even if it is the only file."""
    try:
        content: Any
        if isinstance(source, DecodedText):
            content = _whole_text(source, file)
        elif file.format in ("pdf", "docx"):
            content = _whole_bytes(source, file)
        else:
            content = _whole_text(DecodedText(source, file), file)
        file.note(f"read as {file.format}")
        parse = functools.partial(_document_rows, document=document)
        yield from worker.rows(parse, content, file, _caps(content, file))
    except InputError as error:
        file.on_error(str(error))


def read_workbook(stream: io.BufferedReader, file: InputFile, worker: Worker) -> Iterator[Row]:
    content = _whole_bytes(stream, file)
    return worker.rows(_workbook_rows, content, file, _caps(content, file))


def _document_rows(content: Any, file: InputFile, document: str) -> list[Row]:
    module, function = _PARSERS[file.format or ""]
    parse = getattr(importlib.import_module(f"{__package__}.{module}"), function)
    if not (rows := list(passages(parse(content, file), file, document))):
        file.note("has no text, apart from any headings and navigation")
    return rows


def _workbook_rows(content: bytes, file: InputFile) -> Iterator[Row]:
    from rerank.indexer.readers.workbook import workbook_rows

    return workbook_rows(io.BytesIO(content), file)


def _caps(content: bytes | str, file: InputFile) -> Caps:
    size, memory = len(content), limits.PARSER_MEMORY
    if file.format == "pdf":
        size, memory = _PDF_PACKING * size, limits.PDF_MEMORY + _PDF_PACKING * size
    elif isinstance(content, bytes):
        entries = []
        with suppress(*ZIP_DAMAGE):  # its reader says so
            entries = zipfile.ZipFile(io.BytesIO(content)).infolist()
        # zipfile unpacks no more than an entry declares.
        _check_size(size := sum(entry.file_size for entry in entries), file)
    seconds = limits.PARSER_SECONDS + limits.PARSER_SECONDS_PER_MB * size / 1e6
    return Caps(min(seconds, limits.MOST_PARSER_SECONDS), memory)


def _whole_text(text: DecodedText, file: InputFile) -> str:
    if file.format in (
        "markdown",
        "mdx",
    ):  # a bad line is left out, and the others keep their numbers
        whole, last = io.StringIO(), 0
        for number, line in decodable_lines(text, file):
            whole.write("\n" * (number - last - 1) + line + "\n")
            _check_size(whole.tell(), file)
            last = number
        return whole.getvalue()
    content = text.read(limits.MAX_RECORD_CHARACTERS + 1)
    if len(content) > limits.MAX_RECORD_CHARACTERS:
        raise InputError(f"{file.name}: {limits.TOO_LONG}.")
    if (at := content.find(UNDECODABLE)) >= 0:
        line_number = content.count("\n", 0, at) + 1
        raise InputError(f"{file.line(line_number)}: {text.undecodable()}.")
    return content.removeprefix("\ufeff")


def _whole_bytes(stream: io.BufferedReader, file: InputFile) -> bytes:
    content = io.BytesIO()
    while chunk := stream.read(1 << 20):
        content.write(chunk)
        _check_size(content.tell(), file)
    return content.getvalue()


def _check_size(size: int, file: InputFile) -> None:
    limit, remedy = limits.MAX_DOCUMENT_BYTES, "Split it"
    if file.format == "xlsx":
        limit, remedy = limits.MAX_WORKBOOK_BYTES, "Save the sheet as CSV, which has no limit"
    if size > limit:
        raise InputError(
            f"{file.name} is, or unpacks to, more than the limit of {limit:,} bytes. {remedy}."
        )
