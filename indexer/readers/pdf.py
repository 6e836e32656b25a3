"""PDF. It has no headings or paragraphs of its own, so they are told from sizes and gaps."""

import ctypes
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from statistics import median_low
from typing import Any, NamedTuple

import pypdfium2 as pdfium
from pypdfium2 import raw

from rerank.errors import InputError
from rerank.forking import Lock
from rerank.indexer.limits import MAX_RECORD_CHARACTERS, TOO_LONG
from rerank.indexer.readers.blocks import Block
from rerank.indexer.readers.rows import InputFile
from rerank.text.chinese import HAN

_PDFIUM = Lock()  # the library is not safe for threads
_LINE = re.compile(r"[^\r\n]*\S")
_HYPHEN_AT_A_BREAK = re.compile(r"\b(\w*)[\x02\ufffe](\w*)")  # PDFium's marks for one
_BREAK_IN_CHINESE = re.compile(f"(?<=[{HAN}，、])\n(?=[{HAN}])")
_CONTENTS_LINE = re.compile(r"(?:\. ?){5}\s*\d+$")
_HEADING_SIZE = 1.12  # times the size of most text
_PARAGRAPH_GAP = 1.25  # times the usual step from line to line
_FEWEST_REPEATS = 3
_SAMPLES = 7


class _Line(NamedTuple):
    text: str
    page: int
    size: float
    baseline: float
    is_code: bool


def pdf_blocks(content: bytes, file: InputFile) -> Iterator[Block]:
    try:
        with _PDFIUM, closing(pdfium.PdfDocument(content)) as document:
            title = document.get_metadata_value("Title").strip()
            pages = list(_pages(document, file))
    except pdfium.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            fault = "is an encrypted PDF. Save a copy without the password"
        else:
            fault = "is not a PDF, or is damaged. Fetch or export it again"
        raise InputError(f"{file.name} {fault}.") from error
    if not any(pages):
        raise InputError(
            f"{file.name} has no text layer, so it is probably scanned. Run OCR on it first, "
            "for example with OCRmyPDF."
        )
    if blank := [number for number, lines in enumerate(pages, 1) if not lines]:
        file.note(f"{len(blank)} page(s) have no text layer and may be scanned, such as {blank[0]}")
    blocks = list(_blocks(_without_margins(pages)))
    if not (blocks and blocks[0].kind == "heading"):
        yield Block("heading", title)
    yield from blocks


def _pages(document: Any, file: InputFile) -> Iterator[list[_Line]]:
    size = 0
    for number in range(len(document)):
        with closing(document[number]) as page, closing(page.get_textpage()) as text:
            if (size := size + text.count_chars()) > MAX_RECORD_CHARACTERS:
                raise InputError(f"{file.name}: {TOO_LONG}.")
            yield [
                _line(text, found, number + 1) for found in _LINE.finditer(text.get_text_range())
            ]


def _line(text: Any, found: re.Match[str], page: int) -> _Line:
    """Measure a few of its characters, so that a large initial or a word of code is outvoted."""
    start = found.end() - len(found[0].lstrip())
    letters = [at for at in range(start, found.end()) if not found.string[at].isspace()]
    sizes, baselines, fonts, matrix = [], [], [], raw.FS_MATRIX()
    for letter in letters[:: 1 + len(letters) // _SAMPLES]:
        at = raw.FPDFText_GetCharIndexFromTextIndex(text, letter)
        raw.FPDFText_GetMatrix(text, at, matrix)
        sizes.append(raw.FPDFText_GetFontSize(text, at) * abs(complex(matrix.c, matrix.d)))
        baselines.append(matrix.f)
        name = ctypes.create_string_buffer(128)
        raw.FPDFText_GetFontInfo(text, at, name, len(name), None)
        fonts.append(re.search(rb"Mono|Courier|Consol", name.value))
    return _Line(found[0], page, round(median_low(sizes), 1), median_low(baselines), all(fonts))


def _without_margins(pages: list[list[_Line]]) -> list[_Line]:
    """Drop running heads, page numbers and the table of contents."""

    def mark(line: _Line) -> tuple[str, int]:
        return re.sub(r"\d+", "", line.text), round(line.baseline)

    by_height = [sorted(lines, key=lambda line: line.baseline) for lines in pages]
    # A page with one or two lines has nothing else to say.
    edges = {line for lines in by_height if len(lines) > 2 for line in (lines[0], lines[-1])}
    repeats = Counter(map(mark, edges))
    least = max(_FEWEST_REPEATS, len(pages) / 3)
    return [
        line
        for line in itertools.chain(*pages)
        if not (line in edges and repeats[mark(line)] >= least)
        and not _CONTENTS_LINE.search(line.text[-40:])
    ]


def _blocks(lines: list[_Line]) -> Iterator[Block]:
    characters: Counter[float] = Counter()
    for line in lines:
        characters[line.size] += len(line.text)
    usual = max(characters, key=characters.__getitem__, default=0)
    larger = sorted((size for size in characters if size > _HEADING_SIZE * usual), reverse=True)
    unbroken = _HYPHEN_AT_A_BREAK.sub(" ", " ".join(line.text for line in lines))
    words = set(re.findall(r"\w+", unbroken))

    def mended(found: re.Match[str]) -> str:
        """Keep the hyphen of a compound, whose parts are words and whose whole is not."""
        whole = found[1] + found[2]
        is_compound = words.issuperset(found.groups()) and whole not in words
        return "-".join(found.groups()) if is_compound else whole

    for first, *rest in _paragraphs(lines):
        text = _BREAK_IN_CHINESE.sub("", "\n".join(line.text for line in (first, *rest)))
        text = _HYPHEN_AT_A_BREAK.sub(mended, text)
        if first.size in larger:
            yield Block("heading", " ".join(text.split()), first.page, larger.index(first.size) + 1)
        else:
            yield Block("code" if first.is_code else "text", text, first.page)


def _paragraphs(lines: list[_Line]) -> Iterator[list[_Line]]:
    pairs = list(itertools.pairwise(lines))
    # In lines of the text's own size. Single spacing is 1.2, and a page may hold only short items.
    steps = sorted((one.baseline - two.baseline) / (one.size or 1) for one, two in pairs)
    steps = [step for step in steps if 1 <= step < 2.5]
    usual = steps[len(steps) // 4] if steps else 1.2
    paragraph = lines[:1]
    for one, two in pairs:
        step = abs(one.baseline - two.baseline) / (one.size or 1)
        runs_on = one.text[-1:] not in ".!?:。！？" and not two.text.lstrip()[:1].isupper()
        if one.page == two.page:
            goes_on = step <= _PARAGRAPH_GAP * usual or (runs_on and step < 2)
        else:
            goes_on = runs_on
        if not (goes_on and one.size == two.size):
            yield paragraph
            paragraph = []
        paragraph.append(two)
    if paragraph:
        yield paragraph
