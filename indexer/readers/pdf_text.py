"""A PDF page's glyphs as spans: words that follow each other closely on one line."""

import ctypes
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Any, NamedTuple

from pypdfium2 import raw

from rerank.indexer.readers.inline import GAP, lowered, raised, tidy
from rerank.text.chinese import HAN

# Distances are in ems.
_SPACE, _CELL_GAP, _MARKER_GAP = 0.2, 0.9, 4.0
_SHIFT, _SAME_LINE = 0.12, 0.6
BULLETS = "•◦▪▫■□●○◆◇►▶▸‣⁃∙·✓✔➢➤\uf0b7\uf0a7\uf0d8\uf0fc\uf076"
MARKER = re.compile(rf"[{BULLETS}]|[-–*∗]|\(?(?:\d{{1,3}}|[a-z]|[ivx]+)[.)]|\[\d{{1,3}}\]")
# PDFium puts its mark for a hyphen at a line's end, and then no line break.
_WORD = re.compile(r"[^\s\0-\x1f\ufffe]+[\x02\ufffe]?|\ufffe")
_MONOSPACED = re.compile(rb"Mono(?!type)|MonL|Courier|Consol|Menlo|Typewriter|TT\d|[tx]tt", re.I)
_BOLD = re.compile(rb"Bold|Black|Medi\b|BX\d|CMB\d")
_WIDE = re.compile(f"[{HAN}\u3001-\u30ff\uff01-\uff5e]{{2}}")
_ACCENTED = re.compile("([¨´ˆ˜¸ˇ])([AEIOUCNZaeiouıcnz])")  # as old TeX fonts draw é
_UP = 1 + 0j
_ROTATIONS = {_UP: 0, 1j: 90, -_UP: 180, -1j: 270}


@dataclass(slots=True)
class Span:
    """Its place is given with the page turned so that it reads from left to right."""

    text: str
    left: float
    right: float
    baseline: float
    size: float
    is_code: bool
    is_bold: bool
    direction: complex
    page: int = 0


class Page(NamedTuple):
    spans: list[Span]  # in the file's order
    bottom: float
    top: float


def read_page(page: Any, number: int) -> Page:
    # PDFium orders text as the page is shown, so it must be shown with its text upright.
    page.set_rotation(0)
    words = _words(page)
    directions = Counter(word.direction for word, _ in words)
    direction = max(directions, key=directions.__getitem__, default=_UP)
    if rotation := _ROTATIONS.get(direction):
        page.set_rotation(rotation)
        words = _words(page)
    # What slants across the rest is a watermark, and what was cropped off is not shown.
    box, shown = page.get_bbox(), (direction, *_ROTATIONS)
    spans = _spans([one for one in words if one[0].direction in shown and _is_inside(one[0], box)])
    for span in spans:
        span.text, span.page = tidy(_ACCENTED.sub(_composed, span.text)), number
    _mark_notes(spans := [span for span in spans if span.text])
    left, bottom, right, top = box
    edges = sorted((complex(*at) / direction).imag for at in ((left, bottom), (right, top)))
    return Page(spans, *edges)


def _composed(found: re.Match[str]) -> str:
    mark = "\u0308\u0301\u0302\u0303\u0327\u030c"["¨´ˆ˜¸ˇ".index(found[1])]
    letter = unicodedata.normalize("NFC", found[2].replace("ı", "i") + mark)
    return letter if len(letter) == 1 else found[0]


def _is_inside(word: Span, box: tuple[float, float, float, float]) -> bool:
    at, edge = complex(word.left, word.baseline) * word.direction, word.size
    return box[0] - edge < at.real < box[2] + edge and box[1] - edge < at.imag < box[3] + edge


def _words(page: Any) -> list[tuple[Span, bool]]:
    """Return each word, or each part of one that has its own style, and if a space precedes it."""
    with closing(page.get_textpage()) as text_page:
        glyphs, count = _Glyphs(text_page.raw), text_page.count_chars()
        text = text_page.get_text_range()
        if len(text) != count:  # so that an offset in it is a glyph's index
            codes = (raw.FPDFText_GetUnicode(text_page, at) for at in range(count))
            text = "".join(chr(code) if code < 0x110000 else "\ufffd" for code in codes)
        return [
            (glyphs.span(text[start:end], start, end - 1), text[start - 1 : start] == " ")
            for found in _WORD.finditer(text)
            for start, end in glyphs.runs(*found.span())
        ]


class _Glyphs:
    def __init__(self, handle: Any) -> None:
        self._handle, self._box = handle, raw.FS_RECTF()
        self._styles: dict[bytes, tuple[float, float, bool, bool, complex]] = {}

    def runs(self, start: int, end: int) -> Iterator[tuple[int, int]]:
        """PDFium joins what was drawn apart, such as 40 above 7, or 10 and a raised 4."""
        first = self._object(start)
        if end - start > 1 and self._object(end - 1) != first:
            for at in range(start + 1, end):
                if (own := self._object(at)) != first:
                    yield start, at
                    start, first = at, own
        yield start, end

    def span(self, text: str, first: int, last: int) -> Span:
        if (key := self._object(first)) not in self._styles:
            self._styles[key] = self._style(first)
        baseline, size, is_code, is_bold, direction = self._styles[key]
        one, two = self._corners(first), self._corners(last)
        if direction == _UP and one[1].imag - two[1].imag > size * (last - first) / 2 > 0:
            direction, baseline = -1j, one[0].real  # vertical writing
        edges = [(corner / direction).real for corner in (*one, *two)]
        text = text.replace("\x02", "-").replace("\ufffe", "-")
        if not text.isascii():  # a character outside the basic plane comes in halves
            text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        return Span(text, min(edges), max(edges), baseline, size, is_code, is_bold, direction)

    def _object(self, at: int) -> bytes:
        return bytes(raw.FPDFText_GetTextObject(self._handle, at))

    def _corners(self, at: int) -> tuple[complex, complex]:
        raw.FPDFText_GetLooseCharBox(self._handle, at, box := self._box)
        return complex(box.left, box.bottom), complex(box.right, box.top)

    def _style(self, at: int) -> tuple[float, float, bool, bool, complex]:
        matrix, x, y = raw.FS_MATRIX(), ctypes.c_double(), ctypes.c_double()
        name = ctypes.create_string_buffer(128)
        raw.FPDFText_GetMatrix(self._handle, at, matrix)
        raw.FPDFText_GetCharOrigin(self._handle, at, x, y)
        raw.FPDFText_GetFontInfo(self._handle, at, name, len(name), None)
        along = complex(matrix.a, matrix.b) or _UP
        along /= abs(along)
        # A scan's text is a little askew.
        direction = next((one for one in _ROTATIONS if abs(one - along) < 0.1), None)
        direction = direction or complex(round(along.real, 1), round(along.imag, 1))
        height = (complex(matrix.c, matrix.d) / along).imag
        size = round(abs(raw.FPDFText_GetFontSize(self._handle, at) * height), 1) or 1.0
        font = name.value.rpartition(b"+")[2]
        baseline = (complex(x.value, y.value) / direction).imag
        return baseline, size, bool(_MONOSPACED.search(font)), bool(_BOLD.search(font)), direction


def _spans(words: list[tuple[Span, bool]]) -> list[Span]:
    spans: list[Span] = []
    shifted, shift = "", 0.0  # a superscript or a subscript, which may be of several parts
    for word, after_space in words:
        gap = _gap(spans[-1], word) if spans else None
        rise = 0.0 if gap is None else _rise(spans[-1], word, gap)
        if shifted and rise * shift <= 0:
            spans[-1].text += (raised if shift > 0 else lowered)(shifted)
            shifted = ""
        if gap is None:
            spans.append(word)
            continue
        span = spans[-1]
        space = " " * _is_spaced(shifted or span.text, word.text, gap, after_space)
        if rise and (shifted or not space or (rise > 0 and word.text.isdigit())):
            shifted, shift = (shifted and shifted + space) + word.text, rise
        else:
            is_unlike = word.size != span.size or abs(word.baseline - span.baseline) > 1
            _extend(span, word, space or GAP * is_unlike)
        span.left, span.right = min(span.left, word.left), max(span.right, word.right)
    if shifted:
        spans[-1].text += (raised if shift > 0 else lowered)(shifted)
    return spans


def _rise(span: Span, word: Span, gap: float) -> float:
    """How far a superscript or a subscript is above the line. It is 0 for any other word."""
    rise = (word.baseline - span.baseline) / span.size
    is_digit = gap < _SPACE and word.text[0].isdigit() and word.size <= span.size
    return rise if abs(rise) > _SHIFT and (word.size < 0.9 * span.size or is_digit) else 0


def _extend(span: Span, word: Span, space: str) -> None:
    if word.size > 1.15 * span.size and len(span.text) < 4:  # after a bullet or a footnote's mark
        if span.baseline - word.baseline > _SHIFT * span.size and span.text.isdigit():
            span.text, space = f"[{span.text}]", " "
        span.baseline, span.size = word.baseline, word.size
    elif len(word.text) > len(span.text):  # a large initial is outvoted
        span.size = word.size
    span.text += space + word.text
    span.is_code &= word.is_code
    span.is_bold &= word.is_bold


def _gap(span: Span, word: Span) -> float | None:
    """Return None if the word does not go on with the span."""
    size = max(span.size, word.size)
    if word.direction != span.direction or abs(word.baseline - span.baseline) > _SAME_LINE * size:
        return None
    gap = max(word.left - span.right, span.left - word.right) / size
    # The next cell of a row may be centred, or be overprinted by this one.
    is_off_line = word.size == span.size and abs(word.baseline - span.baseline) > 0.25 * size
    if (is_off_line and (gap > _SPACE or not span.text[-1].isdigit())) or (
        gap < -_CELL_GAP and word.right > span.right
    ):
        return None
    if gap < _CELL_GAP or (gap < _MARKER_GAP and MARKER.fullmatch(span.text)):
        return gap
    return None


def _is_spaced(before: str, after: str, gap: float, after_space: bool) -> bool:
    if _WIDE.match(before[-1] + after[0]):
        return gap > 0.45
    return after_space or gap > _SPACE or (gap < -_SPACE and (before[-1] + after[0]).isdigit())


def _mark_notes(spans: list[Span]) -> None:
    """A raised number is no power if a footnote starts with it, and nothing else refers to that."""
    for number in {found[1] for span in spans if (found := re.match(r"\[(\d+)\] ", span.text))}:
        mark = re.compile(rf"\^{number}(?!\d)")
        if len(marked := [span for span in spans for _ in mark.finditer(span.text)]) == 1:
            marked[0].text = mark.sub(f"[{number}]", marked[0].text)
