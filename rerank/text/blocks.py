"""Text as headings, paragraphs, list items, code and table rows.

The document readers make blocks, and a passage stores them as plain Markdown. `parse_blocks`
reads that back, and with it any Markdown or plain text that a caller gives.
"""

import re
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple


class Block(NamedTuple):
    kind: Literal["heading", "text", "item", "code", "row"]
    text: str  # an item's starts with its marker. A heading without any only ends a section
    number: int = 0  # of its line in its file, or in a PDF of its page
    level: int = 0  # a heading's, or how many lists are around an item's own
    anchor: str = ""
    header: str = ""  # of a row's table
    start: int = 0  # where `parse_blocks` found it, fences included
    end: int = 0


CELL_EDGE = re.compile(r"(?<!\\)\|")
_DEEPEST_ITEM = 8
# markdown-it gives no offsets, and would take longer than ranking does.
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


def as_markdown(block: Block, *, with_header: bool = True) -> str:
    if block.kind == "code":
        fence = "`" * max([2, *map(len, re.findall("`{3,}", block.text))]) + "`"
        return f"{fence}\n{block.text}\n{fence}"
    if block.header and with_header:
        rule = "| --- " * (len(CELL_EDGE.findall(block.header)) - 1)
        return f"{block.header}\n{rule}|\n{block.text}"
    return "  " * min(block.level, _DEEPEST_ITEM) * (block.kind == "item") + block.text


def parse_blocks(text: str, *, headed_tables: bool = False) -> list[Block]:
    """With `headed_tables`, a first row is the header even with no dashes under it."""
    found: list[Block] = []
    before, header = "blank", ""  # the kind of the last line, and the open table's header
    for kind, start, end, own in _lines(text):
        in_table = before in ("row", "dashes")
        if kind == "text" and in_table and "|" in own:
            kind = "row"
        header = header if in_table else ""
        if kind == "dashes" and before in ("row", "text"):
            header = header or found.pop().text
        elif kind == "row" and headed_tables and not in_table:
            header = own
        elif kind == "rule" and before == "text":
            found[-1] = found[-1]._replace(kind="heading")
        elif kind == "text" and before in ("text", "item"):
            found[-1], kind = found[-1]._replace(text=text[found[-1].start : end], end=end), before
        elif kind not in ("blank", "rule", "dashes"):
            found.append(Block(kind, own, header=header * (kind == "row"), start=start, end=end))
        before = kind
    return found


def _lines(text: str) -> Iterator[tuple[Any, int, int, str]]:
    """Yield each line's kind, start, end and text. All that is between two fences is one line."""
    position = 0
    while position < len(text) and (line := _LINE.search(text, position)):
        kind = line.lastgroup or "blank"
        start, position, own = line.start(kind), line.end() + 1, line[kind].rstrip()
        end = start + len(own)
        if kind == "fence":
            closing = re.compile(rf"^[ \t]*{line['mark']}+[ \t\r]*$", re.MULTILINE)
            last = closing.search(text, position)
            inner, end = last.span() if last else (len(text), len(text))
            kind, own, position = "code", text[position:inner].rstrip(), end + 1
        yield kind, start, end, own
