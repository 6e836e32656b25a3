"""A document as headings, paragraphs, lists, code and tables, and the passages that those make."""

import itertools
import re
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from rerank.indexer.readers.prose import LONGEST_PASSAGE, USUAL_PASSAGE, Passage
from rerank.indexer.readers.rows import InputFile, Row
from rerank.text.sentences import sentence_spans

# A defined term, such as a function or a setting, is a heading below any that a document has.
TERM_LEVEL = 10
_LONGEST_TERM = 80
_LONGEST_HEADING = 300
_DEEPEST_ITEM = 8


class Block(NamedTuple):
    kind: Literal["heading", "text", "item", "code", "row"]
    text: str  # an item's starts with its marker. A heading without any only ends a section
    number: int = 0  # of its line, or in a PDF of its page
    level: int = 0  # a heading's, or how many lists are around an item's own
    anchor: str = ""
    header: str = ""  # of a row's table


def term_heading(term: str, depth: int, number: int = 0, anchor: str = "") -> Block:
    name = term.partition("(")[0].strip()[:_LONGEST_TERM]
    return Block("heading", name, number, TERM_LEVEL + depth, anchor)


def passages(blocks: Iterable[Block], file: InputFile, document: str) -> Iterator[Row]:
    """Write blocks as plain Markdown: the same form, whatever format they came from."""
    passage, last = Passage(file, document), Block("heading", "")
    outermost = 0  # the level of a list's first item, which is not indented
    for block in _joined_code(blocks):
        if block.kind == "heading" and len(block.text) <= _LONGEST_HEADING:
            # Here a heading with nothing under it may be all that the file says.
            alone = file.format == "docx" or (
                file.format in ("markdown", "mdx") and block.number > 0
            )
            yield from passage.start_section(block.level, block.text, block.anchor, alone=alone)
            continue
        if file.format == "pdf" and block.number != last.number:
            yield from passage.finish()
        if block.kind == "item" and not (last.kind == "item" and passage.size):
            outermost = block.level
        for part in _written(block._replace(level=block.level - outermost)):
            # Code, a list or a table stays with the text that leads up to it.
            is_led = block.kind == "code" or (last.kind == "text" and last.text[-1:] in ":：")
            if passage.size > (LONGEST_PASSAGE if is_led else USUAL_PASSAGE) + len(last.header):
                yield from passage.finish()
            goes_on = block.kind == last.kind in ("item", "row") and block.header == last.header
            if not (goes_on and passage.size):
                passage.add(block.number, "")
                part = f"{block.header}\n{part}" if block.header else part
            passage.add(block.number, part)
            last = block._replace(text=part)
    yield from passage.start_section(0, "")


def _joined_code(blocks: Iterable[Block]) -> Iterator[Block]:
    """Word and PDF have a block for each line of code. Those have level 1."""
    for is_line, run in itertools.groupby(blocks, lambda one: one.kind == "code" and one.level):
        if is_line:
            lines = list(run)
            yield Block("code", "\n".join(line.text for line in lines), lines[0].number)
        else:
            yield from run


def _written(block: Block) -> Iterator[str]:
    if block.kind == "row":
        yield block.text
    elif block.kind != "code":
        indent = "  " * min(block.level, _DEEPEST_ITEM) if block.kind == "item" else ""
        yield from (indent + part for part in _parts(block.text))
    elif code := block.text.rstrip().lstrip("\n"):
        fence = "`" * max([2, *map(len, re.findall("`{3,}", code))]) + "`"
        yield f"{fence}\n{code}\n{fence}"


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
