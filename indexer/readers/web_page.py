"""HTML: the page's own content, without what surrounds it."""

import re
from collections.abc import Iterator
from typing import Any

from lxml import etree

from rerank.errors import InputError
from rerank.indexer.readers.blocks import Block, term_heading
from rerank.indexer.readers.rows import InputFile

Element = Any

_UNREAD_TAGS = {
    "script", "style", "template", "noscript", "svg", "iframe", "object", "nav", "select",
    "textarea", "dialog", "head",
}  # fmt: skip
_UNREAD_ROLES = {"navigation", "search", "banner", "contentinfo", "complementary", "dialog"}
_UNREAD_CLASSES = {
    "navheader", "navfooter", "navbar", "nav", "breadcrumb", "breadcrumbs", "toc", "headerlink",
    "hash-link", "footer", "sphinxsidebar", "skip-link", "sr-only", "linenos",
}  # fmt: skip
_HEADINGS = {f"h{level}": level for level in range(1, 7)}
_BLOCKS = {
    *_HEADINGS, "p", "div", "li", "dt", "dd", "tr", "td", "th", "ul", "ol", "dl", "table", "pre",
    "section", "article", "main", "aside", "header", "footer", "blockquote", "details", "summary",
    "figure", "figcaption", "caption", "address", "hr", "form", "body",
}  # fmt: skip
_NOT_SHOWN = re.compile(r"display\s*:\s*none")
_OTHER_SITE = re.compile(r"[a-z]+:|//")
_LINKS_IN_A_MENU, _SHARE_OF_A_MENU = 3, 0.8
_LINKS_IN_AN_INDEX, _SHARE_OF_AN_INDEX = 15, 0.5  # as at the back of a book


def html_blocks(content: str, file: InputFile) -> Iterator[Block]:
    parser = etree.HTMLParser(
        encoding="utf-8", remove_comments=True, remove_pis=True, no_network=True, huge_tree=True
    )
    page: Element = etree.fromstring(content.encode(), parser) if content.strip() else None
    if fatal := [error for error in parser.error_log if error.level_name == "FATAL"]:
        raise InputError(f"{file.line(fatal[0].line)}: {fatal[0].message.strip()}. Mend the page.")
    if page is None:
        return
    title = _tidy(page.findtext("head/title") or "")
    mains = page.xpath("(//main | //*[@role='main'])[not(@hidden)]")
    root = mains[0] if len(mains) == 1 else page
    _prune(root)
    if root.find(".//h1") is None:
        yield Block("heading", title)
    yield from _Walk().blocks(root)


def _prune(root: Element) -> None:
    walk, unread = etree.iterwalk(root, events=("start",)), []
    for _, element in walk:
        if element is not root and (_is_furniture(element) or _is_menu(element)):
            unread.append(element)
            walk.skip_subtree()
    for element in unread:
        element.clear(keep_tail=True)
        element.tag = "div" if element.tag in _BLOCKS else "span"


def _is_furniture(element: Element) -> bool:
    tag, role = element.tag, element.get("role")
    if tag in _UNREAD_TAGS or role in _UNREAD_ROLES:
        return True
    if tag in ("header", "footer"):  # the site's, as opposed to an article's
        inside = next(element.iterancestors("article", "main", "section"), None) is not None
        return not inside and element.find(".//h1") is None
    if tag == "button":  # one that folds a section holds its question
        return element.get("aria-expanded") is None and element.getparent().tag not in _HEADINGS
    # A folded answer or a tab is content, and has an id for the control that shows it.
    is_hidden = element.get("hidden") is not None or _NOT_SHOWN.search(element.get("style", ""))
    if is_hidden and role not in ("tabpanel", "region") and element.get("id") is None:
        return True
    return tag != "body" and not _UNREAD_CLASSES.isdisjoint(element.get("class", "").split())


def _is_menu(element: Element) -> bool:
    """A list that is nearly all links within the site, such as a table of contents."""
    if element.tag not in ("ul", "ol", "dl", "table"):
        return False
    links = [link for link in element.iter("a") if not _OTHER_SITE.match(link.get("href", "//"))]
    if len(links) < _LINKS_IN_A_MENU:
        return False
    linked = sum(len(_text_of(link)) for link in links)
    share = _SHARE_OF_AN_INDEX if len(links) >= _LINKS_IN_AN_INDEX else _SHARE_OF_A_MENU
    return linked >= share * (len(_text_of(element)) - len(links))


class _Walk:
    """Not recursive, since pages nest deeper than Python's stack."""

    def __init__(self) -> None:
        self._pieces: list[str] = []
        self._anchor = ""  # the last id since any text, which a link to a heading can use
        self._terms: list[Element] = []  # the lists that have a term open
        self._bullet = ""

    def blocks(self, root: Element) -> Iterator[Block]:
        walk = etree.iterwalk(root, events=("start", "end"))
        for event, element in walk:
            if element.tag in _BLOCKS:
                yield from self._paragraph()
            if event == "end":
                if self._terms and element is self._terms[-1]:
                    yield term_heading("", len(self._terms))
                    self._terms.pop()
                self._add(element.tail if element is not root else "")
            elif (whole := self._as_a_whole(element)) is not None:
                yield from whole
                self._anchor = ""
                walk.skip_subtree()
            else:
                self._anchor = _id_of(element) or self._anchor
                self._bullet = "- " if element.tag == "li" else self._bullet
                self._add("\0" if element.tag == "br" else element.text)
        yield from self._paragraph()

    def _as_a_whole(self, element: Element) -> list[Block] | None:
        tag = element.tag
        if tag in _HEADINGS:
            anchor = next(filter(None, map(_id_of, element.iter())), self._anchor)
            return [Block("heading", _text_of(element), 0, _HEADINGS[tag], anchor)]
        if tag == "pre":
            for line_break in element.iter("br"):
                line_break.text = "\n"
            return [Block("code", "".join(element.itertext()).strip("\n"))]
        if tag == "tr" and next(element.iter("table", "pre", *_HEADINGS), None) is None:
            return [Block("text", " | ".join(filter(None, map(_text_of, element))))]
        if tag == "dt" and element.get("id"):
            return self._term(element)
        return None

    def _term(self, element: Element) -> list[Block]:
        text, before = Block("text", _text_of(element)), element.getprevious()
        if element.getparent() not in self._terms:
            self._terms.append(element.getparent())
        elif before is not None and before.tag == "dt":  # another name for the same thing
            return [text]
        return [term_heading(text.text, len(self._terms), anchor=element.get("id")), text]

    def _add(self, text: str | None) -> None:
        self._pieces.append(text or "")
        if text and not text.isspace():
            self._anchor = ""

    def _paragraph(self) -> Iterator[Block]:
        lines = "".join(self._pieces).split("\0")
        self._pieces = []
        if text := "\n".join(map(_tidy, lines)).strip():
            yield Block("text", self._bullet + text)
            self._bullet = ""


def _id_of(element: Element) -> str:
    return element.get("id") or (element.get("name", "") if element.tag == "a" else "")


def _text_of(element: Element) -> str:
    pieces = []
    for event, one in etree.iterwalk(element, events=("start", "end")):
        text = one.text if event == "start" else one is not element and one.tail
        pieces += [" " * (one.tag in _BLOCKS or one.tag == "br"), text or ""]
    return _tidy("".join(pieces))


def _tidy(text: str) -> str:
    return " ".join(text.split())
