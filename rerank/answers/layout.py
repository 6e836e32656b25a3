"""A passage's HTML as plain Markdown, and that Markdown as readable text.

The document readers write passages in one plain form, which is a part of Markdown. Users' own
records come as any Markdown, as HTML, or as text with no form at all.
"""

import html
import re

from rerank.text.blocks import CELL_EDGE
from rerank.text.chinese import HAN
from rerank.text.markup import MARKUP, is_markup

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
_MARK = re.compile(r"[`\[<*_\\]")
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


def readable(text: str) -> str:
    """Return prose on one line, without Markdown's marks."""
    text = text.replace(FILLER, "")
    if "\n" in text:
        text = _WRAP_IN_CHINESE.sub("", _QUOTE_MARK.sub("", text))
    if _MARK.search(text):  # which is many times as fast
        text = _INLINE.sub(_without_marks, text)
    return " ".join(text.split())


def _without_marks(found: re.Match[str]) -> str:
    inner = found[found.lastgroup or 0]
    return inner if found.lastgroup in ("code", "address") else _INLINE.sub(_without_marks, inner)


def readable_code(text: str) -> str:
    lines = text.replace(FILLER, "").splitlines()
    fence = lines[0].strip()[:3]
    lines = [line.rstrip() for line in lines[1:] if not line.strip().startswith(fence)]
    margin = min((len(line) - len(line.lstrip()) for line in lines if line), default=0)
    return "\n".join(line[margin:] for line in lines).strip("\n")


def readable_row(values: list[str], names: list[str]) -> str:
    """Return a row's cells as lines of "column: value"."""
    names = names + [""] * (len(values) - len(names))
    lines = [f"{name}: {own}" if name else own for name, own in zip(names, values) if own]  # noqa: B905
    return ("\n" if any(names) else " | ").join(lines)


def cells(row: str) -> list[str]:
    return list(map(readable, CELL_EDGE.split(row.strip().removeprefix("|"))))
