"""What every reader takes and gives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from rerank.errors import InputError
from rerank.indexer.limits import MAX_RECORD_CHARACTERS
from rerank.indexer.names import ID_NAMES, TEXT_NAMES, TITLE_NAMES, folded

TOO_LONG = f"it is longer than the limit of {MAX_RECORD_CHARACTERS:,} characters; split it"


class Row(NamedTuple):
    data: dict[str, Any]
    where: str  # such as "faq.csv, line 7"


def stop(message: str) -> None:
    raise InputError(message)


@dataclass(frozen=True)
class Reading:
    """One file's name, the user's choices, and where its reader reports to."""

    name: str
    encoding: str | None = None
    delimiter: str | None = None
    columns: Sequence[str] = ()
    sheet: str | None = None
    quotes: bool = True
    questions: bool = True
    expect: Sequence[str] = ()
    on_error: Callable[[str], None] = stop
    on_note: Callable[[str], None] = lambda _: None

    def line(self, number: int) -> str:
        return f"{self.name}, line {number}"

    def fail(self, where: str, cause: str) -> None:
        self.on_error(f"{where}: {cause}")

    def note(self, message: str) -> None:
        self.on_note(f"{self.name}: {message}")

    def text_names(self) -> frozenset[str]:
        return frozenset((*TEXT_NAMES, *map(folded, self.expect)))

    def header_names(self) -> frozenset[str]:
        return self.text_names() | {*ID_NAMES, *TITLE_NAMES}
