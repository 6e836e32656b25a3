"""A document's blocks as passages, in the same form whatever format they came from."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any, Literal
from urllib.parse import quote

from rerank.errors import InputError
from rerank.indexer.limits import MAX_RECORD_CHARACTERS, TOO_LONG
from rerank.indexer.readers.rows import InputFile, PassageData, Row
from rerank.indexer.values import clean_text
from rerank.text.blocks import Block, as_markdown

# Under one heading, paragraphs join until a passage is this long.
USUAL_PASSAGE = 1_000
# With no blank line to end it, a passage ends at the first line end past this.
LONGEST_PASSAGE = 4_000
# A defined term, such as a function or a setting, is a heading below any that a document has.
_TERM_LEVEL = 10
_LONGEST_TERM = 80
_LONGEST_HEADING = 300


def term_heading(term: str, depth: int, number: int = 0, anchor: str = "") -> Block:
    name = term.partition("(")[0].strip()[:_LONGEST_TERM]
    return Block("heading", name, number, _TERM_LEVEL + depth, anchor)


def passages(blocks: Iterable[Block], file: InputFile, document: str) -> Iterator[Row]:
    passage, last = Passage(file, document), Block("heading", "")
    outermost = 0  # the level of a list's first item, which is not indented
    for block in blocks:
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
        for text in _parts(block):
            # Code, a list or a table stays with the text that leads up to it.
            is_led = block.kind == "code" or (last.kind == "text" and last.text[-1:] in ":：")
            header = len(as_markdown(last)) - len(last.text) - 1 if last.header else 0
            if passage.size > (LONGEST_PASSAGE if is_led else USUAL_PASSAGE) + header:
                yield from passage.finish()
            goes_on = block.kind == last.kind in ("item", "row") and block.header == last.header
            if opens := not (goes_on and passage.size):
                passage.add(block.number, "")
            last = block._replace(text=text, level=block.level - outermost)
            passage.add(block.number, as_markdown(last, with_header=opens))
    yield from passage.start_section(0, "")


def _parts(block: Block) -> Iterator[str]:
    """Cut an overlong paragraph between sentences."""
    start, text = 0, block.text
    if len(text) > 2 * USUAL_PASSAGE and block.kind not in ("code", "row"):
        from rerank.text.sentences import sentence_spans  # which would slow each worker's start

        for (_, end), (following, _) in itertools.pairwise(sentence_spans(text)):
            if end - start > USUAL_PASSAGE:
                yield text[start:end]
                start = following
    if rest := text[start:].rstrip().lstrip("\n" if block.kind == "code" else None):
        yield rest


class Passage:
    def __init__(
        self, file: InputFile, document: str, kind: Literal["passage", "line"] = "passage"
    ) -> None:
        self._file, self._document, self._kind = file, document, kind
        self._headings: dict[int, str] = {}
        self._anchors: dict[int, str] = {}
        self.size = 0
        self._lines: list[str] = []
        self._numbers: dict[int, int] = {}  # by a line of the file, where the passage has it
        self._first_line = 0
        self._section_is_empty = False

    def add(self, number: int, line: str) -> None:
        line = clean_text(line)  # as it will be stored, so that the offsets hold
        if not self._lines:
            if not line:
                return
            self._first_line, line = number, line.lstrip()
        elif line and number > self._first_line and self._file.format != "pdf":
            self._numbers.setdefault(number, self.size)
        self._lines.append(line)
        self.size += len(line) + 1
        if self.size > MAX_RECORD_CHARACTERS + LONGEST_PASSAGE:
            raise InputError(f"{self._file.line(self._first_line)}: {TOO_LONG}.")

    def start_section(
        self, level: int, title: str, anchor: str = "", *, alone: bool = False
    ) -> Iterator[Row]:
        """With `alone`, the heading is a record even if nothing comes under it."""
        yield from self.finish()
        if self._section_is_empty and level <= max(self._headings):
            yield self._row("")
        self._headings = {at: name for at, name in self._headings.items() if at < level}
        self._headings[level] = title
        self._anchors = {at: name for at, name in self._anchors.items() if at < level}
        self._anchors[level] = anchor
        self._section_is_empty = alone and bool(title)

    def finish(self) -> Iterator[Row]:
        if text := "\n".join(self._lines).strip():
            self._section_is_empty = False
            yield self._row(text)
        self._lines, self._numbers, self.size = [], {}, 0

    def _row(self, text: str) -> Row:
        # With the top heading, which alone tells the kettle's "Warranty" from the toaster's.
        title = " > ".join(dict.fromkeys(filter(None, self._headings.values())))
        data = PassageData(title=title, text=text, document=self._document, **self._place())
        data.kind = self._kind
        if "page" in data:
            return Row(data, f"{self._file.name}, page {data['page']}")
        return Row(data, self._file.line(self._first_line or 1))

    def _place(self) -> dict[str, Any]:
        """`source` is what a browser or an editor takes to open the file at this passage."""
        path, format, number = self._file.path, self._file.format, self._first_line
        anchor = next(filter(None, reversed(self._anchors.values())), "")
        place = {"anchor": anchor, "page" if format == "pdf" else "line": number}
        place["lines"] = " ".join(f"{offset}:{line}" for line, offset in self._numbers.items())
        if path and format in ("html", "pdf"):
            fragment = f"page={number}" if format == "pdf" else quote(anchor)
            place["source"] = f"{path.as_uri()}#{fragment}".removesuffix("#")
        elif path:
            name = bytes(path).decode(errors="replace")
            place["source"] = f"{name}:{number}" if number else name
        return {key: value for key, value in place.items() if value}
