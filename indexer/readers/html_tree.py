"""An HTML5 tree as blocks. Markdown comes this way too."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from selectolax.lexbor import LexborHTMLParser, LexborNode

from rerank.indexer.readers.grids import Cell, table_blocks
from rerank.indexer.readers.inline import GAP, formula, lowered, raised, settled, struck, tidy
from rerank.indexer.readers.numerals import numeral
from rerank.indexer.readers.passages import term_heading
from rerank.text.blocks import Block

# It runs up to its `yield` before the element's children are read, and on from there after them.
Visit = Iterator[None]

_UNSEEN = {
    "script", "style", "template", "noscript", "svg", "iframe", "object", "select", "textarea",
    "title", "rt", "rp", "annotation", "annotation-xml", "noembed", "noframes", "datalist",
}  # fmt: skip
_HEADINGS = {f"h{level}": level for level in range(1, 7)}
_BLOCKS = {
    *_HEADINGS, "p", "div", "li", "dt", "dd", "tr", "td", "th", "ul", "ol", "dl", "table", "pre",
    "section", "article", "main", "aside", "header", "footer", "blockquote", "details", "summary",
    "figure", "figcaption", "caption", "address", "hr", "form", "body", "center", "fieldset",
    "legend", "nav", "hgroup", "menu", "dialog",
}  # fmt: skip
_NOT_SHOWN = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.IGNORECASE)
_SHIFTED = re.compile(r"vertical-align\s*:\s*(su[pb])", re.IGNORECASE)
_LINE_BREAK = "\0"  # no text of a parsed page holds one
_LAST_ROW = 65_534


def fragment_blocks(html: str) -> list[Block]:
    """Read rendered Markdown, whose `data-` attributes give lines, notes' marks and anchors."""
    body = LexborHTMLParser(f"<!doctype html><body>{html}").body
    return tree_blocks(body, lambda _: False) if body else []


def tree_blocks(root: LexborNode, is_left_out: Callable[[LexborNode], bool]) -> list[Block]:
    """Not recursive, since pages nest deeper than Python's stack."""
    reader = _Reader()
    stack: list[LexborNode | Visit] = [root]
    while stack:
        if not isinstance(node := stack.pop(), LexborNode):
            next(node, None)
        elif node.is_text_node:
            reader.add(node.text_content or "")
        elif node.is_element_node:
            attributes = {name: value or "" for name, value in node.attributes.items()}
            if node is not root and (_is_unseen(node.tag, attributes) or is_left_out(node)):
                reader.add(" " if node.tag in _BLOCKS else GAP)
                continue
            next(visit := reader.visit(node, attributes))
            stack += [visit, *reversed(list(node.iter(include_text=True)))]
    reader.end_paragraph()
    return reader.blocks


def _is_unseen(tag: str | None, attributes: dict[str, str]) -> bool:
    if tag in _UNSEEN or "katex-html" in attributes.get("class", ""):  # a copy of its MathML
        return True
    is_hidden = attributes.get("hidden", "until-found").lower() != "until-found"
    # A folded answer or a tab is content, and has an id for the control that shows it.
    return bool(is_hidden or _NOT_SHOWN.search(attributes.get("style", ""))) and not (
        "id" in attributes or attributes.get("role") in ("tabpanel", "region")
    )


def _whole(attributes: dict[str, str], name: str, default: int) -> int:
    found = re.match(r"\s*(-?[0-9]{1,9})", attributes.get(name, ""))
    return int(found[1]) if found else default


@dataclass
class _List:
    style: str  # as `numeral` takes it, or "" for bullets
    next: int
    step: int


class _Reader:
    def __init__(self) -> None:
        self.blocks: list[Block] = []
        self._pieces: list[str] = []
        self._held = 0  # open elements that take all their text as one piece
        self._in_math = False
        self._line = 0
        self._anchor = ""  # the last id since any text, which a link to a heading can use
        self._item: tuple[str, int] | None = None  # the marker and depth of the next paragraph
        self._lists: list[_List] = []
        self._terms: list[bool] = []  # whether each open `dl` has a term as a heading
        self._rows: list[list[Cell]] | None = None

    def add(self, text: str) -> None:
        self._pieces.append(text)
        if self._anchor and text.strip():
            self._anchor = ""

    def end_paragraph(self) -> None:
        if self._held:
            self._pieces.append(_LINE_BREAK)
            return
        lines, self._pieces = "".join(self._pieces).split(_LINE_BREAK), []
        if text := re.sub("\n{3,}", "\n\n", "\n".join(map(tidy, lines)).strip()):
            if self._item:
                marker, depth = self._item
                self.blocks.append(Block("item", tidy(f"{marker} {text}"), self._line, depth))
            else:
                self.blocks.append(Block("text", text, self._line))
            self._item = None

    def visit(self, node: LexborNode, attributes: dict[str, str]) -> Visit:
        tag = node.tag or ""
        self._anchor = _id_of(node) or self._anchor
        if tag not in _BLOCKS:
            yield from self._inline(node, tag, attributes)
            return
        self.end_paragraph()
        self._line = _whole(attributes, "data-line", self._line)
        if tag in ("ul", "ol", "li"):
            yield from self._list_part(node, tag, attributes)
        elif self._held:
            yield
        elif tag in ("table", "tr", "td", "th"):
            yield from self._table_part(node, tag, attributes)
        else:
            yield from self._section_part(node, tag, attributes)
        self.end_paragraph()

    def _text(self, use: Callable[[str], object], line_break: str = " ") -> Visit:
        """Give `use` all the text of the element that is being visited."""
        start = len(self._pieces)
        self._held += 1
        yield
        self._held -= 1
        text = "".join(self._pieces[start:]).replace(_LINE_BREAK, line_break)
        del self._pieces[start:]
        use(text)

    def _inline(self, node: LexborNode, tag: str, attributes: dict[str, str]) -> Visit:
        if shifted := _SHIFTED.search(attributes.get("style", "")):
            tag = shifted[1].lower()
        if tag == "math" or self._in_math:
            yield from self._math(tag)
        elif tag == "sup" or attributes.get("role") == "doc-noteref":
            is_link = tag == "a" or (node.parent and node.parent.tag == "a" and not node.prev)
            is_note = bool(is_link or node.css_first("a"))
            yield from self._text(lambda text: self.add(raised(text, is_note=is_note)))
        elif tag == "sub":
            yield from self._text(lambda text: self.add(lowered(text)))
        elif tag in ("del", "s", "strike") and not node.css_first("p, div, table, li"):
            yield from self._text(lambda text: self.add(struck(text)))
        else:
            is_apart = tag == "img" or "href" in attributes
            self._pieces.append(_LINE_BREAK if tag == "br" else GAP * is_apart)
            yield

    def _math(self, tag: str) -> Visit:
        start, outer, self._in_math = len(self._pieces), self._in_math, True
        self._held += 1
        yield
        self._held -= 1
        parts = [piece for piece in self._pieces[start:] if piece.strip() or not piece]
        self._pieces[start:], self._in_math = [formula(tag, parts)], outer

    def _section_part(self, node: LexborNode, tag: str, attributes: dict[str, str]) -> Visit:
        texts: list[str] = []
        if tag in _HEADINGS:
            anchor = next(filter(None, map(_id_of, node.traverse())), self._anchor)
            yield from self._text(texts.append)
            anchor, self._anchor = anchor or attributes.get("data-slug", ""), ""
            self.blocks.append(Block("heading", tidy(texts[0]), self._line, _HEADINGS[tag], anchor))
        elif tag == "pre":
            yield from self._text(texts.append, "\n")
            if self._item and self._item[0] != "-":  # the step's number must not be lost
                self.blocks.append(Block("item", self._item[0], self._line, self._item[1]))
            code, self._item = settled(texts[0]).replace("\xa0", " "), None
            self.blocks.append(Block("code", code, self._line))
        elif tag == "dl":
            self._terms.append(False)
            yield
            self.end_paragraph()
            if self._terms.pop():
                self.blocks.append(term_heading("", len(self._terms) + 1))
        elif tag == "dt" and self._terms and (anchor := attributes.get("id", "")):
            yield from self._text(texts.append)
            before = node.prev.prev if node.prev and node.prev.is_text_node else node.prev
            if not (self._terms[-1] and before and before.tag == "dt"):  # or it is a synonym
                self.blocks.append(term_heading(tidy(texts[0]), len(self._terms), 0, anchor))
            self._terms[-1] = True
            self._pieces += texts
        else:
            yield

    def _list_part(self, node: LexborNode, tag: str, attributes: dict[str, str]) -> Visit:
        if tag in ("ul", "ol"):
            step = -1 if "reversed" in attributes else 1
            first = 1 if step > 0 else sum(child.tag == "li" for child in node.iter())
            style = attributes.get("type", "1") if tag == "ol" else ""
            self._lists.append(_List(style, _whole(attributes, "start", first), step))
            yield
            self._lists.pop()
            return
        marker = attributes.get("data-mark", "-")
        if self._lists and (own := self._lists[-1]).style:
            number = _whole(attributes, "value", own.next)
            marker, own.next = f"{numeral(number, own.style)}.", number + own.step
        if self._held:
            self._pieces.append(f"{marker} ")
            yield
            return
        self._item = marker, max(0, len(self._lists) - 1)
        yield
        self.end_paragraph()
        self._item = None

    def _table_part(self, node: LexborNode, tag: str, attributes: dict[str, str]) -> Visit:
        rows = self._rows
        if tag == "table":
            self._rows = None if _is_layout(node, attributes) else []
            yield
            self.blocks += table_blocks(self._rows or ())
            self._rows = rows
        elif rows is None:
            yield
        elif tag == "tr":
            rows.append([])
            yield
        else:
            section = node.parent and node.parent.parent
            is_header = tag == "th" or bool(section and section.tag == "thead")
            columns = max(1, _whole(attributes, "colspan", 1))
            height = max(0, _whole(attributes, "rowspan", 1)) or _LAST_ROW
            cell = Cell("", columns, height, is_header, self._line)
            yield from self._text(lambda text: rows[-1].append(cell._replace(text=tidy(text))))


def _is_layout(table: LexborNode, attributes: dict[str, str]) -> bool:
    """Whether it only arranges the page, so that its cells hold whole blocks."""
    if attributes.get("role") in ("presentation", "none") or not table.css_first("tr > * + *"):
        return True
    has_header = any(
        cell.tag == "th" or section.tag == "thead"
        for section in table.iter()
        for row in section.iter()
        for cell in row.iter()
    )
    blocks = "h1, h2, h3, h4, h5, h6, pre, table"
    return not has_header and any(section.css_first(blocks) for section in table.iter())


def _id_of(node: LexborNode) -> str:
    return node.id or (node.attrs.sget("name") if node.tag == "a" else "")
