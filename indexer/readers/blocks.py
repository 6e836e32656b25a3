"""A document as headings, paragraphs and code, and the passages that those make."""

import io
import itertools
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from rerank.errors import InputError
from rerank.indexer.limits import MAX_DOCUMENT_BYTES, MAX_RECORD_CHARACTERS, TOO_LONG
from rerank.indexer.readers.decoding import UNDECODABLE, DecodedText
from rerank.indexer.readers.prose import LONGEST_PASSAGE, USUAL_PASSAGE, Passage
from rerank.indexer.readers.rows import InputFile, Row
from rerank.text.sentences import sentence_spans

# A defined term, such as a function or a setting, is a heading below any that a document has.
TERM_LEVEL = 10
_LONGEST_TERM = 80
_LONGEST_HEADING = 300


class Block(NamedTuple):
    kind: Literal["heading", "text", "code"]
    text: str  # a heading without any only ends the section before it
    number: int = 0  # of its line, or in a PDF of its page
    level: int = 0
    anchor: str = ""


def term_heading(term: str, depth: int, number: int = 0, anchor: str = "") -> Block:
    name = term.partition("(")[0].strip()[:_LONGEST_TERM]
    return Block("heading", name, number, TERM_LEVEL + depth, anchor)


def passages(blocks: Iterable[Block], file: InputFile, document: str) -> Iterator[Row]:
    passage, is_empty, page = Passage(file, document, bare_headings=False), True, 0
    for block in blocks:
        if block.kind == "heading" and len(block.text) <= _LONGEST_HEADING:
            yield from passage.start_section(block.level, block.text, block.anchor)
            continue
        if file.format == "pdf" and block.number != page:
            page = block.number
            yield from passage.finish()
        for part in [block.text] if block.kind == "code" else _parts(block.text):
            # Code stays with the text that leads up to it.
            if passage.size > (LONGEST_PASSAGE if block.kind == "code" else USUAL_PASSAGE):
                yield from passage.finish()
            passage.add(block.number, f"{part}\n")
            is_empty = False
    yield from passage.finish()
    if is_empty:
        file.note("has no text, apart from any headings and navigation")


def _parts(paragraph: str) -> Iterator[str]:
    """Cut an overlong paragraph between sentences."""
    start = 0
    if len(paragraph) > 2 * USUAL_PASSAGE:
        for (_, end), (following, _) in itertools.pairwise(sentence_spans(paragraph)):
            if end - start > USUAL_PASSAGE:
                yield paragraph[start:end]
                start = following
    if rest := paragraph[start:].strip():
        yield rest


def whole_text(text: DecodedText, file: InputFile) -> str:
    content = text.read(MAX_RECORD_CHARACTERS + 1)
    if len(content) > MAX_RECORD_CHARACTERS:
        raise InputError(f"{file.name}: {TOO_LONG}.")
    if (at := content.find(UNDECODABLE)) >= 0:
        line = content.count("\n", 0, at) + 1
        raise InputError(f"{file.line(line)}: {text.undecodable()}.")
    return content.removeprefix("\ufeff")


def whole_bytes(stream: io.BufferedReader, file: InputFile) -> bytes:
    content = stream.read(MAX_DOCUMENT_BYTES + 1)
    check_size(len(content), file)
    return content


def check_size(size: int, file: InputFile) -> None:
    if size > MAX_DOCUMENT_BYTES:
        raise InputError(
            f"{file.name} is, or unpacks to, more than the limit of {MAX_DOCUMENT_BYTES:,} bytes. "
            "Split it."
        )
