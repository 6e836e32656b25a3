"""reStructuredText, with Sphinx's directives and roles read for their text."""

import copy
import functools
import re
import textwrap
from collections.abc import Iterator
from typing import Any

from docutils import frontend, nodes, utils
from docutils.parsers.rst import Parser

from rerank.errors import InputError
from rerank.indexer.readers.grids import Cell, table_blocks
from rerank.indexer.readers.inline import lowered, raised, tidy
from rerank.indexer.readers.numerals import numeral
from rerank.indexer.readers.passages import term_heading
from rerank.indexer.readers.rows import InputFile
from rerank.text.blocks import Block
from rerank.text.chinese import BREAK_IN_CHINESE

_DIRECTIVE = re.compile(r"\.\. +(?:[\w-]+:)?([\w-]+) ?::(.*)")
_OPTION = re.compile(r"\s*:[\w-]+:(\s|$)")
_ROLE = re.compile(r":[\w:.+-]+:`[~!]?([^`]*?)(?:\s?<[^<>`]+>)?`")
# docutils has a directive of this name, which would drop the signature.
_CLASS = re.compile(r"^( *\.\. +)(?=class::)", re.MULTILINE)
_CODE = {"code", "code-block", "sourcecode", "doctest", "testcode", "productionlist", "math"}
_NOT_TEXT = {
    "toctree", "index", "include", "literalinclude", "raw", "highlight", "module", "currentmodule",
    "sectionauthor", "moduleauthor", "testsetup", "testcleanup", "tabularcolumns", "contents",
    "image", "meta", "autosummary", "program",
}  # fmt: skip
_TERMS = {
    "function", "method", "class", "classmethod", "staticmethod", "attribute", "property", "data",
    "exception", "decorator", "macro", "type", "member", "var", "struct", "option", "cmdoption",
    "envvar", "confval", "describe", "opcode", "coroutinefunction", "coroutinemethod",
}  # fmt: skip
_ARGUMENT_IS_NO_TEXT = {
    "only", "ifconfig", "cssclass", "rst-class", "container", "hlist", "glossary", "grid",
    "tab-set", "tabs", "default-domain",
}  # fmt: skip
_NUMERALS = {"loweralpha": "a", "upperalpha": "A", "lowerroman": "i", "upperroman": "I"}
_LEADS = {
    "versionadded": "New in version",
    "versionchanged": "Changed in version",
    "deprecated": "Deprecated since version",
}
_UNREAD = (nodes.Invisible, nodes.raw, nodes.decoration, nodes.label)


def rst_blocks(content: str, file: InputFile) -> list[Block]:
    limit = _settings().line_length_limit  # past it docutils would leave the document out
    for number, line in enumerate(content.splitlines(), 1):
        if len(line) > limit:
            raise InputError(f"{file.line(number)}: it has over {limit:,} characters. Wrap it.")
    try:
        return list(_Reader(_CLASS.sub(r"\1py:", content), 0, 0).blocks())
    except RecursionError:
        raise InputError(f"{file.name} nests its blocks too deeply. Flatten it.") from None


@functools.cache
def _settings() -> Any:
    settings = frontend.get_default_settings(Parser)  # and none from a docutils.conf
    settings.file_insertion_enabled = settings.raw_enabled = False
    settings.report_level = settings.halt_level = 5  # never
    settings.syntax_highlight = "none"
    return settings


class _Reader:
    def __init__(self, source: str, offset: int, depth: int) -> None:
        """`offset` lines of the file come before the source, and `depth` terms enclose it."""
        self._offset, self._depth, self._line = offset, depth, offset + 1
        self._tree: Any = utils.new_document("", copy.copy(_settings()))
        Parser().parse(source, self._tree)

    def blocks(self, parent: Any = None, level: int = 0) -> Iterator[Block]:
        for node in (self._tree if parent is None else parent).children:
            if line := node.get("line") or node.line:
                self._line = self._offset + line
            is_preamble = isinstance(node, nodes.field_list) and parent is None and not self._offset
            if not (isinstance(node, _UNREAD) or is_preamble or "contents" in node["classes"]):
                yield from self._of(node, level)

    def _of(self, node: Any, level: int) -> Iterator[Block]:
        if isinstance(node, nodes.section):
            yield Block("heading", self._text(node[0]), self._line, level + 1, node["ids"][0])
            yield from self.blocks(node, level + 1)
        elif isinstance(node, nodes.system_message):
            # What docutils could not read, such as a directive of Sphinx's, is quoted in full.
            for quoted in node.findall(nodes.literal_block):
                yield from self._directive(quoted.astext())
        elif isinstance(node, nodes.FixedTextElement):
            yield Block("code", node.astext(), self._line)
        elif isinstance(node, nodes.tgroup | nodes.option_list):
            rows: list[Any] = [
                row
                for part in node
                for row in (part.children if isinstance(node, nodes.tgroup) else [part])
            ]
            yield from table_blocks([list(map(self._cell, row)) for row in rows])
        elif isinstance(node, nodes.list_item | nodes.field | nodes.footnote | nodes.citation):
            yield from self._item(node, level)
        elif not isinstance(node, nodes.TextElement):
            yield from self.blocks(node, level)
        elif not (isinstance(node, nodes.title) and isinstance(node.parent, nodes.section)):
            yield Block("text", self._text(node), self._line)

    def _cell(self, cell: Any) -> Cell:
        is_option = isinstance(cell, nodes.option_group)
        text = cell.astext() if is_option else " ".join(one.text for one in self.blocks(cell))
        spans = (1 + cell.get(key, 0) for key in ("morecols", "morerows"))
        is_header = is_option or isinstance(cell.parent.parent, nodes.thead)
        return Cell(tidy(text), next(spans), next(spans), is_header, self._line)

    def _item(self, node: Any, level: int) -> Iterator[Block]:
        blocks, own, marker = list(self.blocks(node, level)), node.parent, "-"
        if isinstance(own, nodes.enumerated_list):
            own["next"] = (number := own.get("next", own.get("start", 1))) + 1
            marker = (
                own["prefix"] + numeral(number, _NUMERALS.get(own["enumtype"], "1")) + own["suffix"]
            )
        elif isinstance(node, nodes.field) and blocks:
            marker = f"- {blocks.pop(0).text}:"
        elif not isinstance(node, nodes.list_item):
            marker = f"[{' '.join(node['names']) or '#'}]"
        first = (
            blocks.pop(0) if blocks and blocks[0].kind == "text" else Block("text", "", self._line)
        )
        yield Block("item", f"{marker} {first.text}", first.number)
        yield from (one._replace(level=one.level + (one.kind == "item")) for one in blocks)

    def _directive(self, source: str) -> Iterator[Block]:
        first, _, rest = source.partition("\n")
        if not (found := _DIRECTIVE.match(first)):
            if not re.fullmatch(r".*\n?.*\n(\W)\1+\s*", source):  # a title, which is read anyway
                yield Block("code", source, self._line)
            return
        name, line = found[1].lower(), self._line
        if name in _NOT_TEXT:
            return
        head, _, body = textwrap.dedent(f"{rest}\n").partition("\n\n")
        if not rest.partition("\n")[0].strip():
            head, body = "", textwrap.dedent(rest)[1:]
        arguments = [
            one.strip() for one in (found[2], *head.splitlines()) if not _OPTION.match(one)
        ]
        lead, is_term = "\n".join(filter(None, arguments)), name in _TERMS
        offset = line + 1 + len(head.splitlines())
        if name in _CODE:
            yield Block("code", body.strip("\n") or lead, line)
        elif is_term:
            yield term_heading(lead, self._depth + 1, line)
            yield Block("text", lead, line)
        elif lead and name not in _ARGUMENT_IS_NO_TEXT:
            yield from _Reader(f"{_LEADS.get(name, '')} {lead}".strip(), line - 1, 0).blocks()
        if name not in _CODE and body.strip():
            yield from _Reader(body, offset, self._depth + is_term).blocks()
        if is_term:
            yield term_heading("", self._depth + 1)

    def _text(self, node: Any) -> str:
        return tidy(BREAK_IN_CHINESE.sub("", "".join(map(self._inline, node.children))))

    def _inline(self, node: Any) -> str:
        if isinstance(node, nodes.problematic):
            return _ROLE.sub(r"\1", node.astext())
        if isinstance(node, nodes.substitution_reference):
            return self._tree.substitution_defs.get(node["refname"], node).astext()[:200]
        if isinstance(node, nodes.footnote_reference | nodes.citation_reference):
            return f"[{node.get('refname', '#')}]"
        if isinstance(node, nodes.superscript | nodes.subscript):
            return (raised if isinstance(node, nodes.superscript) else lowered)(node.astext())
        return node.astext()
