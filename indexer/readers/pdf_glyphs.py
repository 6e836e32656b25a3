"""A PDF page's words, each with its place and style, from PDFium."""

import ctypes
import re
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Any, NamedTuple

from pypdfium2 import raw

# PDFium puts its mark for a hyphen at a line's end, and then no line break.
_WORD = re.compile(r"[^\s\0-\x1f\ufffe]+[\x02\ufffe]?|\ufffe")
_MONOSPACED = re.compile(rb"Mono(?!type)|MonL|Courier|Consol|Menlo|Typewriter|TT\d|[tx]tt", re.I)
_BOLD = re.compile(rb"Bold|Black|Medi\b|BX\d|CMB\d")
UP = 1 + 0j
ROTATIONS = {UP: 0, 1j: 90, -UP: 180, -1j: 270}
_WIDEST_GLYPH = 1.5  # ems

# PDFium would measure a font that the file leaves out by whichever this machine has in its place.
raw.FPDF_SetSystemFontInfo(None)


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


class Word(NamedTuple):
    span: Span
    after_space: bool  # which may be PDFium's own guess
    is_apart: bool  # it was drawn on its own, with no space drawn before it


def read_words(page: Any) -> list[Word]:
    """Return each word, or each part of one that was drawn on its own, in the file's order."""
    _outline_missing_glyphs(page.raw, raw.FPDFPage_CountObjects, raw.FPDFPage_GetObject)
    with closing(page.get_textpage()) as text_page:
        count, text = text_page.count_chars(), text_page.get_text_range()
        if len(text) != count:  # so that an offset in it is a glyph's index
            codes = (raw.FPDFText_GetUnicode(text_page, at) for at in range(count))
            text = "".join(chr(code) if code < 0x110000 else "\ufffd" for code in codes)
        return list(_Glyphs(text_page.raw).words(text))


def _outline_missing_glyphs(holder: Any, count: Any, member: Any) -> None:
    """PDFium skips text with no ink, as Chinese is without its font. An outline gives it some."""
    left, bottom, right, top = (ctypes.c_float() for _ in range(4))
    for at in range(count(holder)):
        if (kind := raw.FPDFPageObj_GetType(one := member(holder, at))) == raw.FPDF_PAGEOBJ_FORM:
            _outline_missing_glyphs(one, raw.FPDFFormObj_CountObjects, raw.FPDFFormObj_GetObject)
        elif kind == raw.FPDF_PAGEOBJ_TEXT:
            raw.FPDFPageObj_GetBounds(one, left, bottom, right, top)
            is_blank = left.value == right.value or bottom.value == top.value
            if is_blank and not raw.FPDFFont_GetIsEmbedded(raw.FPDFTextObj_GetFont(one)):
                raw.FPDFTextObj_SetTextRenderMode(one, raw.FPDF_TEXTRENDERMODE_STROKE)
                raw.FPDFPageObj_SetStrokeWidth(one, 0.1)
                raw.FPDFPageObj_Transform(one, 1, 0, 0, 1, 0, 0)  # which only measures it again


class _Glyphs:
    def __init__(self, handle: Any) -> None:
        self._handle, self._box = handle, raw.FS_RECTF()
        self._styles: dict[bytes, tuple[float, float, bool, bool, complex]] = {}

    def words(self, text: str) -> Iterator[Word]:
        last = b""
        for found in _WORD.finditer(text):
            for start, end in self._runs(*found.span()):
                after_space, own = text[start - 1 : start] == " ", self._object(start)
                is_apart, before, last = own != last, last, own
                if is_apart and after_space:
                    is_apart = self._object(start - 1) not in (before, own) or bool(
                        raw.FPDFText_IsGenerated(self._handle, start - 1)
                    )
                span = self._span(text[start:end], own, start, end - 1)
                if span.right - span.left < _WIDEST_GLYPH * span.size * (end - start):
                    yield Word(span, after_space, is_apart)
                    continue
                for at in range(start, end):  # letter spacing can put each digit in its own cell
                    yield Word(self._span(text[at], own, at, at), after_space and at == start, True)

    def _runs(self, start: int, end: int) -> Iterator[tuple[int, int]]:
        """PDFium joins what was drawn apart, such as 40 above 7, or 10 and a raised 4."""
        first = self._object(start)
        if end - start > 1 and self._object(end - 1) != first:
            for at in range(start + 1, end):
                if (own := self._object(at)) != first:
                    yield start, at
                    start, first = at, own
        yield start, end

    def _span(self, text: str, key: bytes, first: int, last: int) -> Span:
        if key not in self._styles:
            self._styles[key] = self._style(first)
        baseline, size, is_code, is_bold, direction = self._styles[key]
        one, two = self._corners(first), self._corners(last)
        if direction == UP and one[1].imag - two[1].imag > size * (last - first) / 2 > 0:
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
        along = complex(matrix.a, matrix.b) or UP
        along /= abs(along)
        # A scan's text is a little askew.
        direction = next((one for one in ROTATIONS if abs(one - along) < 0.1), None)
        direction = direction or complex(round(along.real, 1), round(along.imag, 1))
        height = (complex(matrix.c, matrix.d) / along).imag
        size = round(abs(raw.FPDFText_GetFontSize(self._handle, at) * height), 1) or 1.0
        font = name.value.rpartition(b"+")[2]
        baseline = (complex(x.value, y.value) / direction).imag
        return baseline, size, bool(_MONOSPACED.search(font)), bool(_BOLD.search(font)), direction
