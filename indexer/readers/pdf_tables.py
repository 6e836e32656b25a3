"""Tables among a page's spans. One is drawn cell by cell, along its rows or down its columns."""

import dataclasses
import itertools
from collections.abc import Iterator
from statistics import median

from rerank.indexer.readers.pdf_glyphs import Span

Stack = list[Span]  # the lines of a cell or of a paragraph
Table = list[list[Stack]]
Extent = tuple[float, float]

_LINE_STEP, _ROW_STEP = 1.5, 3.5  # ems
_LONGEST_VALUE = 24  # characters. Columns of longer lines are prose


def lines_and_tables(spans: list[Span], heading_size: float) -> Iterator[Span | Table]:
    rows = _rows(spans)
    loose: list[Span] = []
    at = 0
    while at < len(rows):
        if table := _table_at(rows, at, heading_size):
            yield from _by_columns(loose)
            yield table
            loose = []
        else:
            loose += itertools.chain(*rows[at])
        at += len(table) or 1
    yield from _by_columns(loose)


def extent_of(stack: Stack) -> Extent:
    return min(span.left for span in stack), max(span.right for span in stack)


def overlap(one: Extent, two: Extent) -> bool:
    return one[0] < two[1] and two[0] < one[1]


def _is_beside(one: Span, two: Span) -> bool:
    is_level = abs(one.baseline - two.baseline) < max(one.size, two.size) / 2
    return is_level and one.direction == two.direction and two.left > one.left


def _is_under(one: Span, two: Span, most: float) -> bool:
    is_near = one.size / 2 < one.baseline - two.baseline < most * one.size
    return is_near and overlap((one.left, one.right), (two.left, two.right))


def _rows(spans: list[Span]) -> list[list[Stack]]:
    """Group the spans, in their order, into stacks that stand side by side."""
    rows: list[list[Stack]] = []
    right = before = 0.0  # the right edges of the last stack, and of the one before it
    for span, following in itertools.zip_longest(spans, spans[1:]):
        row = rows[-1] if rows else []
        starts_a_row = len(row) == 1 and following and _is_beside(span, following)
        if (
            row
            and _is_under(row[-1][-1], span, _LINE_STEP)
            and span.left > before
            and not starts_a_row
        ):
            row[-1].append(span)
            right = max(right, span.right)
        elif row and _is_next_cell(row, right, span):
            row.append([span])
            before, right = min(right, span.left - span.size), span.right
        else:
            rows.append([[span]])
            before, right = float("-inf"), span.right
    return rows


def _is_next_cell(row: list[Stack], right: float, span: Span) -> bool:
    """A taller cell that is centred starts above its neighbours, and a long word overflows."""
    top, bottom = row[0][0].baseline, min(row[0][-1].baseline, row[-1][-1].baseline)
    is_right = span.left > right or (
        span.left > max(row[-1][0].left + 2 * span.size, right - 8 * span.size) and len(row[-1]) < 3
    )
    return is_right and bottom - span.size < span.baseline < top + _ROW_STEP * span.size


def _table_at(rows: list[list[Stack]], start: int, heading_size: float) -> Table:
    """Return the rows from `start` on whose cells keep to columns, if there are two or more."""
    columns: list[Extent] = []
    end = start
    for at in range(start, len(rows)):
        row, first = rows[at], rows[at][0][0]
        is_lone = len(row) == 1  # two such rows may be inside a table, but none starts it
        if (is_lone and (at == start or at - end >= 2)) or not (wider := _fitted(columns, row)):
            break
        if at > start:
            bottom = min(stack[-1].baseline for stack in rows[at - 1])
            step = bottom - max(stack[0].baseline for stack in row)
            if not 0 < step < _ROW_STEP * first.size or first.size >= heading_size:
                break
        if not is_lone:
            columns, end = wider, at + 1
    found = rows[start:end]
    spans = [span for row in found for stack in row for span in stack]
    if len(found) < 2 or all(span.is_code for span in spans) or len(columns) < 2:
        return []
    return [_in_columns(row, columns) for row in found]


def _fitted(columns: list[Extent], row: list[Stack]) -> list[Extent]:
    """Return the columns widened for a row, or none if it does not fit them."""
    wider, taken = list(columns), list[int]()
    for extent in map(extent_of, row):
        under = [at for at, column in enumerate(columns) if overlap(column, extent)]
        taken += [_column_of(extent, columns)] if under else []
        if not under:
            wider.append(extent)
        elif len(under) == 1:
            wider[under[0]] = min(extent[0], wider[under[0]][0]), max(extent[1], wider[under[0]][1])
        elif len(row) == 1:
            return []
    fits = len(set(taken)) == len(taken) and (taken or not columns)
    return sorted(wider) if fits else []


def _column_of(extent: Extent, columns: list[Extent]) -> int:
    """Of those that it overlaps, the one that starts nearest."""
    return min(
        range(len(columns)),
        key=lambda at: (not overlap(columns[at], extent), abs(columns[at][0] - extent[0])),
    )


def _in_columns(row: list[Stack], columns: list[Extent]) -> list[Stack]:
    cells: list[Stack] = [[] for _ in columns]
    for stack in row:
        cells[_column_of(extent_of(stack), columns)] += stack
    return cells


def _by_columns(spans: list[Span]) -> Iterator[Span | Table]:
    """Find the tables that were drawn down their columns, and join the rest into lines."""
    runs: list[Stack] = []
    for span in spans:
        if runs and _is_under(runs[-1][-1], span, float("inf")):
            runs[-1].append(span)
        else:
            runs.append([span])
    loose: list[Span] = []
    while runs:
        first, others = runs.pop(0), list[Stack]()
        while runs and _is_column(runs[0], first, others[-1] if others else None):
            others.append(runs.pop(0))
        if not others:
            loose += first
            continue
        # The first column may go on from the text above, and the last into the text below.
        top = max(run[0].baseline for run in others) + first[-1].size / 2
        yield from _lines(loose + [span for span in first if span.baseline > top])
        keys = [span for span in first if span.baseline <= top]
        table: Table = [[[key], *([] for _ in others)] for key in keys]
        loose = [span for span in others[-1] if _is_below(span, keys[-1])]
        for column, run in enumerate(others, 1):
            for span in run[: len(run) - len(loose)] if run is others[-1] else run:
                row = sum(key.baseline > span.baseline - span.size / 2 for key in keys) - 1
                table[max(row, 0)][column].append(span)
        yield table
    yield from _lines(loose)


def _is_below(span: Span, key: Span) -> bool:
    return span.baseline < key.baseline - key.size / 2


def _is_column(run: Stack, first: Stack, last: Stack | None) -> bool:
    own = [span for span in run if not _is_below(span, first[-1])]
    keys = [key for key in first if key.baseline < run[0].baseline + key.size / 2]
    if len(own) < 2 or len(keys) < 2 or own[0].left < extent_of(last or keys)[1]:
        return False
    heights = {round(key.baseline) + near for key in keys for near in (-1, 0, 1)}
    level = sum(round(span.baseline) in heights for span in own)
    shorter = min(
        median(len(span.text.encode("gb18030", "replace")) for span in one) for one in (own, keys)
    )
    return level >= max(2, 0.8 * len(own)) and shorter <= _LONGEST_VALUE


def _lines(spans: list[Span]) -> Iterator[Span]:
    line = None
    for span in spans:
        if line and _is_beside(line, span):
            is_code = line.is_code and span.is_code
            spaces = min(40, round((span.left - line.right) / (0.6 * span.size))) if is_code else 1
            line.text += " " * max(1, spaces) + span.text
            line.right, line.is_code = span.right, is_code
            line.is_bold &= span.is_bold
            continue
        if line:
            yield line
        line = dataclasses.replace(span)
    if line:
        yield line
