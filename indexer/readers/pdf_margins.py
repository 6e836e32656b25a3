"""What a PDF repeats around its text: running heads, page numbers and the table of contents."""

import itertools
import re
from collections import Counter
from collections.abc import Hashable, Iterator

from rerank.indexer.readers.numerals import numeral
from rerank.indexer.readers.pdf_glyphs import Span
from rerank.indexer.readers.pdf_text import Page

_MARGIN = 0.2  # of the page's height
_SET_OFF = 1.7  # ems from the text
_MOST_LINES = 3
_ROMAN = {numeral(number, "i"): number for number in range(1, 100)}
_NUMBER = re.compile(r"(\d{1,9}|\b[ivxlc]{1,8}\b)")
_LEADER = re.compile(r"(?:[.·…] ?){4,}+")
_PAGE_LIST = re.compile(r"… ?(?:(\d{1,5})|[ivxlc]+)(?:, \d+)*$")


def without_running_heads(pages: list[Page], heading_size: float) -> list[Page]:
    """A line in a margin goes if, on most pages, the line at that height says nothing new."""
    lines = [
        (line, set(_marks(line, heading_size))) for page in pages for line in _in_margins(page)
    ]
    repeats = Counter(mark for _, marks in lines for mark in marks)
    least = max(2, min(3, len(pages)))
    heights = Counter(round(line[0].baseline) for line, _ in lines)
    repeated = Counter(
        round(line[0].baseline) for line, marks in lines if any(repeats[m] >= least for m in marks)
    )
    dropped = {
        id(span)
        for line, marks in lines
        if 2 * repeated[height := round(line[0].baseline)] > heights[height]
        and (repeated[height] > len(pages) / 4 or len(line[0].text) < 5)
        and (line[0].size < heading_size or any(repeats[mark] >= least for mark in marks))
        for span in line
    }
    kept = [page._replace(spans=[s for s in page.spans if id(s) not in dropped]) for page in pages]
    return kept if any(page.spans for page in kept) else pages


def _in_margins(page: Page) -> Iterator[list[Span]]:
    lines: list[list[Span]] = []
    for span in sorted(page.spans, key=lambda span: span.baseline):
        if lines and span.baseline - lines[-1][0].baseline < span.size / 2:
            lines[-1].append(span)
        else:
            lines.append([span])
    for edge, inwards in ((page.bottom, lines), (page.top, lines[::-1])):
        count = 0
        for at, (line, following) in enumerate(itertools.pairwise(inwards[: _MOST_LINES + 1]), 1):
            if abs(line[0].baseline - edge) > _MARGIN * (page.top - page.bottom):
                break
            # A table's header is repeated on each page too, and its rows may be padded.
            is_row = len(line) == len(following) > 1 or min(len(line), len(following)) > 2
            least = 2 * _SET_OFF if is_row else _SET_OFF
            if abs(line[0].baseline - following[0].baseline) > least * line[0].size:
                count = at
        yield from (sorted(line, key=lambda span: span.left) for line in inwards[:count])


def _marks(line: list[Span], heading_size: float) -> Iterator[Hashable]:
    """Yield what would be the same on other pages. A number may only count the pages."""
    text = " ".join(span.text for span in line).lower()
    page, height = line[0].page, round(line[0].baseline)
    yield height, text
    parts = _NUMBER.split(text[:200])
    if line[0].size < heading_size or not any(parts[::2]):  # not "Lesson 3" on the third page
        for at in range(1, len(parts), 2):
            yield height, *parts[:at], _value(parts[at]) - page, *parts[at + 1 :]
    for span in (line[0], line[-1]):  # beside the name of the chapter or section
        if line[0].size < heading_size and _NUMBER.fullmatch(span.text.lower()):
            yield height, _value(span.text.lower()) - page


def _value(number: str) -> int:
    return int(number) if number.isdecimal() else _ROMAN.get(number, 0)


def without_contents(page: Page, count: int) -> list[Span]:
    """Dots also lead to prices, which are not the numbers of this file's pages in order."""
    listed: list[tuple[Span, int]] = []
    for span, following in itertools.zip_longest(page.spans, page.spans[1:]):
        span.text = _LEADER.sub("… ", span.text).strip()
        text = f"{span.text} {following.text}" if following and span.text[-1] == "…" else span.text
        if found := _PAGE_LIST.search(" ".join(text[-60:].split())):
            listed.append((span, int(found[1] or 0)))
    numbers = [number for _, number in listed if number]
    is_index = count >= 20 and listed and listed[0][0].page > 0.9 * count
    if len(numbers) < 2 or max(numbers) > count or not (is_index or numbers == sorted(numbers)):
        return page.spans
    heights = {round(span.baseline) + near for span, _ in listed for near in (-1, 0, 1)}
    return [span for span in page.spans if round(span.baseline) not in heights]
