"""Plain text and Markdown, cut into passages."""

import re
from collections.abc import Iterator

from rerank.errors import InputError
from rerank.indexer.limits import MAX_RECORD_CHARACTERS
from rerank.indexer.readers.decoding import UNDECODABLE, Text
from rerank.indexer.readers.rows import TOO_LONG, Reading, Row

# Under one heading, paragraphs join until a passage is this long.
_PASSAGE_CHARACTERS = 1_000
# With no blank line to end it, a passage ends at the first line end past this.
_LONGEST_PASSAGE = 4_000

_HEADING = re.compile(r" {0,3}(#{1,6})(?:[ \t](.*))?")
_UNDERLINE = re.compile(r" {0,3}(=+|-+)")
_RULE = re.compile(r" {0,3}(?:-{3,}|\*{3,}|_{3,})")
_FENCE = re.compile(r"\s*(`{3,}(?=[^`]*$)|~{3,})")
_NOT_A_TITLE = re.compile(r"\s*(?:[-*+>|]|\d+[.)])(?:\s|$)|    ")
_FRONT_MATTER = re.compile(r"---[ \t]*\n(?=[\w-]+:)(.*?\n)(?:---|\.\.\.)[ \t]*\n", re.DOTALL)
_TITLE_KEY = re.compile(r"^title:(.*)$", re.MULTILINE)


def read_lines(text: Text, reading: Reading) -> Iterator[Row]:
    for number, line in _numbered(text, reading):
        if line:
            yield Row({"text": line.strip()}, reading.line(number))


def read_paragraphs(text: Text, reading: Reading, document: str) -> Iterator[Row]:
    passage = _Passage(reading, document)
    for number, line in _numbered(text, reading):
        passage.add(number, line)
        if not line or passage.size > _LONGEST_PASSAGE:
            yield from passage.finish()
    yield from passage.finish()


def read_markdown(text: Text, reading: Reading, document: str) -> Iterator[Row]:
    passage = _Passage(reading, document)
    skipped = 0
    if front := _FRONT_MATTER.match(text.head):
        skipped = front[0].count("\n")
        if title := _TITLE_KEY.search(front[1]):
            passage.headings[1] = title[1].strip().strip("\"'")
    fence = ""
    for number, line in _numbered(text, reading):
        if number <= skipped:
            continue
        if fence or _FENCE.match(line):
            fence = _fence_after(line, fence)
            passage.add(number, line)
        elif heading := _HEADING.fullmatch(line):
            yield from passage.start_section(len(heading[1]), _without_closing_marks(heading[2]))
        elif (underline := _UNDERLINE.fullmatch(line)) and (name := passage.take_lone_line()):
            yield from passage.start_section(1 if "=" in underline[1] else 2, name)
        else:
            passage.add(number, "" if _RULE.fullmatch(line) else line)
            if passage.size > (_LONGEST_PASSAGE if line else _PASSAGE_CHARACTERS):
                yield from passage.finish()
    yield from passage.start_section(0, "")


def _numbered(text: Text, reading: Reading) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(text.lines(), 1):
        if UNDECODABLE in line:
            reading.fail(reading.line(number), text.undecodable())
        else:
            yield number, line.rstrip()


def _fence_after(line: str, fence: str) -> str:
    if not fence:
        return _FENCE.match(line)[1]  # type: ignore[index]
    closes = line.strip().startswith(fence) and not line.strip().strip(fence[0])
    return "" if closes else fence


def _without_closing_marks(title: str | None) -> str:
    title = (title or "").strip()
    bare = title.rstrip("#")
    return bare.strip() if bare.endswith((" ", "\t")) or not bare else title  # C# keeps its mark


class _Passage:
    def __init__(self, reading: Reading, document: str) -> None:
        self._reading, self._document = reading, document
        self.headings: dict[int, str] = {}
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
        if self.size > MAX_RECORD_CHARACTERS + _LONGEST_PASSAGE:
            raise InputError(f"{self._reading.line(self._first_line)}: {TOO_LONG}.")

    def take_lone_line(self) -> str:
        """Take back the last line if it is a paragraph by itself: an underline makes it a title."""
        lines = self._lines
        if not lines or not lines[-1] or any(lines[-2:-1]) or _NOT_A_TITLE.match(lines[-1]):
            return ""
        return lines.pop().strip()

    def start_section(self, level: int, title: str) -> Iterator[Row]:
        yield from self.finish()
        if self._section_is_empty and level <= max(self.headings):
            yield self._row("")  # a heading with nothing under it is all that the file says
        self.headings = {at: name for at, name in self.headings.items() if at < level}
        self.headings[level] = title
        self._section_is_empty = True

    def finish(self) -> Iterator[Row]:
        if text := "\n".join(self._lines).strip():
            self._section_is_empty = False
            yield self._row(text)
        self._lines, self.size = [], 0

    def _row(self, text: str) -> Row:
        # With the top heading, which alone tells the kettle's "Warranty" from the toaster's.
        title = " > ".join(filter(None, self.headings.values()))
        data = {"title": title, "text": text, "document": self._document}
        return Row(data, self._reading.line(self._first_line or 1))
