"""A PDF page's words, each with its place and style, from PDFium."""

import ctypes
import functools
import re
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Any, NamedTuple

from pypdfium2 import raw

# PDFium puts its mark for a hyphen at a line's end, and then no line break.
_WORD = re.compile(r"[^\s\0-\x1f\ufffe]+[\x02\ufffe]?|\ufffe")
# TeX's typewriter fonts are such as CMTT10 and t1xtt. A journal's AdvTT5235d5a9 is only TrueType.
_MONOSPACED = re.compile(
    rb"Mono(?!type)|MonL|Courier|Consol|Menlo|Typewriter|^\w{2,4}TT\d{1,4}$|^\w{1,3}[tx]tt$", re.I
)
_BOLD = re.compile(rb"Bold|Black|Medi\b|BX\d|CMB\d")
UP = 1 + 0j
ROTATIONS = {UP: 0, 1j: 90, -UP: 180, -1j: 270}
_WIDEST_GLYPH, CELL_GAP = 1.5, 0.9  # ems

# PDFium would measure a font that the file leaves out by whichever this machine has in its place.
raw.FPDF_SetSystemFontInfo(None)


def _direct(function: Any, result: Any, *more: Any) -> Any:
    """Take and give addresses. pypdfium2's typed pointers would double the time of a call."""
    kind = ctypes.PYFUNCTYPE(result, ctypes.c_void_p, ctypes.c_int, *more)
    return ctypes.cast(function, kind)


_object_at = _direct(raw.FPDFText_GetTextObject, ctypes.c_void_p)
_get_box = _direct(raw.FPDFText_GetLooseCharBox, None, ctypes.c_void_p)
_get_matrix = _direct(raw.FPDFText_GetMatrix, None, ctypes.c_void_p)
_get_origin = _direct(raw.FPDFText_GetCharOrigin, None, ctypes.c_void_p, ctypes.c_void_p)
_get_font = _direct(
    raw.FPDFText_GetFontInfo, None, ctypes.c_char_p, ctypes.c_ulong, ctypes.c_void_p
)
_is_generated = _direct(raw.FPDFText_IsGenerated, ctypes.c_int)
_font_size = _direct(raw.FPDFText_GetFontSize, ctypes.c_double)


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


_Style = tuple[float, float, bool, bool, complex]  # a span's fields from its baseline on


class Word(NamedTuple):
    span: Span
    after_space: bool  # which may be PDFium's own guess
    is_apart: bool  # it was drawn on its own, with no space drawn before it


def read_words(page: Any) -> list[Word]:
    """Return the words in the file's order. Those that were drawn together count as one."""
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
    def __init__(self, text_page: Any) -> None:
        self._page = ctypes.cast(text_page, ctypes.c_void_p).value
        self._box, self._matrix = raw.FS_RECTF(), raw.FS_MATRIX()
        self._origin, self._name = (ctypes.c_double * 2)(), ctypes.create_string_buffer(128)
        self._box_at = ctypes.addressof(self._box)

    def words(self, text: str) -> Iterator[Word]:
        last, open_span, end = 0, None, 0
        for found in _WORD.finditer(text):
            (start, stop), word = found.span(), found[0]
            is_next = start == end + 1 and text[end] == " " and word.isascii()
            if open_span and is_next and self._joins(open_span, last, start, stop):
                open_span.text, end = f"{open_span.text} {word}".replace("\x02", "-"), stop
                continue
            for start, end, own in self._runs(*found.span()):
                after_space = text[start - 1 : start] == " "
                is_apart, before, last = own != last, last, own
                if is_apart or not open_span:
                    style = self._style(start)
                if is_apart and after_space:
                    is_apart = _object_at(self._page, start - 1) not in (before, own)
                    is_apart = is_apart or _is_generated(self._page, start - 1) == 1
                span = self._span(text[start:end], style, start, end - 1)
                if span.right - span.left < _WIDEST_GLYPH * span.size * (end - start):
                    open_span = span if span.direction == UP else None
                    yield Word(span, after_space, is_apart)
                    continue
                open_span = None
                for at in range(start, end):  # letter spacing can put each digit in its own cell
                    glyph = self._span(text[at], style, at, at)
                    yield Word(glyph, after_space and at == start, True)

    def _joins(self, span: Span, drawn_in: int, start: int, end: int) -> bool:
        """Widen the span by a word that goes on with it, as most do. Only two edges are read."""
        if _object_at(self._page, end - 1) != drawn_in:
            return False
        _get_box(self._page, start, self._box_at)
        if not 0 <= (left := self._box.left) - span.right < CELL_GAP * span.size:
            return False
        _get_box(self._page, end - 1, self._box_at)
        if joins := 0 < self._box.right - left < span.size * (end - start):
            span.right = self._box.right
        return joins

    def _runs(self, start: int, end: int) -> Iterator[tuple[int, int, int]]:
        """PDFium joins what was drawn apart, such as 40 above 7, or 10 and a raised 4."""
        first = _object_at(self._page, start)
        if end - start > 1 and _object_at(self._page, end - 1) != first:
            for at in range(start + 1, end):
                if (own := _object_at(self._page, at)) != first:
                    yield start, at, first
                    start, first = at, own
        yield start, end, first

    def _span(self, text: str, style: _Style, first: int, last: int) -> Span:
        baseline, size, is_code, is_bold, direction = style
        _get_box(self._page, first, self._box_at)
        left, bottom, right, top = (box := self._box).left, box.bottom, box.right, box.top
        _get_box(self._page, last, self._box_at)
        if direction == UP and top - box.top > size * (last - first) / 2 > 0:
            direction, baseline = -1j, left  # vertical writing
        edges = [left, right, box.left, box.right]
        if direction != UP:
            heights = bottom, top, box.bottom, box.top
            edges = [(corner / direction).real for corner in map(complex, edges, heights)]
        text = text.replace("\x02", "-").replace("\ufffe", "-")
        if not text.isascii():  # a character outside the basic plane comes in halves
            text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        return Span(text, min(edges), max(edges), baseline, size, is_code, is_bold, direction)

    def _style(self, at: int) -> _Style:
        page, matrix, origin = self._page, self._matrix, ctypes.addressof(self._origin)
        _get_matrix(page, at, ctypes.addressof(matrix))
        _get_origin(page, at, origin, origin + ctypes.sizeof(ctypes.c_double))
        self._name.value = b""  # which stays if the font has none
        _get_font(page, at, self._name, len(self._name), None)
        along, upwards = complex(matrix.a, matrix.b), complex(matrix.c, matrix.d)
        look = _look(self._name.value, _font_size(page, at), along, upwards)
        return (complex(self._origin[0], self._origin[1]) / look[-1]).imag, *look


@functools.lru_cache(maxsize=1024)
def _look(
    name: bytes, size: float, along: complex, upwards: complex
) -> tuple[float, bool, bool, complex]:
    along = along / abs(along) if along else UP
    # A scan's text is a little askew.
    direction = next((one for one in ROTATIONS if abs(one - along) < 0.1), None)
    direction = direction or complex(round(along.real, 1), round(along.imag, 1))
    size, font = round(abs(size * (upwards / along).imag), 1) or 1.0, name.rpartition(b"+")[2]
    return size, bool(_MONOSPACED.search(font)), bool(_BOLD.search(font)), direction
