"""A passage as blocks: paragraphs, list items, table rows and code, by their offsets.

The document readers write passages in one plain form, which is a part of Markdown. Users' own
records come as any Markdown, as HTML, or as text with no form at all.
"""

import html
import re
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from rerank.text.chinese import HAN
from rerank.text.markup import MARKUP, is_markup

Kind = Literal["text", "heading", "item", "header", "row", "code"]


class Block(NamedTuple):
    kind: Kind
    start: int
    end: int


_LINE = re.compile(
    r"^[ \t>]*+(?:"
    r"(?P<fence>(?P<mark>`{3,}+|~{3,}+)[^`\n]*+$)"
    r"|(?P<rule>[-=*_ \t]{3,}+\r?$)"
    r"|(?P<dashes>(?=[^\n]*?-)(?=[^\n]*?\|)[-|: \t]++\r?$)"
    r"|(?P<heading>#{1,6}[ \t].*+)"
    r"|(?P<item>(?:[-*+•][ \t]|\(?(?:\d{1,3}(?:\.\d{1,3})*|[a-z]|[ivx]{2,4})[.)][ \t]"
    r"|\d{1,3}(?:\.\d{1,3})+[ \t](?=[A-Z])|\d{1,3}、|（\d{1,3}）).*+)"
    r"|(?P<row>\|.*+)"
    r"|(?P<blank>\s*?$|\[[^\]\n]++\]:[ \t]++\S++[ \t\r]*+$)"  # or where a link leads
    r"|(?P<text>.++))",
    re.MULTILINE,
)
_CELL_EDGE = re.compile(r"(?<!\\)\|")
_TAG_NAME = re.compile(r"</?\w+")
# None is longer than its tag, so that every offset holds.
_FORM_OF_TAG = {
    "<br": "\n", "<li": "\n- ", "<tr": "\n|", "</td": "|", "</th": "|", "</tr": "",
    "<pre": "\n```\n", "</pre": "\n```\n",
    **{f"<h{level}": "\n# " for level in range(1, 7)},
    **{f"</h{level}": "\n" for level in range(1, 7)},
    **dict.fromkeys(("<p", "<div", "<dt", "<dd", "<blockquote", "<table", "<hr"), "\n\n"),
    **dict.fromkeys(("</p", "</div", "</ol", "</ul", "</dl", "</blockquote", "</table"), "\n\n"),
}  # fmt: skip
_HOLDERS = ("li", "td", "th")  # of paragraphs that must not part from their marker or their row
_DEEPEST = 32  # open elements, as many are never closed
FILLER = "\x1f"  # where a tag was. It counts as white space, and is not shown

_INLINE = re.compile(
    r"(?P<ticks>`++)(?P<code>[^`]{1,600}+)(?P=ticks)"
    r"|(?<![\])A-Za-z0-9_])!?\[(?P<link>[^\[\]]{0,300}+)\]\((?:[^()\s]|\([^()\s]*+\))*+"
    r'(?:\s+"[^"]*+")?\)'
    r"|(?<![\])A-Za-z0-9_])\[(?P<cited>[^\W\d][^\[\]]{0,300}+)\]\[[^\[\]]{0,80}+\]"
    r"|<(?P<address>https?://[^\s<>]++)>"
    r"|(?<![A-Za-z0-9*])(?P<stars>\*{1,3}+)(?P<stress>[\w`\[\"“][^*]{0,300}+)(?<![\s(/])(?P=stars)"
    r"(?![A-Za-z0-9*])"
    r"|(?<!\w)_(?P<slanted>[^\W_][^_]{0,300}+)(?<!\s)_(?!\w)"
    r"|\\(?P<escaped>\|)"
)
_WRAP_IN_CHINESE = re.compile(rf"(?<=[{HAN}，。；：、])[ \t\r]*+\n[ \t]*+(?=[{HAN}])")
_QUOTE_MARK = re.compile(r"^[ \t]*+>(?:[ \t]|$)", re.MULTILINE)


def plain_form(text: str) -> str:
    """Write HTML's paragraphs, lists, tables and code in the plain form, at the same offsets."""
    if not is_markup(text) or "```" in text:  # a tag between fences is an example
        return text
    parts, done, inside, numbers = [], 0, [""], [0]
    for found in MARKUP.finditer(text):
        between = text[done : found.start()]
        parts.append(between if "pre" in inside else _without_breaks(between, inside[-1]))
        tag = name[0].lower() if (name := _TAG_NAME.match(found[0])) else ""
        form = html.unescape(found[1]) if found[1] else _form(tag, inside, numbers)
        parts.append(form[: len(found[0])].ljust(len(found[0]), FILLER))
        done = found.end()
    return "".join([*parts, text[done:]])


def _without_breaks(text: str, inside: str) -> str:
    """Outside any element that we follow, the lines may be Markdown's."""
    return text.replace("\n", " ") if inside else text


def _form(tag: str, inside: list[str], numbers: list[int]) -> str:
    """`inside` has the open elements, and `numbers` each open list's next one, or 0 for bullets."""
    form, name = _FORM_OF_TAG.get(tag, ""), tag.lstrip("</")
    if name in ("p", "div", "br") and inside[-1] in _HOLDERS:
        return " "
    if name in (*_HOLDERS, "pre", "table", "ol", "ul", "p"):
        if not tag.startswith("</"):
            inside += [name] * (name != inside[-1] and len(inside) < _DEEPEST)
        elif name in inside:
            del inside[len(inside) - 1 - inside[::-1].index(name) :]
    if tag in ("<ol", "<ul"):
        numbers.append(int(tag == "<ol"))
    elif tag in ("</ol", "</ul") and len(numbers) > 1:
        numbers.pop()
    elif tag == "<li" and 0 < numbers[-1] < 10:
        form = f"\n{numbers[-1]}. "
        numbers[-1] += 1
    return form


def blocks(form: str, *, headed_tables: bool = False) -> list[Block]:
    """With `headed_tables`, a first row is the header even with no dashes under it."""
    found: list[Block] = []
    is_open = False  # a line of text would continue the last block
    for kind, start, end in _lines(form.replace(FILLER, " ")):
        last = found[-1] if found else Block("heading", 0, 0)
        if kind == "text" and last.kind in ("row", "header") and is_open and "|" in form[start:end]:
            kind = "row"
        if kind == "dashes" and is_open:
            found[-1] = last._replace(kind="header")
        elif kind == "rule" and is_open and last.kind == "text":
            found[-1] = last._replace(kind="heading")
        elif kind == "text" and is_open and last.kind in ("text", "item"):
            found[-1] = last._replace(end=end)
        elif kind not in ("blank", "rule", "dashes"):
            opens_table = kind == "row" and not (is_open and last.kind in ("row", "header"))
            found.append(Block("header" if headed_tables and opens_table else kind, start, end))
        is_open = bool(found) and kind not in ("blank", "rule")
    return found


def _lines(form: str) -> Iterator[tuple[Any, int, int]]:
    """Yield each line's kind, start and end. All that is between two fences is one line."""
    position = 0
    while position < len(form) and (line := _LINE.search(form, position)):
        kind = line.lastgroup or "blank"
        start, position = line.start(kind), line.end() + 1
        end = start + len(line[kind].rstrip())
        if kind == "fence":
            closing = re.compile(rf"^[ \t]*{line['mark']}+[ \t\r]*$", re.MULTILINE)
            last = closing.search(form, position)
            kind, end = "code", last.end() if last else len(form)
            position = end + 1
        yield kind, start, end


def readable(text: str) -> str:
    """Return prose on one line, without Markdown's marks."""
    text = text.replace(FILLER, "")
    if "\n" in text:
        text = _WRAP_IN_CHINESE.sub("", _QUOTE_MARK.sub("", text))
    return " ".join(_INLINE.sub(_without_marks, text).split())


def _without_marks(found: re.Match[str]) -> str:
    inner = found[found.lastgroup or 0]
    return inner if found.lastgroup in ("code", "address") else _INLINE.sub(_without_marks, inner)


def readable_code(text: str) -> str:
    lines = text.replace(FILLER, "").splitlines()
    fence = lines[0].strip()[:3]
    lines = [line.rstrip() for line in lines[1:] if not line.strip().startswith(fence)]
    margin = min((len(line) - len(line.lstrip()) for line in lines if line), default=0)
    return "\n".join(line[margin:] for line in lines).strip("\n")


def readable_row(row: str, header: str = "") -> str:
    """Return a row as lines of "column: value"."""
    names, values = cells(header), cells(row)
    names += [""] * (len(values) - len(names))
    lines = [f"{name}: {own}" if name else own for name, own in zip(names, values) if own]  # noqa: B905
    return ("\n" if any(names) else " | ").join(lines)


def cells(row: str) -> list[str]:
    return list(map(readable, _CELL_EDGE.split(row.strip().removeprefix("|"))))
