"""CSV and TSV, by the standard parser."""

import csv
import io
import itertools
import re
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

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
_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\n', re.IGNORECASE)
# As databases and WooCommerce write a break. Not C:\new, nor a \n that stands alone as a word.
_ESCAPED_BREAK = re.compile(
    r"(?<!\\)(?:(?:(?:\\r)?\\n){2,}|(?<=[^\s\"'`(])(?:\\r)?\\n(?![a-z\"'`]))"
)
_UNCLOSED = (
    'a quote is not closed, or text follows it; write a quote inside a cell as "", '
    "or give --no-quotes"
)


class Dialect(NamedTuple):
    """A way to cut a file's first lines into cells. csv.Sniffer fails on a title or on prose."""

    known: int  # names in the header that we know
    regular: float  # the share of rows that are as wide as the header, if it has several cells
    columns: int
    delimiter: str


def likeliest_dialect(head: str, file: InputFile, usual: str = ",") -> Dialect:
    lines = list(itertools.islice(io.StringIO(head), 20 * HEADER_SEARCH_ROWS))
    if declared := _SEP_LINE.match(head):
        return _dialect(lines[1:], declared[1], file)
    dialects = (_dialect(lines, mark, file) for mark in dict.fromkeys([usual, *_DELIMITERS]))
    return max(dialects, key=lambda dialect: dialect[:3])


def read_delimited(text: DecodedText, file: InputFile, usual: str) -> Iterator[Row]:
    delimiter = {"tab": "\t", "\\t": "\t"}.get(file.delimiter or "", file.delimiter)
    delimiter = delimiter or likeliest_dialect(text.head, file, usual).delimiter
    if len(delimiter) != 1 or delimiter in '"\r\n':
        raise InputError(
            f"The delimiter must be one character, or the word tab, not {delimiter!r}."
        )
    file.note(f"cells divided by {_DELIMITERS.get(delimiter, repr(delimiter))}")
    lines = text.lines()
    if _SEP_LINE.match(text.head):
        next(lines)

    escapes_breaks = delimiter == "\t" or "Short description" in text.head.partition("\n")[0]

    def decodable() -> Iterator[tuple[CellTexts, str]]:
        for cells, where in _cells(lines, delimiter, file):
            if any(UNDECODABLE in cell for cell in cells):
                file.fail(where, text.undecodable())
            elif escapes_breaks and any(map(_ESCAPED_BREAK.search, cells)):
                file.note("read \\n in a cell as a line break")
                yield [_ESCAPED_BREAK.sub(_line_breaks, cell) for cell in cells], where
            else:
                yield cells, where

    return named_rows(decodable(), file)


def _line_breaks(escapes: re.Match[str]) -> str:
    return "\n" * escapes[0].count("n")


def _dialect(lines: list[str], delimiter: str, file: InputFile) -> Dialect:
    filled = (cells for cells in _parser(lines, delimiter, file) if "".join(cells).strip())
    if not (rows := list(itertools.islice(filled, HEADER_SEARCH_ROWS))):
        return Dialect(0, 0, 0, delimiter)
    header, *body = rows[header_position(rows, file.header_names()) :]
    columns = len(file.columns) or len(header)
    known = 0 if file.columns else known_names(header, file.header_names())
    regular = sum(len(cells) == columns for cells in (header, *body)) / (1 + len(body))
    return Dialect(known, regular if known or columns > 1 else 0, columns, delimiter)


def _parser(
    lines: Iterable[str], delimiter: str, file: InputFile, *, strict: bool = False
) -> Iterator[CellTexts]:
    # The module has one limit for the whole process. It is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_CHARACTERS + 1))
    return csv.reader(
        lines,
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if file.quotes else csv.QUOTE_NONE,
        strict=strict,
        skipinitialspace=delimiter != " ",
    )


def _cells(
    lines: Iterable[tuple[int, str]], delimiter: str, file: InputFile
) -> Iterator[tuple[CellTexts, str]]:
    taken: dict[int, str] = {}  # the lines of one row, by number

    def fed() -> Iterator[str]:
        size = 0
        for number, line in lines:
            size, taken[number] = len(line) + (size if taken else 0), line
            if size > MAX_RECORD_CHARACTERS:
                raise InputError(f"{file.line(min(taken))}: {TOO_LONG}; or {_UNCLOSED}.")
            yield line + "\n"

    parser = _parser(fed(), delimiter, file, strict=True)
    while True:
        taken.clear()
        try:
            cells = next(parser)
        except StopIteration:
            return
        except csv.Error:
            cells = None
        where = file.line(min(taken)) + f" to {max(taken)}" * (len(taken) > 1)
        is_stray = cells is None or _are_rows(taken.values(), cells, delimiter)
        if is_stray and delimiter == "\t":  # most programs that write tabs do not quote at all
            yield from ((line.split("\t"), file.line(number)) for number, line in taken.items())
        elif cells is None:
            file.fail(where, _UNCLOSED)
        else:
            if is_stray:
                file.on_note(f"{where}: read as one row; if it is not, close its quote")
            yield cells, where


def _are_rows(lines: Collection[str], cells: CellTexts, delimiter: str) -> bool:
    """Whether a stray quote may have been closed by another, rows later."""
    widths = {line.count(delimiter) + 1 for line in lines if line} if len(lines) > 1 else {1}
    return len(widths) == 1 and max(widths) >= max(2, len(cells))
