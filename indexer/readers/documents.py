"""The formats that are read whole, by a `Worker`. Their libraries are imported only there."""

import functools
import io
import pkgutil
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import suppress

from rerank.errors import InputError
from rerank.indexer import limits
from rerank.indexer.readers.decoding import DecodedText
from rerank.indexer.readers.passages import passages
from rerank.indexer.readers.rows import ZIP_DAMAGE, InputFile, Row
from rerank.indexer.readers.worker import Caps, Worker

_PARSERS = {
    "html": "web_page:html_blocks",
    "markdown": "markdown:markdown_blocks",
    "mdx": "markdown:markdown_blocks",
    "rst": "restructured:rst_blocks",
    "docx": "word:docx_blocks",
    "pdf": "pdf:pdf_blocks",
    "xlsx": "workbook:workbook_rows",
}
_PDF_PACKING = 3  # about how many times its size a PDF's text takes to read


def read_whole(
    source: io.BufferedReader | DecodedText, file: InputFile, document: str, worker: Worker
) -> Iterator[Row]:
    """A document that cannot be read is a bad row, even if it is the only file."""
    try:
        if isinstance(source, DecodedText):
            content: bytes | str = source.whole(limits.MAX_RECORD_CHARACTERS)
        else:
            _check_size(len(content := source.read(limits.MAX_DOCUMENT_BYTES + 1)), file)
        parse = functools.partial(_parsed, document=document)
        yield from worker.rows(parse, content, file, _caps(content, file))
    except InputError as error:
        if file.format == "xlsx":
            raise
        file.on_error(str(error))


def _parsed(content: bytes | str, file: InputFile, document: str) -> Iterable[Row]:
    found = pkgutil.resolve_name(f"{__package__}.{_PARSERS[file.format or '']}")(content, file)
    if file.format == "xlsx":
        return found
    if not (rows := list(passages(found or (), file, document))) and found is not None:
        file.note("has no text, apart from any headings and navigation")
    return rows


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


def _check_size(size: int, file: InputFile) -> None:
    limit, remedy = limits.MAX_DOCUMENT_BYTES, "Split it"
    if file.format == "xlsx":
        limit, remedy = limits.MAX_WORKBOOK_BYTES, "Save the sheet as CSV, which has no limit"
    if size > limit:
        raise InputError(
            f"{file.name} is, or unpacks to, more than the limit of {limit:,} bytes. {remedy}."
        )
