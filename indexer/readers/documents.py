"""The formats that are read whole. Their libraries are imported only when one is met."""

import io
from collections.abc import Iterable, Iterator

from rerank.errors import InputError
from rerank.indexer.readers.blocks import Block, passages, whole_bytes, whole_text
from rerank.indexer.readers.decoding import DecodedText
from rerank.indexer.readers.rows import InputFile, Row


def read_document(stream: io.BufferedReader, file: InputFile, document: str) -> Iterator[Row]:
    """One that cannot be read is a bad row, so that the rest of its folder still is."""
    try:
        rows = list(passages(_blocks(stream, file), file, document))
    except InputError as error:
        file.on_error(str(error))
    else:
        yield from rows


def _blocks(stream: io.BufferedReader, file: InputFile) -> Iterable[Block]:
    file.note(f"read as {file.format}")
    if file.format == "pdf":
        from rerank.indexer.readers.pdf import pdf_blocks

        return pdf_blocks(whole_bytes(stream, file), file)
    if file.format == "docx":
        from rerank.indexer.readers.word import docx_blocks

        return docx_blocks(whole_bytes(stream, file), file)
    text = whole_text(DecodedText(stream, file), file)
    if file.format == "html":
        from rerank.indexer.readers.web_page import html_blocks

        return html_blocks(text, file)
    from rerank.indexer.readers.restructured import rst_blocks

    return rst_blocks(text, file)
