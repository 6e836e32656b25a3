"""Excel workbooks. Each cell becomes text, so that a sheet reads as its CSV would."""

import datetime
import itertools
import re
import tempfile
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, closing
from typing import IO, Any

import openpyxl
from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.utils.escape import unescape

from rerank.errors import InputError, RerankError
from rerank.indexer.limits import MAX_WORKBOOK_BYTES
from rerank.indexer.readers.rows import ZIP_DAMAGE, InputFile, Row
from rerank.indexer.readers.tables import (
    HEADER_SEARCH_ROWS,
    CellTexts,
    known_names,
    named_rows,
    width,
)

_ZEROS = re.compile("0+")
_LAST_ROW = 1_048_576  # Excel's own


def read_workbook(stream: IO[bytes], file: InputFile) -> Iterator[Row]:
    with tempfile.TemporaryFile() as copy:  # a zip file is read from its end
        while chunk := stream.read(1 << 20):
            copy.write(chunk)
            _check_size(copy.tell(), file)
        yield from named_rows(_cells(copy, file), file)


def _check_size(size: int, file: InputFile) -> None:
    if size > MAX_WORKBOOK_BYTES:
        raise InputError(
            f"{file.name} unpacks to more than the limit of {MAX_WORKBOOK_BYTES:,} bytes. "
            "Save the sheet as CSV, which has no limit."
        )


def _cells(stream: IO[bytes], file: InputFile) -> Iterator[tuple[CellTexts, str]]:
    try:
        with zipfile.ZipFile(stream) as archive:  # zipfile unpacks no more than an entry declares
            _check_size(sum(entry.file_size for entry in archive.infolist()), file)
        with closing(_load(stream, values=True)) as book:
            sheet = _choose(book, file)
            file.note(f"sheet {sheet.title!r}")
            yield from _sheet_cells(stream, sheet, file)
    except RerankError:
        raise
    except ZIP_DAMAGE as error:
        raise InputError(
            f"{file.name} is not an xlsx workbook, or is damaged ({error}). "
            "Save it again as xlsx or CSV."
        ) from error


def _load(stream: IO[bytes], *, values: bool) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about styles and extensions that we do not read
        return openpyxl.load_workbook(stream, read_only=True, data_only=values, keep_links=False)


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
    names = file.text_names()
    with_text = [title for title in filled if any(known_names(row, names) for row in tops[title])]
    if len(choices := with_text or filled) > 1:
        raise InputError(f"{file.name} has several sheets. Give --sheet one of: {choices}.")
    return sheets[choices[0]] if choices else book.worksheets[0]


def _top(sheet: Any) -> list[CellTexts]:
    rows = ([_text(cell) for cell in row] for _, row in _rows(sheet))
    return list(itertools.islice(filter(any, rows), HEADER_SEARCH_ROWS))


def _sheet_cells(stream: IO[bytes], sheet: Any, file: InputFile) -> Iterator[tuple[CellTexts, str]]:
    formulas = None
    widest = 0
    with ExitStack() as stack:
        for number, row in _rows(sheet):
            where = f"{file.name}, row {number}"
            # A formula that no spreadsheet program has calculated looks like an empty cell.
            if blanks := [n for n, cell in enumerate(row) if _is_stored_blank(cell)]:
                if formulas is None:
                    book = stack.enter_context(closing(_load(stream, values=False)))
                    formulas = _rows(book[sheet.title])
                twin = next(cells for at, cells in formulas if at == number)
                if any(twin[n].data_type == "f" for n in blanks):
                    file.fail(where, "a formula has no value; open the workbook and save it")
                    continue
            cells = [_text(cell) for cell in row]
            if filled := width(cells):
                widest = max(widest, filled)  # a sheet leaves out a row's last empty cells
                yield cells[:filled] + [""] * (widest - filled), where


def _is_stored_blank(cell: Any) -> bool:
    return isinstance(cell, ReadOnlyCell) and cell.value is None and cell.data_type == "n"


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
    if isinstance(value, int) or (isinstance(value, float) and value.is_integer()):
        shown = cell.number_format or ""  # 7 under the format 000 was typed, and shows, as 007
        return str(int(value)).zfill(len(shown) if _ZEROS.fullmatch(shown) else 0)
    return f"{value:.15g}" if isinstance(value, float) else str(value)
