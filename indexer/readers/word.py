"""Word documents. mammoth makes HTML of one, once what it would lose is spelt out as text."""

import io
import posixpath
import re
import zipfile
from collections.abc import Iterator
from xml.parsers.expat import ExpatError

import mammoth  # type: ignore[import-untyped]
from lxml import etree

from rerank.errors import InputError, RerankError
from rerank.indexer.limits import MOST_PARAGRAPHS
from rerank.indexer.readers.blocks import Block
from rerank.indexer.readers.html_tree import fragment_blocks
from rerank.indexer.readers.inline import GAP, formula
from rerank.indexer.readers.rows import OLD_OFFICE, ZIP_DAMAGE, InputFile
from rerank.indexer.readers.word_numbers import Element, Numbering, Styles, W, is_on, value

_MATH = "{http://schemas.openxmlformats.org/officeDocument/2006/math}"
_STRICT = re.compile(rb"http://purl\.oclc\.org/ooxml/(\w+)/")
_HEADING = re.compile(r"heading ([1-9])|title")
_CODE = re.compile(r"\bcode|preformatted|verbatim")
_BLOCKS_PER_CONVERSION = 2_000  # mammoth needs about 50 times the XML's size in memory
_STYLE_MAP = "\n".join(
    [f"p.heading{n} => h{n}:fresh" for n in range(1, 10)]
    + [f"p.item{n} => p[data-item='{n}']:fresh" for n in range(9)]
    + ["p.code => pre[data-one-line='']:fresh", "p.title => h1[data-title='']:fresh"]
)
# Deleted and moved text, readings over Han characters, pictures, and comments.
_UNREAD = (
    *(W + name for name in ("moveFrom", "rt", "commentReference")),
    "{*}blip",
    "{*}hlinkClick",
    "{*}imagedata",
)


def docx_blocks(content: bytes, file: InputFile) -> Iterator[Block]:
    if content.startswith(OLD_OFFICE):
        raise InputError(
            f"{file.name} is an old or encrypted Word file. Save it as docx, without a password."
        )
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            main = _targets(archive, "")["officeDocument"]
            body = _parsed(archive, main, file).find(f"{W}body")
            targets = _targets(archive, main)
            parts = {
                kind: _parsed(archive, targets.get(kind, ""), file)
                for kind in ("styles", "numbering", "footnotes", "endnotes")
            }
        if body.find(f".//{W}altChunk") is not None:
            file.note("holds another file, which is not read; open it in Word and save it")
        _spell_out(body, parts)
        blocks = list(body)
        for start in range(0, len(blocks), _BLOCKS_PER_CONVERSION):
            yield from fragment_blocks(_html(blocks[start : start + _BLOCKS_PER_CONVERSION]))
    except RerankError:
        raise
    except (*ZIP_DAMAGE, ExpatError) as error:
        raise InputError(
            f"{file.name} is not a Word document, or is damaged ({error}). Save it again as docx."
        ) from error


def _targets(archive: zipfile.ZipFile, part: str) -> dict[str, str]:
    """Return the parts that one refers to, by kind."""
    folder, name = posixpath.split(part)
    if (listing := posixpath.join(folder, "_rels", f"{name}.rels")) not in archive.namelist():
        return {}
    links: Element = etree.fromstring(archive.read(listing), _parser())
    return {
        posixpath.basename(link.get("Type", "")): posixpath.normpath(
            posixpath.join(folder, link.get("Target", ""))
        ).lstrip("/")
        for link in links
    }


def _parser() -> etree.XMLParser:
    return etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)


def _parsed(archive: zipfile.ZipFile, part: str, file: InputFile) -> Element:
    source = archive.read(part) if part in archive.namelist() else b"<absent/>"
    if sum(map(source.count, (b"<w:p>", b"<w:p ", b"<w:p/"))) > MOST_PARAGRAPHS:
        raise InputError(
            f"{file.name} has more than the limit of {MOST_PARAGRAPHS:,} paragraphs. Split it."
        )
    # Strict Open XML differs, for text, only in its namespaces.
    source = _STRICT.sub(rb"http://schemas.openxmlformats.org/\1/2006/", source)
    return etree.fromstring(source, _parser())


def _html(blocks: list[Element]) -> str:
    root = etree.Element(f"{W}document", nsmap={"w": W[1:-1]})
    etree.SubElement(root, f"{W}body").extend(blocks)
    with zipfile.ZipFile(package := io.BytesIO(), "w") as archive:
        archive.writestr("word/document.xml", etree.tostring(root))
    return mammoth.convert_to_html(
        package,
        style_map=_STYLE_MAP,
        include_default_style_map=False,
        ignore_empty_paragraphs=False,
    ).value


def _spell_out(body: Element, parts: dict[str, Element]) -> None:
    styles = Styles(parts["styles"])
    for choice in body.findall(".//{*}AlternateContent[{*}Fallback]/{*}Choice"):
        choice.getparent().remove(choice)  # mammoth reads the other copy
    _keep_shown(body, styles)
    for kind in ("footnote", "endnote"):
        _place_notes(body, parts[f"{kind}s"], kind, styles)
    for equation in list(body.iter(f"{_MATH}oMath")):
        equation.getparent().replace(equation, _run(f"{GAP}{_equation(equation)}{GAP}"))
    # mammoth would drop these with their text, or look for a link's address.
    wrappers = ("ruby", "rubyBase", "fldSimple", "hyperlink", "dir", "bdo")
    etree.strip_tags(body, f"{_MATH}oMathPara", *(W + name for name in wrappers))
    for row in body.iter(f"{W}tr"):
        for _ in range(min(64, int(value(row, "trPr/gridBefore") or 0))):
            row.insert(0, etree.Element(f"{W}tc"))
    numbering = Numbering(parts["numbering"], styles)
    for paragraph in list(body.iter(f"{W}p")):
        if value(paragraph, "pPr/rPr/del") is None:  # else it is part of the next
            _restyle(paragraph, styles, numbering)


def _keep_shown(root: Element, styles: Styles) -> None:
    etree.strip_elements(root, *_UNREAD)
    for deleted in root.findall(f".//{W}del[{W}r]") + root.findall(f".//{W}trPr[{W}del]/.."):
        deleted.getparent().remove(deleted)
    for run in list(root.iter(f"{W}r")):
        style = value(run, "rPr/rStyle")
        if is_on(styles.setting(run, style, "rPr/vanish")):
            run.getparent().remove(run)
        elif style and (shift := styles.setting(run, style, "rPr/vertAlign")):
            etree.SubElement(run.find(f"{W}rPr"), f"{W}vertAlign", {f"{W}val": shift})


def _place_notes(body: Element, notes: Element, kind: str, styles: Styles) -> None:
    """Put each note after the paragraph or table that refers to it, under the same heading."""
    _keep_shown(notes, styles)
    by_id, number = {note.get(f"{W}id"): note for note in notes}, 0
    for block in list(body):
        last = block
        for reference in list(block.iter(f"{W}{kind}Reference")):
            number += 1
            mark = f"[{number}]" if kind == "footnote" else f"[note {number}]"
            note = list(by_id.pop(reference.get(f"{W}id"), ()))
            reference.tag, reference.text = f"{W}t", mark
            for paragraph in note[:1]:
                paragraph.insert(0, _run(f"{mark} "))
            for paragraph in note:
                etree.strip_elements(paragraph, f"{W}footnoteReference", f"{W}endnoteReference")
                last.addnext(last := paragraph)


def _restyle(paragraph: Element, styles: Styles, numbering: Numbering) -> None:
    """Give it its number as text, and one of the styles of `_STYLE_MAP`."""
    style = value(paragraph, "pPr/pStyle")
    # A company's own heading style is based on one of Word's.
    names = [name.lower() for name in styles.inherited(style, "name")] or [""]
    if names[0].startswith("toc ") or is_on(styles.setting(None, style, "rPr/vanish")):
        paragraph.clear()
        return
    marker, depth = numbering.next(paragraph, style) or ("", 0)
    heading = next(filter(None, map(_HEADING.fullmatch, names)), None)
    outline = int(styles.setting(paragraph, style, "pPr/outlineLvl") or 9)
    if next(paragraph.iterancestors(f"{W}tc"), None) is not None and not _is_framed(paragraph):
        heading, outline = None, 9  # there the style only makes a cell stand out
    if heading and names[0] != "subtitle":
        kind = f"heading{heading[1]}" if heading[1] else "title"
    elif outline < 9:
        kind = f"heading{outline + 1}"
    else:
        kind = f"item{depth}" if marker else "code" if _CODE.search(names[0]) else "text"
    for old in paragraph.findall(f"{W}pPr"):
        paragraph.remove(old)
    paragraph.insert(0, _run(f"{marker} " if marker else ""))
    paragraph.insert(0, properties := etree.Element(f"{W}pPr"))
    etree.SubElement(properties, f"{W}pStyle", {f"{W}val": kind})


def _is_framed(paragraph: Element) -> bool:
    """Whether its cell holds more paragraphs, as that of a table which lays out the page does."""
    return paragraph.getnext() is not None


def _run(text: str) -> Element:
    run = etree.Element(f"{W}r")
    etree.SubElement(run, f"{W}t").text = text
    return run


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
