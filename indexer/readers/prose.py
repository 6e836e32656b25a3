"""Plain text, cut into lines or passages."""

from collections.abc import Iterator
from typing import Any, Literal
from urllib.parse import quote

from rerank.errors import InputError
from rerank.indexer.limits import MAX_RECORD_CHARACTERS, TOO_LONG
from rerank.indexer.readers.decoding import UNDECODABLE, DecodedText
from rerank.indexer.readers.rows import InputFile, PassageData, Row

# Under one heading, paragraphs join until a passage is this long.
USUAL_PASSAGE = 1_000
# With no blank line to end it, a passage ends at the first line end past this.
LONGEST_PASSAGE = 4_000


def read_lines(text: DecodedText, file: InputFile) -> Iterator[Row]:
    for number, line in decodable_lines(text, file):
        if line:
            yield Row({"text": line.strip()}, file.line(number))


def read_paragraphs(
    text: DecodedText, file: InputFile, document: str, *, by_line: bool = False
) -> Iterator[Row]:
    passage = Passage(file, document, "line" if by_line else "passage")
    for number, line in decodable_lines(text, file):
        passage.add(number, line)
        if by_line or not line or passage.size > LONGEST_PASSAGE:
            yield from passage.finish()
    yield from passage.finish()


def decodable_lines(text: DecodedText, file: InputFile) -> Iterator[tuple[int, str]]:
    for number, line in text.lines():
        if UNDECODABLE in line:
            file.fail(file.line(number), text.undecodable())
        else:
            yield number, line.rstrip()


class Passage:
    def __init__(
        self, file: InputFile, document: str, kind: Literal["passage", "line"] = "passage"
    ) -> None:
        self._file, self._document, self._kind = file, document, kind
        self._headings: dict[int, str] = {}
        self._anchors: dict[int, str] = {}
        self.size = 0
        self._lines: list[str] = []
        self._first_line = 0
        self._section_is_empty = False

    def add(self, number: int, line: str) -> None:
        if not self._lines:
            if not line:
                return
            self._first_line = number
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
        self._lines, self.size = [], 0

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
        if path and format in ("html", "pdf"):
            fragment = f"page={number}" if format == "pdf" else quote(anchor)
            place["source"] = f"{path.as_uri()}#{fragment}".removesuffix("#")
        elif path:
            name = bytes(path).decode(errors="replace")
            place["source"] = f"{name}:{number}" if number else name
        return {key: value for key, value in place.items() if value}
