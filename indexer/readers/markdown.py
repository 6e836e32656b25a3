"""Markdown and MDX, as the rendered page shows them."""

import functools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from html import escape
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock, html_block
from markdown_it.rules_core import StateCore
from markdown_it.token import Token
from mdit_py_plugins.admon import admon_plugin
from mdit_py_plugins.footnote import footnote_plugin

from rerank.indexer.readers.html_tree import fragment_blocks
from rerank.indexer.readers.inline import STAR
from rerank.indexer.readers.rows import InputFile
from rerank.text.blocks import Block
from rerank.text.chinese import BREAK_IN_CHINESE

# Not any text between two rules, which would be lost.
_FRONT_MATTER = re.compile(r"---\n[\w-]+:.*?\n(?:---|\.\.\.)\n|\+\+\+\n.*?^\+\+\+\n", re.S | re.M)
_TITLE_KEY = re.compile(r"^title(?::| *=)(.*)", re.MULTILINE)
_STATED_ID = re.compile(r"\\?\{:? *#([^\s{}]+)[^{}]*\}$")
_RAW_START = re.compile(r"<!--|<(?:script|style|pre)[\s>]")
_TAG = re.compile(r"<(/?)([\w:-]+)")
_NEED_NO_END = {
    "br",
    "img",
    "hr",
    "p",
    "li",
    "tr",
    "td",
    "th",
    "source",
    "input",
    "wbr",
    "col",
    "a",
}
# Its comments, modules, components' tags and the marks around an admonition.
_UNSEEN_IN_MDX = re.compile(
    r"(`[^`]*`)|\{/\*(?:(?!\{/\*).)*?\*/\}|\A(?:import|export)\s.*"
    r"|</?[A-Z](?:=>|[^<>])*+>|^ *:::\w*",
    re.DOTALL | re.MULTILINE,
)


def markdown_blocks(content: str, file: InputFile) -> Iterator[Block]:
    start = line = 0
    if matter := _FRONT_MATTER.match(content):
        start, line = matter.end(), matter[0].count("\n")
        if title := _TITLE_KEY.search(matter[0]):
            yield Block("heading", title[1].strip().strip("\"'"), level=1)
    parser, definitions = _parser(file.format == "mdx"), dict[str, Any]()
    _prepare(tokens := parser.parse(content[start:], definitions), line)
    yield from fragment_blocks(parser.renderer.render(tokens, parser.options, definitions))


def _prepare(tokens: Sequence[Token], lines_before: int) -> None:
    raw = [one for token in tokens for one in token.children or [token] if "html" in one.type]
    ended = {name.lower() for one in raw for end, name in _TAG.findall(one.content) if end}
    for one in raw:  # List<String> is text, and a comment or a script left open would hide the rest
        tag = _TAG.match(source := one.content.lstrip())
        if not (tag[2].lower() in ended | _NEED_NO_END if tag else "-->" in source):
            one.content = escape(one.content)
    slugs = Counter[str]()
    for at, token in enumerate(tokens):
        if token.map:
            token.attrSet("data-line", lines_before + token.map[0] + 1)
        if token.type == "heading_open" and token.map:
            # One in a quotation or a list is its text. Under several lines, dashes are a rule.
            if token.level or token.map[1] - token.map[0] > 2:
                token.tag = tokens[at + 2].tag = "p"
            else:
                token.attrSet("id", _anchor(tokens[at + 1].children or [], slugs))


def _anchor(heading: list[Token], slugs: Counter[str]) -> str:
    """Take out the id that a heading states, or else make the one that GitHub would give it."""
    if heading and (stated := _STATED_ID.search(heading[-1].content)):
        heading[-1].content = heading[-1].content[: stated.start()]
        return stated[1]
    text = "".join(one.content for one in heading if one.type in ("text", "code_inline"))
    slug = re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-")
    slugs[slug] += 1
    return slug if slugs[slug] == 1 else f"{slug}-{slugs[slug] - 1}"


def _raw_block(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Only these kinds of HTML are blocks, so that Markdown inside any other is still read."""
    opens = _RAW_START.match(state.src, state.bMarks[start] + state.tShift[start])
    return bool(opens) and html_block(state, start, end, silent)


def _before_inline(state: StateCore, is_mdx: bool) -> None:
    for token in state.tokens:
        if token.type == "inline":
            text = _UNSEEN_IN_MDX.sub(r"\1", token.content) if is_mdx else token.content
            token.content = BREAK_IN_CHINESE.sub("", text)


@functools.cache
def _parser(is_mdx: bool) -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"maxNesting": 100}).enable(["table", "strikethrough"])
    parser.disable(["code"] * is_mdx).use(admon_plugin)  # in MDX an indented line is not code
    parser.use(footnote_plugin, inline=False, move_to_end=False, always_match_refs=True)
    parser.block.ruler.at("html_block", _raw_block, {"alt": ["paragraph", "blockquote"]})
    parser.core.ruler.before("inline", "ours", functools.partial(_before_inline, is_mdx=is_mdx))
    forms = {
        "em_open": STAR, "em_close": STAR, "strong_open": 2 * STAR, "strong_close": 2 * STAR,
        "footnote_ref": "[{label}]", "footnote_reference_open": "<li data-mark='[{label}]'>",
        "footnote_reference_close": "</li>", "fence": "<pre data-line={line}>\n{code}</pre>",
    }  # fmt: skip

    def render(_: Any, tokens: list[Token], at: int, *unused: Any) -> str:
        token = tokens[at]
        label, line = escape(token.meta.get("label", "")), token.attrGet("data-line")
        return forms[token.type].format(label=label, line=line, code=escape(token.content))

    for name in forms:
        parser.add_render_rule(name, render)
    return parser
