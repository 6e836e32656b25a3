"""PDF. It has no headings or paragraphs of its own, so they are told from sizes and gaps."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import NamedTuple

import pypdfium2 as pdfium
from pypdfium2 import raw

from rerank.errors import InputError
from rerank.forking import Lock
from rerank.indexer.limits import MAX_RECORD_CHARACTERS, TOO_LONG
from rerank.indexer.readers.grids import Cell, table_blocks
from rerank.indexer.readers.inline import tidy
from rerank.indexer.readers.pdf_glyphs import Span
from rerank.indexer.readers.pdf_margins import without_contents, without_running_heads
from rerank.indexer.readers.pdf_tables import Extent, Table, extent_of, lines_and_tables, overlap
from rerank.indexer.readers.pdf_text import BULLETS, MARKER, Page, read_page
from rerank.indexer.readers.rows import InputFile
from rerank.text.blocks import Block
from rerank.text.chinese import BREAK_IN_CHINESE

_PDFIUM = Lock()  # the library is not safe for threads
_HEADING_SIZE = 1.12  # times the size of most text
_PARAGRAPH_GAP = 1.25  # times the usual step from line to line
# For a column: a sentence, or an amount that is not a year.
_NO_NAME = re.compile(r".{51,}|.{20,}[.。]|(?!(?:19|20)\d\d$)\W?\d[\d.,]*%?")
_HYPHEN_AT_A_BREAK = re.compile(r"\b(\w*)-\n(\w*)")
_BULLET = re.compile(rf"[{BULLETS}]\s*|[-–*∗] ")
_NUMBERED = re.compile(r"\d+(?:\.\d+)+\.? \S.{0,80}[^.:,]")
_NO_TITLE = re.compile(r"untitled.*|\(?anonymous\)?|.*\.\w{3,4}|microsoft word.*", re.IGNORECASE)
_STOPS = tuple(".!?:。！？：")


def pdf_blocks(content: bytes, file: InputFile) -> Iterator[Block]:
    title, pages = _read(content, file)
    if not any(page.spans for page in pages):
        raise InputError(
            f"{file.name} has no text layer, so it is probably scanned. Run OCR on it first, "
            "for example with OCRmyPDF."
        )
    if blank := [str(number) for number, page in enumerate(pages, 1) if not page.spans]:
        listed = ", ".join(blank[:20]) + ", …" * (len(blank) > 20)
        file.note(f"{len(blank)} page(s) have no text layer and may be scanned: {listed}")
    blocks = list(_Layout(pages).blocks())
    if not (blocks and blocks[0].kind == "heading") and not _NO_TITLE.fullmatch(title):
        yield Block("heading", title)
    for block, following in itertools.zip_longest(blocks, blocks[1:]):
        # Large type with nothing under it is only text, and would be lost as a heading.
        is_alone = not following or (following.kind == "heading" and following.level <= block.level)
        yield block._replace(kind="text") if block.kind == "heading" and is_alone else block


def _read(content: bytes, file: InputFile) -> tuple[str, list[Page]]:
    pages, size = list[Page](), 0
    try:
        with _PDFIUM, closing(pdfium.PdfDocument(content)) as document:
            for number in range(len(document)):
                with closing(document[number]) as page:
                    pages.append(read_page(page, number + 1))
                size += sum(len(span.text) for span in pages[-1].spans)
                if size > MAX_RECORD_CHARACTERS:
                    raise InputError(f"{file.name}: {TOO_LONG}.")
            return tidy(document.get_metadata_value("Title")), pages
    except pdfium.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            fault = "is an encrypted PDF. Save a copy without the password"
        else:
            fault = "is not a PDF, or is damaged. Fetch or export it again"
        raise InputError(f"{file.name} {fault}.") from error


class _Group(NamedTuple):
    """A paragraph or a table. The other is empty."""

    lines: list[Span]
    table: Table


class _Layout:
    def __init__(self, pages: list[Page]) -> None:
        spans = [span for page in pages for span in page.spans]
        if sum(len(s.text) for s in spans if s.is_code) > 0.9 * sum(len(s.text) for s in spans):
            for span in spans:  # it was typed, as contracts and scripts are
                span.is_code = False
        characters: Counter[float] = Counter()
        for span in spans:
            characters[span.size] += len(span.text) * (not span.is_code)
        self._size = max(characters, key=characters.__getitem__)
        self._large = _HEADING_SIZE * self._size
        self._larger = sorted((size for size in characters if size >= self._large), reverse=True)
        self._pages = without_running_heads(pages, self._large)
        # In lines of the text's own size. Single spacing is 1.2, and a page may hold only items.
        steps = ((one.baseline - two.baseline) / one.size for one, two in itertools.pairwise(spans))
        usual = sorted(step for step in steps if 1 <= step < 2.5)
        self._step = usual[len(usual) // 4] if usual else 1.2
        self._words: set[str] = set()
        for one, two in itertools.pairwise([None, *spans]):
            words = re.findall(r"\w+(?:-\w+)?", two.text.lower()) if two else []
            is_cut = bool(two and two.text.endswith("-"))
            self._words.update(words[bool(one and one.text.endswith("-")) : len(words) - is_cut])

    def blocks(self) -> Iterator[Block]:
        groups: list[_Group] = []
        for page in self._pages:
            spans = without_contents(page, len(self._pages))
            for at, part in enumerate(lines_and_tables(spans, self._large)):
                # At the top of a page, a paragraph or a table may go on from above the footnotes.
                body = (one for one in groups[:-12:-1] if at or not self._is_small(one))
                last = next(body, groups[-1] if groups else _Group([], []))
                if isinstance(part, Span):
                    if last.lines and self._goes_on(last.lines, part):
                        last.lines.append(part)
                    else:
                        groups.append(_Group([part], []))
                elif last.table and not at and _same_columns(last.table, part):
                    last.table.extend(part[_texts(part[0]) == _texts(last.table[0]) :])
                else:
                    groups.append(_Group([], part))
        for lines, table in groups:
            yield from self._table(table) if table else [self._paragraph(lines)]

    def _is_small(self, group: _Group) -> bool:
        return bool(group.lines) and group.lines[0].size < 0.95 * self._size

    def _goes_on(self, lines: list[Span], two: Span) -> bool:
        one = lines[-1]
        step = (one.baseline - two.baseline) / one.size
        has_turned = one.page != two.page or step < -1  # to the next page or column
        if lines[0].is_code:
            return two.is_code and (has_turned or step < 2.2 * self._step)
        if abs(one.size - two.size) > 0.11 * one.size or one.direction != two.direction:
            return False
        runs_on = not one.text.rstrip('”’")').endswith(_STOPS)
        is_cut = one.text.endswith("-")
        marker = MARKER.fullmatch(two.text.partition(" ")[0])
        if "… " in one.text[-12:]:  # dots lead to its value
            return False
        if two.text[0] in BULLETS or (marker and (not runs_on or _is_item(lines[0].text))):
            return False
        if has_turned:
            return two.page - one.page < 2 and (
                is_cut or (runs_on and not two.text[0].isupper() and not two.is_code)
            )
        if step > (2 if runs_on and two.text[0].islower() else _PARAGRAPH_GAP * self._step):
            return False
        if one.size >= self._large or is_cut:
            return True
        # A line that had room for the next word ended its paragraph, as did one before an indent.
        word = len(re.split(r"[^!-~]", two.text, maxsplit=1)[0]) + 4
        room = max(line.right for line in (*lines[-3:], two)) - one.right
        is_short = room > word * 0.6 * one.size and not (runs_on and two.text[0].islower())
        is_indented = two.left - one.left > (3 if _is_item(one.text) else 0.8) * one.size
        return not (
            is_short
            or (is_indented and (two.is_code or not runs_on))
            or (one.is_bold and not two.is_bold and len(lines) == 1)
        )

    def _paragraph(self, lines: list[Span]) -> Block:
        first = lines[0]
        if first.is_code and first.size < self._large:
            left = min(line.left for line in lines)
            indents = (" " * min(40, round((one.left - left) / (0.6 * one.size))) for one in lines)
            text = "\n".join(
                indent + line.text for indent, line in zip(indents, lines, strict=True)
            )
            return Block("code", text, first.page)
        text = self._joined(lines)
        is_numbered = _NUMBERED.fullmatch(text)
        if (first.size >= self._large and _has_words(text)) or (
            is_numbered and all(line.is_bold for line in lines)
        ):
            # By size, and among those of one size, 2.1 is under 2.
            rank = sum(size > first.size for size in self._larger)
            dots = text.partition(" ")[0].rstrip(".").count(".") if is_numbered else 0
            return Block("heading", text, first.page, 10 * rank + 1 + dots)
        if bullet := _BULLET.match(text):
            return Block("item", f"- {text[bullet.end() :]}", first.page)
        return Block("item" if _is_item(text) else "text", text, first.page)

    def _table(self, table: Table) -> Iterator[Block]:
        rows = [
            [Cell(self._joined(own), number=own[0].page if own else 0) for own in row]
            for row in table
        ]
        is_bold = all(line.is_bold for lines in table[0] for line in lines)
        has_header = is_bold or not any(_NO_NAME.fullmatch(cell.text) for cell in rows[0])
        return table_blocks(rows, may_have_header=has_header)

    def _joined(self, lines: Iterable[Span]) -> str:
        text = _HYPHEN_AT_A_BREAK.sub(self._mended, "\n".join(line.text for line in lines))
        return tidy(BREAK_IN_CHINESE.sub("", text))

    def _mended(self, found: re.Match[str]) -> str:
        """Keep the hyphen of a range, a code, a name, or a compound whose whole is not a word."""
        one, two = found.groups()
        whole, compound, words = one + two, f"{one}-{two}", self._words
        if not (one.isalpha() and two[:1].isalpha()):
            return compound
        is_compound = compound.lower() in words or {one.lower(), two.lower()} <= words
        keeps_hyphen = (two[0].isupper() or is_compound) and whole.lower() not in words
        return compound if keeps_hyphen else whole


def _is_item(text: str) -> bool:
    return text[0] in BULLETS or MARKER.fullmatch(text.partition(" ")[0]) is not None


def _has_words(text: str) -> bool:
    return re.search(r"[^\W\d]{2}", text) is not None


def _texts(row: list[list[Span]]) -> list[str]:
    return [line.text for lines in row for line in lines]


def _same_columns(one: Table, two: Table) -> bool:
    def extents(table: Table) -> list[Extent]:
        columns = (list(itertools.chain(*column)) for column in zip(*table, strict=True))
        return [extent_of(lines) for lines in columns if lines]

    is_aligned = all(map(overlap, extents(one[:1] + one[-20:]), extents(two)))
    has_own_header = all(line.is_bold for lines in two[0] for line in lines)
    return (
        len(one[0]) == len(two[0])
        and is_aligned
        and (not has_own_header or _texts(one[0]) == _texts(two[0]))
    )
