"""Word documents."""

import io
import re
import zipfile
from collections.abc import Iterator
from typing import Any

import docx
from docx.opc.exceptions import OpcError
from docx.oxml.ns import qn

from rerank.errors import InputError, RerankError
from rerank.indexer.readers.blocks import Block, check_size
from rerank.indexer.readers.rows import OLD_OFFICE, ZIP_DAMAGE, InputFile

_HEADING = re.compile(r"heading ([1-9])|title")
_CODE = re.compile("code|preformatted|verbatim")
_PARAGRAPH, _ROW, _RUN = map(qn, ("w:p", "w:tr", "w:r"))
# Deleted or moved text, and the second copy of a text box that is kept for old versions of Word.
_UNREAD = (
    qn("w:del"),
    qn("w:moveFrom"),
    "{http://schemas.openxmlformats.org/markup-compatibility/2006}Fallback",
)


def docx_blocks(content: bytes, file: InputFile) -> list[Block]:
    if content.startswith(OLD_OFFICE):
        raise InputError(
            f"{file.name} is an old or encrypted Word file. Save it as docx, without a password."
        )
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            check_size(sum(entry.file_size for entry in archive.infolist()), file)
        document = docx.Document(io.BytesIO(content))
        styles = {style.style_id: _names(style) for style in document.styles}
        for unread in list(document.element.body.iter(*_UNREAD)):
            unread.getparent().remove(unread)
        return list(_blocks(document.element.body, styles))
    except RerankError:
        raise
    except (*ZIP_DAMAGE, OpcError) as error:
        raise InputError(
            f"{file.name} is not a Word document, or is damaged ({error}). Save it again as docx."
        ) from error


def _names(style: Any) -> list[str]:
    """A company's own heading style is based on one of Word's."""
    base = getattr(style, "base_style", None)
    return [(one.name or "").lower() for one in (style, base) if one is not None]


def _blocks(parent: Any, styles: dict[str, list[str]]) -> Iterator[Block]:
    """python-docx's own list of paragraphs leaves out content controls and tracked insertions."""
    for element in parent:
        if element.tag == _ROW:
            cells = (" ".join(one.text for one in _blocks(cell, styles)) for cell in element)
            yield Block("text", " | ".join(filter(None, cells)))
            continue
        if element.tag == _PARAGRAPH:
            yield from _paragraph(element, styles.get(element.style, [""]))
        yield from _blocks(element, styles)  # a paragraph may hold a text box


def _paragraph(element: Any, style: list[str]) -> Iterator[Block]:
    runs = (run for run in element.iter(_RUN) if next(run.iterancestors(_PARAGRAPH)) is element)
    text = "".join(run.text for run in runs if not run.xpath("w:rPr/w:vanish[not(@w:val)]"))
    if not text.strip() or style[0].startswith("toc "):
        return
    heading = next(filter(None, map(_HEADING.fullmatch, style)), None)
    if heading and style[0] != "subtitle":
        bookmark = next(iter(element.xpath("w:bookmarkStart/@w:name")), "")
        yield Block("heading", " ".join(text.split()), 0, int(heading[1] or 0), str(bookmark))
    elif _CODE.search(style[0]):
        yield Block("code", text)
    else:
        yield Block("text", text.strip())
