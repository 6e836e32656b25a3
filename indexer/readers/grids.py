"""A document's table as a Markdown table. Every format's tables are written here."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rerank.indexer.readers.passages import USUAL_PASSAGE
from rerank.text.blocks import Block

_WIDEST_SPAN = 1_000  # HTML's own limit
_PRICE = re.compile(r"[$£€¥] ?\d[\d.,]*|\d[\d.,]* ?[€元]|\d+[.,]\d\d")


class Cell(NamedTuple):
    text: str
    columns: int = 1
    rows: int = 1
    is_header: bool = False
    number: int = 0  # of its line or page


_EMPTY = Cell("")


def table_blocks(
    rows: Sequence[Sequence[Cell]], *, may_have_header: bool = True
) -> Iterator[Block]:
    """A merged cell's value is written in each of its places, so that a row is true alone."""
    grid = [row for row in _placed(rows) if row]
    columns = sorted({at for row in grid for at, start in row.items() if start[0] == at})
    lines = [[row[at][1] if at in row else _EMPTY for at in columns] for row in grid]
    # A cell across the whole table is its caption, and a table of one column is only a frame.
    captions = list(itertools.takewhile(_is_one_cell, lines))
    yield from (Block("text", line[0].text, line[0].number) for line in captions)
    lines = lines[len(captions) :]
    if not lines:
        return
    depth = _header_depth(lines) if may_have_header else 0
    names = [
        " ".join(dict.fromkeys(line[at].text for line in lines[:depth]))
        for at in range(len(columns))
    ]
    header = _line(names)
    for line in lines[depth:]:
        texts = (
            [line[0].text, *[""] * (len(line) - 1)]
            if _is_one_cell(line)
            else [cell.text for cell in line]
        )
        yield Block("row", _line(texts), max(cell.number for cell in line), header=header)


def _placed(rows: Sequence[Sequence[Cell]]) -> Iterator[dict[int, tuple[int, Cell]]]:
    """Yield each row's cells that have text, by column, with the column where each starts."""
    above: dict[int, tuple[int, Cell, int]] = {}  # also the row that it ends before
    for number, row in enumerate(rows):
        above, at = {at: span for at, span in above.items() if span[2] > number}, 0
        for cell in row:
            while at in above:
                at += 1
            end = at + min(cell.columns, _WIDEST_SPAN)
            above |= dict.fromkeys(range(at, end), (at, cell, number + cell.rows))
        yield {at: (start, cell) for at, (start, cell, _) in above.items() if cell.text}


def _is_one_cell(line: list[Cell]) -> bool:
    return all(cell is line[0] for cell in line)


def _header_depth(lines: list[list[Cell]]) -> int:
    """The rows that are marked as the header, or else the first, unless that is plainly data."""
    marked = [all(cell.is_header for cell in line if cell.text) for line in lines]
    first = lines[0]
    has_price = first[0].text and any(_PRICE.fullmatch(cell.text) for cell in first)
    if marked[0] and not all(marked):
        depth = marked.index(False)
    elif (first[0].is_header and not marked[0]) or has_price:  # each row starts with its own name
        depth = 0
    else:
        depth = max(cell.rows for cell in first) if any(c.columns > 1 for c in first) else 1
    size = sum(len(cell.text) for line in lines[:depth] for cell in line)
    return depth if depth < len(lines) and size <= USUAL_PASSAGE else 0


def _line(texts: Sequence[str]) -> str:
    return "| " + " | ".join(text.strip().replace("|", "\\|") for text in texts) + " |"
