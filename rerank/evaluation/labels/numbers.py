"""Numbers as spreadsheets write them in any country: 1,200.5 or 1.200,5 or 1 200,5."""

import math
import re
from collections.abc import Iterable
from typing import Any

from rerank.text.unicode import normalised

_THOUSANDS_GAP = re.compile(r"(?<=\d)[\s'’](?=\d{3}(?!\d))")
_OTHER_MARK = {".": ",", ",": "."}
# By the decimal mark. India has groups of two digits before the last three.
_FORMS = {
    mark: re.compile(
        rf"[+-]?[1-9]\d{{0,2}}([{other}]\d{{2,3}})*[{other}]\d{{3}}([{mark}]\d*)?"
        rf"|[+-]?(\d+([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?"
    )
    for mark, other in _OTHER_MARK.items()
}


def decimal_mark(values: Iterable[Any]) -> str:
    """Return the mark that the values show, as 0,5 does and 1,200 does not. It may be none."""
    marks = {mark for found in map(_readings, values) if len(found) == 1 for mark in found}
    return marks.pop() if len(marks) == 1 else ""


def read_number(value: Any, mark: str = "", *, is_count: bool = False) -> float | None:
    """With no decimal `mark` to go by, 1.200 is a count of 1200, or else a score of 1.2."""
    found = _readings(value)
    return found.get(mark, (max if is_count else min)(found.values(), key=abs, default=None))


def _readings(value: Any) -> dict[str, float]:
    if isinstance(value, str):
        text = _THOUSANDS_GAP.sub("", normalised("NFKC", value).strip()).replace(
            "\N{MINUS SIGN}", "-"
        )
        marks = [mark for mark, form in _FORMS.items() if form.fullmatch(text)]
        found = {mark: text.replace(_OTHER_MARK[mark], "").replace(mark, ".") for mark in marks}
    else:  # JSON's numbers mean the same everywhere
        found = dict.fromkeys(_FORMS, str(value + 0)) if isinstance(value, int | float) else {}
    return {mark: float(text) for mark, text in found.items() if math.isfinite(float(text))}
