"""Excel workbooks. Each cell becomes text, so that a sheet reads as its CSV would."""

import datetime
import io
import itertools
import math
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import Any

import openpyxl
from openpyxl.utils.cell import range_boundaries
from openpyxl.utils.escape import unescape

from rerank.errors import InputError, RerankError
from rerank.fields import DESCRIPTION_NAMES, ID_NAMES, folded
from rerank.indexer.limits import MAX_COLUMNS
from rerank.indexer.readers.rows import ZIP_DAMAGE, InputFile, Row
from rerank.indexer.readers.tables import (
    HEADER_SEARCH_ROWS,
    CellTexts,
    known_names,
    named_rows,
    width,
)

_MERGED = re.compile(rb"<(?:\w+:)?mergeCell\s+ref=[\"']([A-Z]+\d+:[A-Z]+\d+)")
_HIDDEN = re.compile(rb"<(?:\w+:)?(?:row|col)\s(?=[^>]*\bhidden=[\"'][1t])([^>]*)")
# A formula that no spreadsheet program has calculated looks like an empty cell.
_UNCALCULATED = re.compile(
    rb"<(?:\w+:)?c\s(?![^>]*\bt=[\"'](?!n))[^>]*?\br=[\"'][A-Z]+(\d+)[^>]*>\s*"
    rb"<(?:\w+:)?f\b(?:[^>]*/>|[^>]*>[^<]*<[^>]*>)\s*"
    rb"(?:<(?:\w+:)?v\s*/>|<(?:\w+:)?v></[^>]*>)?\s*</(?:\w+:)?c>"
)
# In a number's format: quoted or escaped text, a currency, and what only pads or colours.
_LITERAL = r'"([^"]*)"|\\(.)|\[\$([^\]-]*)[^\]]*\]|[_*].|\[[A-Za-z]+\d*\]'
_TEXT = rf"(?:{_LITERAL}|[^\w#?@.,;\[\"\\/])*"
_NUMBER_FORMAT = re.compile(
    rf"(?P<before>{_TEXT})(?P<whole>[#0]+(?:,[#0]+)*)(?:\.(?P<part>[#0]+))?(?P<after>{_TEXT})"
)
_LAST_ROW = 1_048_576  # Excel's own


def workbook_rows(content: bytes, file: InputFile) -> Iterator[Row]:
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions
            stream = io.BytesIO(content)
            book = openpyxl.load_workbook(stream, read_only=True, data_only=True, keep_links=False)
        sheet = _choose(book, file)
        file.note(f"sheet {sheet.title!r}")
        yield from named_rows(_cells(sheet, file), file)
    except RerankError:
        raise
    except ZIP_DAMAGE as error:
        raise InputError(
            f"{file.name} is not an xlsx workbook, or is damaged ({error}). "
            "Save it again as xlsx or CSV."
        ) from error


def _rows(sheet: Any) -> Iterator[tuple[int, Any]]:
    sheet.reset_dimensions()  # some programs state too small a size, which would drop rows
    for number, row in enumerate(sheet.iter_rows(), 1):
        if number > _LAST_ROW:
            raise ValueError(f"it has more than Excel's {_LAST_ROW:,} rows")
        if row:
            yield number, row


def _choose(book: Any, file: InputFile) -> Any:
    sheets = {sheet.title: sheet for sheet in book.worksheets}
    if file.sheet is not None:
        for title, sheet in sheets.items():
            if title.casefold() == file.sheet.casefold():
                return sheet
        raise InputError(
            f"{file.name} has no sheet {file.sheet!r}. Give --sheet one of: {list(sheets)}."
        )
    if len(sheets) == 1:
        return book.worksheets[0]
    tops = {title: _top(sheet) for title, sheet in sheets.items() if sheet.sheet_state == "visible"}
    filled = [title for title, top in tops.items() if top]
    names = file.text_names() | {*DESCRIPTION_NAMES}
    with_text = [title for title in filled if any(known_names(row, names) for row in tops[title])]
    if len(choices := with_text or filled) > 1:
        raise InputError(f"{file.name} has several sheets. Give --sheet one of: {choices}.")
    return sheets[choices[0]] if choices else book.worksheets[0]


def _top(sheet: Any) -> list[CellTexts]:
    rows = ([_text(cell) for cell in row] for _, row in _rows(sheet))
    return list(itertools.islice(filter(any, rows), HEADER_SEARCH_ROWS))


def _cells(sheet: Any, file: InputFile) -> Iterator[tuple[CellTexts, str]]:
    with sheet._get_source() as source:  # a read-only sheet does not list these
        widest, merged = 0, _MergedCells(xml := source.read())
    hidden_rows, hidden_columns = _hidden(b"" if file.keep_drafts else xml)
    uncalculated_rows = set(map(int, _UNCALCULATED.findall(xml)))
    left_out: set[int] = set()
    for number, row in _rows(sheet):
        where = f"{file.name}, row {number}"
        cells = [_text(cell) for cell in row]
        cells = merged.filled(cells, number) if any(cells) else cells
        if number in hidden_rows and any(cells) and file.leaves_out(where, "hidden row"):
            continue
        if number in uncalculated_rows:
            file.fail(where, "a formula has no value; open the workbook and save it")
            continue
        for at in (hidden_columns - merged.id_columns).intersection(range(len(cells))):
            if cells[at] and at not in left_out:
                left_out.add(at)
                file.on_skip(f"{file.name}, column {at + 1}", "hidden column")
            cells[at] = ""
        if filled := width(cells):
            widest = max(widest, filled)  # a sheet leaves out a row's last empty cells
            yield cells[:filled] + [""] * (widest - filled), where


def _hidden(xml: bytes) -> tuple[set[int], set[int]]:
    """Return the numbers of the hidden rows, and the positions of the hidden columns."""
    rows, columns = set[int](), set[int]()
    for tag in _HIDDEN.findall(xml):
        own = {name: int(value) for name, value in re.findall(rb"\b(r|min|max)=.(\d{1,7})", tag)}
        rows.add(own.get(b"r", 0))
        columns.update(range(own.get(b"min", 1) - 1, min(own.get(b"max", 0), MAX_COLUMNS)))
    return rows, columns


class _MergedCells:
    """A cell that is merged down a column gives its value to each of its rows."""

    def __init__(self, xml: bytes) -> None:
        self._starts: dict[int, list[tuple[int, int]]] = defaultdict(list)
        self._open: dict[int, tuple[str, int]] = {}  # by column, the text and its last row
        self.id_columns: set[int] = set()  # rows with one id would replace each other
        for found in _MERGED.finditer(xml):
            left, top, _, bottom = range_boundaries(found[1].decode())
            self._starts[top].append((left - 1, bottom))

    def filled(self, cells: CellTexts, number: int) -> CellTexts:
        if number <= HEADER_SEARCH_ROWS:
            self.id_columns.update(at for at, text in enumerate(cells) if folded(text) in ID_NAMES)
        self._open = {at: own for at, own in self._open.items() if own[1] >= number}
        for at, (text, _) in self._open.items():
            cells += [""] * (at + 1 - len(cells))
            cells[at] = text
        for at, last in self._starts.get(number, ()):
            if at < len(cells) and at not in self.id_columns:
                self._open[at] = cells[at], last
        return cells


def _text(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, str):
        return str(unescape(value)).replace("\r\n", "\n").replace("\r", "\n")
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return _shown(value, cell.number_format or "") if isinstance(value, int | float) else str(value)


def _shown(value: float, formats: str) -> str:
    """Write 0.15 under 0% as 15%, and 7 under 000 as 007. An unusual format gives the number."""
    plain = str(int(value)) if value % 1 == 0 else f"{value:.15g}"
    sections = formats.split(";")
    has_own_sign = value < 0 and len(sections) > 1
    if not (form := _NUMBER_FORMAT.fullmatch(sections[has_own_sign])) or not math.isfinite(value):
        return plain
    before, after = (re.sub(_LITERAL, r"\1\2\3", form[name]) for name in ("before", "after"))
    percents = re.sub(_LITERAL, "", form[0]).count("%")
    places, exact = form["part"] or "", Context(prec=1_000, rounding=ROUND_HALF_UP)
    number = Decimal(plain.lstrip("-")).scaleb(2 * percents, exact)
    number = number.quantize(Decimal(10) ** -len(places), context=exact)
    whole, _, part = format(number, ",f" if "," in form["whole"] else "f").partition(".")
    part = part.rstrip("0").ljust(places.count("0"), "0")
    digits = whole.zfill(form["whole"].count("0")) + f".{part}" * bool(part)
    # A format that marks a negative number only by its colour would hide the sign.
    sign = "-" * (value < 0 and not (has_own_sign and set(before + after) & set("-(")))
    return f"{sign}{before}{digits}{after}".strip()
