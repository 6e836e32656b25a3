"""A PDF page as spans: words that follow each other closely on one line."""

import bisect
import itertools
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from rerank.indexer.readers.inline import GAP, lowered, raised, tidy
from rerank.indexer.readers.pdf_glyphs import CELL_GAP, ROTATIONS, UP, Span, Word, read_words
from rerank.text.chinese import HAN

# Distances are in ems.
_SPACE, _WIDE_SPACE, _MARKER_GAP = 0.2, 0.45, 4.0
_SHIFT, _SAME_LINE = 0.12, 0.6
BULLETS = "•◦▪▫■□●○◆◇►▶▸‣⁃∙·✓✔➢➤\uf0b7\uf0a7\uf0d8\uf0fc\uf076"
MARKER = re.compile(rf"[{BULLETS}]|[-–*∗]|\(?(?:\d{{1,3}}|[a-z]|[ivx]+)[.)]|\[\d{{1,3}}\]")
_WIDE = re.compile(f"[{HAN}\u3001-\u30ff\uff01-\uff5e]{{2}}")
_ACCENTED = re.compile("([¨´ˆ˜¸ˇ])([AEIOUCNZaeiouıcnz])")  # as old TeX fonts draw é
_Pieces = dict[int, list[list[float]]]  # by baseline, the edges of what was drawn at once


class Page(NamedTuple):
    spans: list[Span]  # in the file's order
    bottom: float
    top: float


def read_page(page: Any, number: int) -> Page:
    # PDFium orders text as the page is shown, so it must be shown with its text upright.
    page.set_rotation(0)
    words = read_words(page)
    directions = Counter(word.span.direction for word in words)
    direction = max(directions, key=directions.__getitem__, default=UP)
    if rotation := ROTATIONS.get(direction):
        page.set_rotation(rotation)
        words = read_words(page)
    # What slants across the rest is a watermark, and what was cropped off is not shown.
    box, shown = page.get_bbox(), (direction, *ROTATIONS)
    spans = _spans(
        [one for one in words if one.span.direction in shown and _is_inside(one.span, box)]
    )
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


def _tight_cells(words: list[Word]) -> set[int]:
    """Return the words that start a cell with little padding: a gap runs down past three lines."""
    pieces: _Pieces = defaultdict(list)
    gaps = []
    for at, (span, _, is_apart) in enumerate(words):
        line = pieces[round(span.baseline)]
        if line and not is_apart:
            line[-1][1] = max(line[-1][1], span.right)
            continue
        if line and not span.is_code and _SPACE < (span.left - line[-1][1]) / span.size < CELL_GAP:
            gaps.append((at, (span.left + line[-1][1]) / 2))
        line.append([span.left, span.right])
    if len(gaps) > max(100, len(words) / 2):  # every word is drawn on its own, as after OCR
        return set()

    found, sure, heights = {}, [], sorted(pieces)
    for at, x in gaps:
        if len(widths := list(_widths_around(x, words[at].span, pieces, heights))) >= 2:
            found[at] = x
            if _is_sure(words[at - 1].span, words[at].span, max(widths)):
                sure.append(x)
    return {at for at, x in found.items() if any(abs(x - other) < 2 for other in sure)}


def _is_sure(one: Span, two: Span, widest: float) -> bool:
    """Lines that start alike have such gaps too, but all narrow. So has Chinese beside Latin."""
    before, after = one.text[-1], two.text[0]
    if _WIDE.match(before + after):
        return True
    is_mixed = before.isascii() != after.isascii() and two.left - one.right < _WIDE_SPACE * two.size
    return widest > CELL_GAP and not is_mixed and before not in ",."


def _widths_around(x: float, span: Span, pieces: _Pieces, heights: list[int]) -> Iterator[float]:
    """Of the gap, in ems, on the lines above and below that it parts."""
    own = bisect.bisect_left(heights, round(span.baseline))
    for onwards in (heights[own : own + 8], heights[max(0, own - 7) : own + 1][::-1]):
        for last, height in itertools.pairwise(onwards):
            line = pieces[height]
            if abs(height - last) > 3 * span.size or any(a < x < b for a, b in line):
                break
            for (_, left), (right, _) in itertools.pairwise(line):
                if left <= x <= right:
                    yield (right - left) / span.size


def _spans(words: list[Word]) -> list[Span]:
    spans: list[Span] = []
    shifted, shift = "", 0.0  # a superscript or a subscript, which may be of several parts
    cells = _tight_cells(words)
    for at, (word, after_space, _) in enumerate(words):
        # Further along a line, a dash or "1." is a cell of a table.
        is_marker = bool(spans and MARKER.fullmatch(spans[-1].text)) and (
            len(spans) < 2 or abs(spans[-2].baseline - word.baseline) > word.size / 2
        )
        gap = _gap(spans[-1], word, is_marker) if spans and (is_marker or at not in cells) else None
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


def _gap(span: Span, word: Span, after_marker: bool) -> float | None:
    """Return None if the word does not go on with the span."""
    size = max(span.size, word.size)
    if word.direction != span.direction or abs(word.baseline - span.baseline) > _SAME_LINE * size:
        return None
    gap = max(word.left - span.right, span.left - word.right) / size
    # The next cell of a row may be centred, or be overprinted by this one.
    is_off_line = word.size == span.size and abs(word.baseline - span.baseline) > 0.25 * size
    if (is_off_line and (gap > _SPACE or not span.text[-1].isdigit())) or (
        gap < -CELL_GAP and word.right > span.right
    ):
        return None
    return gap if gap < (_MARKER_GAP if after_marker else CELL_GAP) else None


def _is_spaced(before: str, after: str, gap: float, after_space: bool) -> bool:
    if _WIDE.match(before[-1] + after[0]):
        return gap > _WIDE_SPACE
    return after_space or gap > _SPACE or (gap < -_SPACE and (before[-1] + after[0]).isdigit())


def _mark_notes(spans: list[Span]) -> None:
    """A raised number is no power if a footnote starts with it, and nothing else refers to that."""
    for number in {found[1] for span in spans if (found := re.match(r"\[(\d+)\] ", span.text))}:
        mark = re.compile(rf"\^{number}(?!\d)")
        if len(marked := [span for span in spans for _ in mark.finditer(span.text)]) == 1:
            marked[0].text = mark.sub(f"[{number}]", marked[0].text)
