"""CSV and TSV, by the standard parser, going on after a row with a stray quote."""

import csv
import dataclasses
import itertools
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator

from rerank.errors import InputError
from rerank.indexer.limits import MAX_RECORD_CHARACTERS, TOO_LONG
from rerank.indexer.readers.decoding import UNDECODABLE, DecodedText
from rerank.indexer.readers.rows import InputFile, Row
from rerank.indexer.readers.tables import (
    HEADER_SEARCH_ROWS,
    CellTexts,
    header_position,
    known_names,
    named_rows,
)

_DELIMITERS = {",": "commas", "\t": "tabs", ";": "semicolons", "|": "bars"}
_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t]*', re.IGNORECASE)
# As QnA Maker and databases write a break. Not C:\new, nor a \n that stands alone as a word.
_ESCAPED_BREAK = re.compile(
    r"(?<!\\)(?:(?:(?:\\r)?\\n){2,}|(?<=[^\s\"'`(])(?:\\r)?\\n(?![a-z\"'`]))"
)
# Going on after a stray quote parses lines again. This bound keeps the time linear.
_MOST_REREADS = 3
_UNCLOSED = (
    'a quote is not closed, or text follows it; write a quote inside a cell as "", '
    "or give --no-quotes"
)


@dataclasses.dataclass(frozen=True, order=True)
class Dialect:
    """A way to cut a file's first lines into cells. The greater is the likelier."""

    known: int  # names in the header that we know
    regular: float  # the share of rows that are as wide as the header, if it has several cells
    columns: int
    delimiter: str = dataclasses.field(compare=False)


def likeliest_dialect(head: str, file: InputFile, usual: str = ",") -> Dialect:
    lines = head.split("\n", 20 * HEADER_SEARCH_ROWS)[: 20 * HEADER_SEARCH_ROWS]
    if declared := _SEP_LINE.fullmatch(lines[0]):
        return _dialect(lines[1:], declared[1], file)
    return max(_dialect(lines, mark, file) for mark in dict.fromkeys([usual, *_DELIMITERS]))


def read_delimited(text: DecodedText, file: InputFile, usual: str) -> Iterator[Row]:
    delimiter = {"tab": "\t", "\\t": "\t"}.get(file.delimiter or "", file.delimiter)
    delimiter = delimiter or likeliest_dialect(text.head, file, usual).delimiter
    if len(delimiter) != 1 or delimiter in '"\r\n':
        raise InputError(
            f"The delimiter must be one character, or the word tab, not {delimiter!r}."
        )
    file.note(f"cells divided by {_DELIMITERS.get(delimiter, repr(delimiter))}")
    lines = text.lines()
    if _SEP_LINE.fullmatch(text.head.partition("\n")[0]):
        next(lines)

    def decodable() -> Iterator[tuple[CellTexts, str]]:
        for cells, where in _cells(lines, delimiter, file):
            if any(UNDECODABLE in cell for cell in cells):
                file.fail(where, text.undecodable())
            elif delimiter == "\t" and any(map(_ESCAPED_BREAK.search, cells)):
                file.note("read \\n in a cell as a line break")
                yield [_ESCAPED_BREAK.sub(_line_breaks, cell) for cell in cells], where
            else:
                yield cells, where

    return named_rows(decodable(), file)


def _line_breaks(escapes: re.Match[str]) -> str:
    return "\n" * escapes[0].count("n")


def _dialect(lines: list[str], delimiter: str, file: InputFile) -> Dialect:
    rows: list[CellTexts] = []
    failures: list[str] = []
    quiet = dataclasses.replace(file, on_error=failures.append)
    try:
        filled = (cells for cells, _ in _cells(enumerate(lines), delimiter, quiet) if any(cells))
        for cells in itertools.islice(filled, HEADER_SEARCH_ROWS):
            rows.append(cells)
    except (InputError, ValueError):  # the sample may end inside a cell
        pass
    if not any("".join(cells).strip() for cells in rows):
        return Dialect(0, 0, 0, delimiter)
    header, *body = rows[header_position(rows, file.header_names()) :]
    columns = len(file.columns) or len(header)
    known = 0 if file.columns else known_names(header, file.header_names())
    regular = sum(len(cells) == columns for cells in (header, *body)) / (1 + len(body + failures))
    return Dialect(known, regular if known or columns > 1 else 0, columns, delimiter)


class _RowLines:
    """Gives the parser lines, and keeps those of the current row so that they can be reread."""

    def __init__(self, lines: Iterable[tuple[int, str]], file: InputFile) -> None:
        self._lines, self._file = iter(lines), file
        self._again: deque[tuple[int, str]] = deque()
        self.taken: list[tuple[int, str]] = []
        self._size = self._read = self._reread = 0

    def __iter__(self) -> "_RowLines":
        return self

    def __next__(self) -> str:
        if self._again:
            number, line = self._again.popleft()
        else:
            number, line = next(self._lines)
            self._read += len(line) + 1
        self._size = len(line) + 1 + (self._size if self.taken else 0)
        self.taken.append((number, line))
        if self._size > MAX_RECORD_CHARACTERS + 1:
            raise InputError(f"{self.where()}: {TOO_LONG}; or {_UNCLOSED}.")
        return line + "\n"

    def where(self) -> str:
        return self._file.line(self.taken[0][0])

    def whole_span(self) -> str:
        return self.where() + (f" to {self.taken[-1][0]}" if len(self.taken) > 1 else "")

    def keep_first_line(self) -> str:
        self._reread += sum(len(line) + 1 for _, line in self.taken[1:])
        if self._reread > 1_000_000 + _MOST_REREADS * self._read:
            raise InputError(f"{self.where()}: {_UNCLOSED}.")
        self._again.extendleft(reversed(self.taken[1:]))
        return self.taken[0][1]


def _cells(
    lines: Iterable[tuple[int, str]], delimiter: str, file: InputFile
) -> Iterator[tuple[CellTexts, str]]:
    # The module has one limit for the whole process. It is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_CHARACTERS + 1))
    feed = _RowLines(lines, file)
    parser = csv.reader(
        feed,
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if file.quotes else csv.QUOTE_NONE,
        strict=True,
        skipinitialspace=delimiter != " ",
    )
    widths: Counter[int] = Counter()
    unclosed = 0  # the line of a bad row, while it may still go on
    while True:
        feed.taken.clear()
        try:
            cells = next(parser)
        except StopIteration:
            return
        except csv.Error:
            cells = None
        if delimiter == "\t" and (cells is None or _swallows_rows(feed.taken, cells)):
            # Most programs that write tabs do not quote at all.
            yield feed.keep_first_line().split("\t"), feed.where()
        elif cells is None:
            feed.keep_first_line()
            file.fail(feed.where(), _UNCLOSED)
            unclosed = feed.taken[0][0]
        elif unclosed and widths and len(cells) < widths.most_common(1)[0][0]:
            if any(cells):
                file.fail(feed.whole_span(), f"it seems to go on from the cell in line {unclosed}")
        else:
            if _may_hold_rows(feed.taken, cells, delimiter):
                lines_read = f"lines {feed.taken[0][0]} to {feed.taken[-1][0]}"
                file.note(
                    f"{lines_read} are one row; if they are not, close the quote in the first"
                )
            widths[len(cells)] += bool(cells)
            unclosed = 0
            yield cells, feed.whole_span()


def _swallows_rows(lines: list[tuple[int, str]], cells: CellTexts) -> bool:
    """Whether a stray quote was closed by another, rows later: each line is a whole row."""
    tabs = {line.count("\t") for _, line in lines if line}
    return len(lines) > 1 and len(tabs) == 1 and tabs != {0} and len(cells) <= max(tabs) + 1


def _may_hold_rows(lines: list[tuple[int, str]], cells: CellTexts, delimiter: str) -> bool:
    """Whether a line inside a cell looks like a row. Prose has a space after its commas."""
    if len(lines) == 1:
        return False
    joint = re.compile(rf"\S{re.escape(delimiter)}(?! )")
    inner = (line for cell in cells for line in cell.split("\n")[1:])
    return any(len(joint.findall(line)) >= max(1, len(cells) - 1) for line in inner)
