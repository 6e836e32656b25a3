"""Word documents, read from their XML: mammoth is several times as slow, and drops numbering."""

import io
import itertools
import posixpath
import re
import zipfile
from collections.abc import Iterable, Iterator

from lxml import etree

from rerank.errors import InputError, RerankError
from rerank.indexer.readers.grids import Cell, table_blocks
from rerank.indexer.readers.inline import GAP, formula, lowered, raised, settled, struck, tidy
from rerank.indexer.readers.rows import OLD_OFFICE, ZIP_DAMAGE, InputFile
from rerank.indexer.readers.word_numbers import Element, Numbering, Styles, W, is_on, value
from rerank.text.blocks import Block

_MATH = "{http://schemas.openxmlformats.org/officeDocument/2006/math}"
_STRICT = re.compile(rb"http://purl\.oclc\.org/ooxml/(\w+)/")
_HEADING = re.compile(r"heading ([1-9])|title")
_CODE = re.compile(r"\bcode|preformatted|verbatim")
_TEXT, _RUN, _SYMBOL, _TEXT_BOX = f"{W}t", f"{W}r", f"{W}sym", f"{W}txbxContent"
_BOOKMARK = f"{W}bookmarkStart"
_SIGNS = {f"{W}tab": "\t", f"{W}br": "\n", f"{W}cr": "\n", f"{W}noBreakHyphen": "-"}
_FORMS = {"superscript": raised, "subscript": lowered, "struck": struck}
# What these fonts draw in place of Latin-1's characters.
_SYMBOLS = {
    "Symbol": str.maketrans("abgdelmpsDSW£³¹±´¸°®¥»", "αβγδελμπσΔΣΩ≤≥≠±×÷°→∞≈"),
    "Wingdings": str.maketrans("üûþý¨àè", "✓✗☑☒☐→→"),
}


def docx_blocks(content: bytes, file: InputFile) -> list[Block]:
    if content.startswith(OLD_OFFICE):
        raise InputError(
            f"{file.name} is an old or encrypted Word file. Save it as docx, without a password."
        )
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            main = _targets(archive, "")["officeDocument"]
            body, targets = _parsed(archive, main).find(f"{W}body"), _targets(archive, main)
            kinds = ("styles", "numbering", "footnotes", "endnotes")
            parts = {kind: _parsed(archive, targets.get(kind, "")) for kind in kinds}
        if body.find(f".//{W}altChunk") is not None:
            file.note("holds another file, which is not read; open it in Word and save it")
        return list(_with_code_joined(_Reader(parts).blocks(body)))
    except RerankError:
        raise
    except ZIP_DAMAGE as error:
        raise InputError(
            f"{file.name} is not a Word document, or is damaged ({error}). Save it again as docx."
        ) from error


def _targets(archive: zipfile.ZipFile, part: str) -> dict[str, str]:
    """Return the parts that one refers to, by kind."""
    folder, name = posixpath.split(part)
    return {
        posixpath.basename(link.get("Type", "")): posixpath.normpath(
            posixpath.join(folder, link.get("Target", ""))
        ).lstrip("/")
        for link in _parsed(archive, posixpath.join(folder, "_rels", f"{name}.rels"))
    }


def _parsed(archive: zipfile.ZipFile, part: str) -> Element:
    source = archive.read(part) if part in archive.namelist() else b"<absent/>"
    # Strict Open XML differs, for text, only in its namespaces.
    source = _STRICT.sub(rb"http://schemas.openxmlformats.org/\1/2006/", source)
    parser = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)
    root: Element = etree.fromstring(source, parser)
    for deleted in root.xpath("//w:tr[w:trPr/w:del] | //w:del", namespaces={"w": W[1:-1]}):
        deleted.clear()
    for choice in root.findall(".//{*}AlternateContent[{*}Fallback]/{*}Choice"):
        choice.clear()  # the other copy is read
    etree.strip_elements(root, f"{W}moveFrom", f"{W}rt")  # the last is a reading over Han
    return root


def _with_code_joined(blocks: Iterable[Block]) -> Iterator[Block]:
    """Each line of a listing is a paragraph."""
    for is_code, run in itertools.groupby(blocks, lambda block: block.kind == "code"):
        own = list(run)
        yield from [Block("code", "\n".join(line.text for line in own))] if is_code else own


def _inside(parent: Element, *names: str) -> Iterator[Element]:
    """Yield the outermost elements of these names, whatever else wraps them."""
    for child in parent:
        yield from [child] if child.tag in names else _inside(child, *names)


class _Reader:
    def __init__(self, parts: dict[str, Element]) -> None:
        self._styles = Styles(parts["styles"])
        self._numbering = Numbering(parts["numbering"], self._styles)
        self._notes = {
            f"{W}{kind}Reference": (
                map(form.format, itertools.count(1)),
                {note.get(f"{W}id"): note for note in parts[f"{kind}s"]},
            )
            for kind, form in (("footnote", "[{}]"), ("endnote", "[note {}]"))
        }
        self._pending: list[tuple[str, Element]] = []  # text boxes, and notes with their marks
        self._lead = ""  # what the next paragraph starts with

    def blocks(self, parent: Element, *, in_cell: bool = False) -> Iterator[Block]:
        """A note comes after the paragraph or table that refers to it, under the same heading."""
        for child in _inside(parent, f"{W}p", f"{W}tbl"):
            yield from self._paragraph(child) if child.tag == f"{W}p" else self._table(child)
            pending, self._pending = self._pending, []
            for mark, holder in pending:
                if in_cell and mark:
                    self._pending.append((mark, holder))
                else:
                    self._lead += mark
                    yield from self.blocks(holder)

    def _paragraph(self, paragraph: Element) -> Iterator[Block]:
        styles, style = self._styles, value(paragraph, "pPr/pStyle")
        # A company's own heading style is based on one of Word's.
        names = [name.lower() for name in styles.inherited(style, "name")] or [""]
        if names[0].startswith("toc ") or is_on(styles.setting(None, style, "rPr/vanish")):
            return
        runs = itertools.groupby(self._runs(paragraph), lambda run: run[0])
        for form, same in runs:
            self._lead += _FORMS.get(form, str)("".join(text for _, text in same))
        if value(paragraph, "pPr/rPr/del") is not None:  # it is part of the next
            return
        text, self._lead = self._lead, ""
        marker, depth = self._numbering.next(paragraph, style) or ("", 0)
        heading = next(filter(None, map(_HEADING.fullmatch, names)), None)
        level = int(styles.setting(paragraph, style, "pPr/outlineLvl") or 9) + 1
        level = int(heading[1] or 0) if heading and names[0] != "subtitle" else level
        # In a cell with nothing under it, a heading's style only makes the cell stand out.
        ends_a_cell = paragraph.getnext() is None and paragraph.getparent().tag == f"{W}tc"
        if level < 10 and not ends_a_cell:
            marks = (*paragraph.iter(_BOOKMARK), paragraph.getprevious())
            own = (one.get(f"{W}name") for one in marks if one is not None and one.tag == _BOOKMARK)
            anchor = next((name for name in own if name != "_GoBack"), "")
            yield Block("heading", tidy(f"{marker} {text}"), level=level, anchor=anchor)
        elif marker:
            yield Block("item", tidy(f"{marker} {text}"), level=depth)
        elif _CODE.search(names[0]):
            yield Block("code", settled(text).replace("\xa0", " "))
        elif text := "\n".join(map(tidy, text.split("\n"))).strip():
            yield Block("text", re.sub("\n{3,}", "\n\n", text))

    def _runs(self, parent: Element, form: str = "") -> Iterator[tuple[str, str]]:
        """Yield each piece of text that is shown, after its key in `_FORMS`."""
        for child in parent:
            if (tag := child.tag) == _TEXT:
                yield form, (child.text or "").replace("\n", " ")
            elif tag == _RUN:
                if (own := self._styles.form_of_run(child)) != "hidden":
                    yield from self._runs(child, own)
            elif tag in _SIGNS:
                yield form, _SIGNS[tag]
            elif tag == _SYMBOL:
                code, table = int(child.get(f"{W}char", "20"), 16), child.get(f"{W}font")
                known = _SYMBOLS.get(table, {}).get(code & 0xFF, ord(" "))
                yield form, chr(code if 0xFF < code < 0xD800 else known)
            elif tag == f"{_MATH}oMath":
                yield "", f"{GAP}{_equation(child)}{GAP}"
            elif tag in self._notes:
                marks, notes = self._notes[tag]
                yield "", (mark := next(marks))
                self._pending.append((f"{mark} ", notes.pop(child.get(f"{W}id"), ())))
            elif tag == _TEXT_BOX:
                self._pending.append(("", child))
            elif not tag.endswith("Pr"):
                yield from self._runs(child, form)

    def _table(self, table: Element) -> Iterator[Block]:
        rows: list[list[Cell]] = []
        blocks: list[Block] = []
        above: dict[int, tuple[list[Cell], int]] = {}  # by column, where its last cell is kept
        for row in _inside(table, f"{W}tr"):
            is_header = is_on(value(row, "trPr/tblHeader"))
            cells = [Cell("")] * (column := min(64, int(value(row, "trPr/gridBefore") or 0)))
            for cell in _inside(row, f"{W}tc"):
                blocks += (own := list(self.blocks(cell, in_cell=True)))
                width = max(1, int(value(cell, "tcPr/gridSpan") or 1))
                if value(cell, "tcPr/vMerge") in ("1", "continue") and column in above:
                    line, at = above[column]
                    line[at] = line[at]._replace(rows=line[at].rows + 1)
                else:
                    above[column] = cells, len(cells)
                    cells.append(Cell(tidy(" ".join(one.text for one in own)), width, 1, is_header))
                column += width
            rows.append(cells)
        # A table that only arranges the page has whole sections or tables in its cells.
        is_layout = any(block.kind in ("heading", "row") for block in blocks)
        is_layout &= not any(cell.is_header for cells in rows for cell in cells)
        yield from blocks if is_layout or all(len(row) < 2 for row in rows) else table_blocks(rows)


def _equation(element: Element) -> str:
    name = etree.QName(element).localname

    def sign(setting: str, default: str) -> str:
        found = element.find(f"{_MATH}{name}Pr/{_MATH}{setting}")
        return default if found is None else found.get(f"{_MATH}val", "")

    parts = [_equation(child) for child in element if not child.tag.endswith("Pr")]
    if name == "t":
        return element.text or ""
    if name == "d":
        return sign("begChr", "(") + sign("sepChr", "|").join(parts) + sign("endChr", ")")
    if name == "nary" and len(parts) == 3:
        operator = sign("chr", "∫")
        return f"{formula('sSubSup', [operator, *parts[:2]]) if parts[0] else operator} {parts[2]}"
    # Word cuts a number into runs wherever it was edited.
    is_row = any(child.tag == f"{_MATH}r" for child in element)
    return "".join(parts) if is_row else formula(name, parts)
