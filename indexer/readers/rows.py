"""What every reader takes and gives."""

import zipfile
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

from rerank.errors import InputError
from rerank.fields import (
    DESCRIPTION_NAMES,
    ID_NAMES,
    PRODUCT_NAMES,
    TEXT_NAMES,
    TITLE_NAMES,
    squeezed,
)

OLD_OFFICE = b"\xd0\xcf\x11\xe0"  # starts an xls or a doc, and any encrypted Office file
HOOKS = ("on_error", "on_note", "on_skip", "on_bytes")  # of an `InputFile`
# What the Office libraries let through from a damaged file. XML parse errors are SyntaxErrors.
ZIP_DAMAGE = (
    zipfile.BadZipFile, zlib.error, EOFError, OSError, LookupError, SyntaxError, TypeError,
    ValueError, AttributeError, RuntimeError,
)  # fmt: skip


class PassageData(dict[str, Any]):
    """Its id ignores the keys that say where it is, so it stays the same when that changes."""

    PLACE_KEYS = ("source", "anchor", "line", "lines", "page")
    kind: Literal["passage", "line"] = "passage"


class Row(NamedTuple):
    data: dict[str, Any]
    where: str  # such as "faq.csv, line 7"


def stop(message: str) -> None:
    raise InputError(message)


@dataclass(frozen=True)
class InputFile:
    """One file's name, how to read it, and where its reader reports to. None means detect it."""

    name: str
    path: Path | None = None  # None for standard input
    format: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    columns: Sequence[str] = ()  # the names for a table with no header row
    sheet: str | None = None
    quotes: bool = True  # False reads a quote in a table as ordinary text
    keep_drafts: bool = False  # and hidden rows and columns, and totals
    questions: bool = True  # whether a SQuAD paragraph keeps its `qas`
    expect: Sequence[str] = ()  # more names by which to know a header row, a sheet or a record
    on_error: Callable[[str], None] = stop  # gets the place and cause of each bad row
    on_note: Callable[[str], None] = lambda _: None  # gets what was detected
    on_skip: Callable[[str, str], None] = lambda *_: None  # gets the place and kind of a draft
    on_bytes: Callable[[int], None] = lambda _: None  # gets the size of each read

    def line(self, number: int) -> str:
        return f"{self.name}, line {number}"

    def fail(self, where: str, cause: str) -> None:
        self.on_error(f"{where}: {cause}")

    def note(self, message: str) -> None:
        self.on_note(f"{self.name}: {message}")

    def leaves_out(self, where: str, kind: str) -> bool:
        if not self.keep_drafts:
            self.on_skip(where, kind)
        return not self.keep_drafts

    def text_names(self) -> frozenset[str]:
        return frozenset(map(squeezed, (*TEXT_NAMES, *self.expect)))

    def header_names(self) -> frozenset[str]:
        return self.sure_names() | {*PRODUCT_NAMES, *DESCRIPTION_NAMES}

    def sure_names(self) -> frozenset[str]:
        return self.text_names() | {*map(squeezed, ID_NAMES), *TITLE_NAMES}
