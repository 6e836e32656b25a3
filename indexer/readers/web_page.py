"""HTML: the page's own content, without what surrounds it."""

import re

from selectolax.lexbor import LexborHTMLParser, LexborNode

from rerank.indexer.readers.html_tree import tree_blocks
from rerank.indexer.readers.inline import tidy
from rerank.indexer.readers.rows import InputFile
from rerank.text.blocks import Block

_FURNITURE = """
    nav, dialog:not([open]), [role=navigation], [role=search], [role=banner], [role=contentinfo],
    [role=complementary], [role=dialog], .navheader, .navfooter, .navbar, .nav, .breadcrumb,
    .breadcrumbs, .toc, .headerlink, .hash-link, .footer, .sphinxsidebar, .skip-link, .sr-only,
    .linenos, .mw-editsection, .mw-jump-link, .printfooter, #catlinks, #siteSub
"""
# Wikis, help centres and themes each spell these their own way, in a class or an id.
_AROUND_THE_TEXT = (
    "breadcrumb", "byline", "page-metadata", "post-meta", "entry-meta", "article-meta", "footer",
    "article-vote", "last-updated", "lastupdated", "edit-this-page", "cookie-banner",
)  # fmt: skip
_TRIMMINGS = ", ".join(f"[class*={word} i], div[id*={word} i]" for word in _AROUND_THE_TEXT)
_LONGEST_TRIMMING = 300
_CONTENT = "h1, h2, h3, h4, h5, h6, dt, pre, td"
# A button that folds a section holds its question or its heading.
_FOLDING_BUTTONS = """
    button:is([aria-expanded], [data-toggle=collapse], [data-bs-toggle=collapse]),
    :is(h1, h2, h3, h4, h5, h6, dt) > button, button:has(+ p, + div > p)
"""
_OWN_FOOTERS = ":is(article, main, section) :is(header, footer)"
_OTHER_SITE = re.compile(r"[a-z]+:|//")
_LINKS_IN_A_MENU, _SHARE_OF_A_MENU = 3, 0.8
_LINKS_IN_AN_INDEX, _SHARE_OF_AN_INDEX = 15, 0.5  # as at the back of a book


def html_blocks(content: str, file: InputFile) -> list[Block]:
    page = LexborHTMLParser(content)
    mains = page.css(":is(main, [role=main]):not([hidden])")
    if (root := mains[0] if len(mains) == 1 else page.body) is None:  # a page of frames
        return []
    margins = set(root.css("header, footer")) - set(page.css(_OWN_FOOTERS))
    # The class of a wrapper, such as "footer" or "toc", may only say what else the page has.
    furniture = {one.mem_id for one in (*root.css(_FURNITURE), *margins) if _is_apart(one, root)}
    furniture |= {one.mem_id for one in root.css(_TRIMMINGS) if _is_trimming(one)}
    controls = set(root.css("button")) - set(root.css(_FOLDING_BUTTONS))
    furniture |= {one.mem_id for one in controls if not one.text().rstrip().endswith(("?", "？"))}
    blocks = tree_blocks(root, lambda element: element.mem_id in furniture or _is_menu(element))
    if (title := page.css_first("head > title")) and not any(
        block.kind == "heading" and block.level == 1 for block in blocks
    ):
        blocks.insert(0, Block("heading", tidy(title.text())))
    return blocks


def _is_apart(element: LexborNode, root: LexborNode) -> bool:
    holds_title = element.tag not in ("nav", "dialog") and element.css_first("h1") is not None
    return element.mem_id != root.mem_id and not (holds_title and not element.attrs.get("role"))


def _is_trimming(element: LexborNode) -> bool:
    return len(tidy(element.text())) < _LONGEST_TRIMMING and not element.css_first(_CONTENT)


def _is_menu(element: LexborNode) -> bool:
    """A list that is nearly all links within the site, such as a table of contents."""
    if element.tag not in ("ul", "ol", "dl", "table") or element.css_first("th, p + p, pre"):
        return False
    links = [a for a in element.css("a[href]") if not _OTHER_SITE.match(a.attrs.sget("href"))]
    if len(links) < _LINKS_IN_A_MENU:
        return False
    entries = element.css("li, tr")
    if 2 * sum(map(_has_own_value, entries)) > len(entries):
        return False
    linked = sum(len(tidy(link.text())) for link in links)
    share = _SHARE_OF_AN_INDEX if len(links) >= _LINKS_IN_AN_INDEX else _SHARE_OF_A_MENU
    return linked >= share * (len(tidy(element.text())) - len(links))


def _has_own_value(entry: LexborNode) -> bool:
    """As a price beside a product's link is. A chapter's number in front of its link is not."""
    links = entry.css("a[href]")
    rest = entry.text().rpartition(links[-1].text() or " ")[2] if links else ""
    return bool(re.search(r"\w" if entry.tag == "tr" else r"\d", rest))
