"""Rows of cells into rows with names: the part that CSV files and workbooks share."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from rerank.errors import InputError
from rerank.fields import squeezed
from rerank.indexer.limits import MAX_COLUMNS
from rerank.indexer.readers.exports import is_total
from rerank.indexer.readers.rows import InputFile, Row

CellTexts = list[str]

HEADER_SEARCH_ROWS = 50
_LONGEST_NAME = 100


def known_names(cells: CellTexts, names: frozenset[str]) -> int:
    return len({squeezed(cell) for cell in cells if len(cell) <= _LONGEST_NAME} & names)


def width(cells: CellTexts) -> int:
    """Count up to the last cell that holds anything."""
    return next((len(cells) - n for n, cell in enumerate(reversed(cells)) if cell.strip()), 0)


def header_position(rows: Sequence[CellTexts], names: frozenset[str]) -> int:
    """Find the header among a table's first rows, below any title."""
    known = [known_names(cells, names) for cells in rows]
    widths = [width(cells) for cells in rows]
    usual = max(Counter(widths).items(), key=lambda item: (item[1], item[0]))[0]
    first_full = next(position for position, found in enumerate(widths) if found >= usual)
    if known[first_full] and usual > 1 and not any(known[:first_full]):
        return first_full  # a later row that says "title" and "content" is data
    most_known = known.index(max(known))
    if known[most_known] >= 2 or (known[most_known] and usual == 1 and most_known <= 3):
        return most_known
    # One known name could be a title, or a cell that happens to say "text".
    return 0 if known[0] and widths[0] > 1 else first_full


def named_rows(rows: Iterable[tuple[CellTexts, str]], file: InputFile) -> Iterator[Row]:
    filled = ((cells, where) for cells, where in rows if any(map(str.strip, cells)))
    first = list(itertools.islice(filled, HEADER_SEARCH_ROWS))
    if not first:
        return
    header = list(file.columns)
    if not header:
        position = header_position([cells for cells, _ in first], file.header_names())
        header, where = first[position]
        first = first[position + 1 :]
        if position:
            file.on_note(f"{where}: taken as the header; {position} row(s) above it skipped")
    names = _names(header, file)
    header = [cell.strip() for cell in header]
    unnamed = {name for name, cell in zip(names, header, strict=True) if not cell}
    short, first_short, above = 0, "", CellTexts()
    for cells, where in itertools.chain(first, filled):
        if len(cells) > len(names) and (found := width(cells)) > len(names):
            file.fail(
                where,
                f"it has {found} cells and the header has {len(names)}; put quotes round a cell "
                "that holds the delimiter, or name the --delimiter",
            )
            continue
        if len(cells) < len(names) and len(cells) < width(header):
            short, first_short = short + 1, first_short or where
        cells = [cell.strip() for cell in cells[: len(names)]]
        if cells == header and len(header) > 1:  # files joined end to end repeat their header
            continue
        if not (is_total(cells, above) and file.leaves_out(where, "total row")):
            above = cells
            data = dict(itertools.zip_longest(names, cells, fillvalue=""))
            yield Row(
                {k: v for k, v in data.items() if v or k not in unnamed} if unnamed else data, where
            )
    if short:
        file.on_note(f"{first_short}: fewer cells than the header, as in {short} row(s) in all")


def _names(header: CellTexts, file: InputFile) -> list[str]:
    if len(header) > MAX_COLUMNS:
        raise InputError(f"{file.name} has more than the limit of {MAX_COLUMNS:,} columns.")
    names: dict[str, None] = {}
    for number, cell in enumerate(header, 1):
        name = " ".join(cell.split()).lower() or f"column {number}"
        if name in names and squeezed(name) in file.sure_names():
            raise InputError(
                f"{file.name} has two columns named {name!r}. Rename one, or remove the header "
                "row and name them all with --columns."
            )
        while name in names:
            name = f"{name} {number}"
        names[name] = None
    return list(names)
