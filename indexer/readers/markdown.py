"""Markdown and MDX, as the rendered page shows them."""

import functools
import re
from collections import Counter
from collections.abc import Sequence
from html import escape
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock, html_block
from markdown_it.rules_core import StateCore
from markdown_it.token import Token
from mdit_py_plugins.admon import admon_plugin
from mdit_py_plugins.footnote import footnote_plugin

from rerank.indexer.readers.exports import is_draft
from rerank.indexer.readers.html_tree import fragment_blocks
from rerank.indexer.readers.inline import STAR
from rerank.indexer.readers.rows import InputFile
from rerank.text.blocks import Block
from rerank.text.chinese import BREAK_IN_CHINESE

# Not any text between two rules, which would be lost.
_FRONT_MATTER = re.compile(
    r"---\n(?:#[^\n]*\n|\n)*[\w-]+:.*?\n(?:---|\.\.\.)$|\+\+\+\n.*?^\+\+\+$", re.S | re.M
)
_SETTING = re.compile(r"^(\w+)(?::| *=) *(?:\"(.*)\"|'(.*)'|(.*?))(?: +#.*)?$", re.MULTILINE)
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
# Its comments, its modules and its components' tags.
_UNSEEN_IN_MDX = re.compile(
    r"(`[^`]*`)|\{/\*(?:(?!\{/\*).)*?\*/\}|\A(?:import|export)\s.*|</?[A-Z](?:=>|[^<>])*+>",
    re.DOTALL | re.MULTILINE,
)
# What site generators add: Hugo's shortcodes, Liquid's and Markdoc's tags, the marks around an
# admonition, and a place for the contents.
_TEMPLATE_TAG = re.compile(
    r"(?P<code>`[^`]*`)|\{\{[<%](?P<hugo>[^{}]*)[>%]\}\}|\{%(?P<liquid>[^{}]*)%\}"
    r"|^ *:::+\w*|^\[\[?_?(?i:toc)_?\]\]?$",
    re.MULTILINE,
)
_SHOWN_ARGUMENT = re.compile(r'\b(text|title|name|label|caption|question|summary)="([^"]+)"')
_LISTING = re.compile(r"^( *)\{(?:\{[<%]|%)[- ]*(?:/|end)?highlight\b.*\}$", re.MULTILINE)


def markdown_blocks(content: str, file: InputFile) -> list[Block] | None:
    """Return None for a draft."""
    content = "\n".join(map(str.rstrip, content.rstrip("\x1a").split("\n")))  # DOS's end mark
    matter = found[0] if (found := _FRONT_MATTER.match(content)) else ""
    settings = {name: "".join(values) for name, *values in reversed(_SETTING.findall(matter))}
    in_drafts = file.path is not None and file.path.parent.name == "_drafts"  # as Jekyll has it
    if (in_drafts or is_draft(settings)) and file.leaves_out(file.name, "draft"):
        return None
    parser, definitions = _parser(file.format == "mdx"), dict[str, Any]()
    tokens = parser.parse(_LISTING.sub(r"\1~~~~", content[len(matter) :]), definitions)
    _prepare(tokens, matter.count("\n"))
    blocks = fragment_blocks(parser.renderer.render(tokens, parser.options, definitions))
    return [Block("heading", settings.get("title", ""), level=1), *blocks]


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
                token.attrSet(*_anchor(tokens[at + 1].children or [], slugs))


def _anchor(heading: list[Token], slugs: Counter[str]) -> tuple[str, str]:
    """Take out the id that a heading states, or else make the one that GitHub would give it."""
    if heading and (stated := _STATED_ID.search(heading[-1].content)):
        heading[-1].content = heading[-1].content[: stated.start()]
        return "id", stated[1]
    text = "".join(one.content for one in heading if one.type in ("text", "code_inline"))
    slug = re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-")
    slugs[slug] += 1
    return "data-slug", slug if slugs[slug] == 1 else f"{slug}-{slugs[slug] - 1}"


def _raw_block(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Only these kinds of HTML are blocks, so that Markdown inside any other is still read."""
    opens = _RAW_START.match(state.src, state.bMarks[start] + state.tShift[start])
    return bool(opens) and html_block(state, start, end, silent)


def _before_inline(state: StateCore, is_mdx: bool) -> None:
    for token in state.tokens:
        if token.type == "inline":
            text = _UNSEEN_IN_MDX.sub(r"\1", token.content) if is_mdx else token.content
            token.content = BREAK_IN_CHINESE.sub("", _TEMPLATE_TAG.sub(_shown, text))


def _shown(tag: re.Match[str]) -> str:
    """What a tag names, such as a term or a tab, is text."""
    if argument := _SHOWN_ARGUMENT.search(tag["hugo"] or tag["liquid"] or ""):
        is_label = tag.string[tag.start() - 1 : tag.start()] in "\n" and argument[1] != "text"
        return argument[2] + ": " * (is_label and argument[2][-1].isalnum())
    return tag["code"] or ""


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
