"""Markdown and MDX, cut into passages under its headings."""

import functools
import itertools
import re
from collections import Counter
from collections.abc import Iterator

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock, html_block
from markdown_it.token import Token
from mdit_py_plugins.front_matter import front_matter_plugin

from rerank.errors import InputError
from rerank.indexer.limits import MAX_RECORD_CHARACTERS, TOO_LONG
from rerank.indexer.readers.decoding import DecodedText
from rerank.indexer.readers.prose import LONGEST_PASSAGE, USUAL_PASSAGE, Passage, decodable_lines
from rerank.indexer.readers.rows import InputFile, Row

_CHARACTERS_PER_PARSE = 250_000

# The plugin would take any text between two rules for front matter, and so lose it.
_FRONT_MATTER_START = re.compile(r"---[ \t]*\n[\w-]+:|\+\+\+[ \t]*\n(?s:.*?)^\+\+\+", re.MULTILINE)
_TITLE_KEY = re.compile(r"title(?::| *=)(.*)")
_STATED_ID = re.compile(r"\\?\{:? *#([^\s{}]+)[^{}]*\}$")
_UNSEEN_START = re.compile(r"<!--|<(?:script|style)[\s>]")
_UNSEEN = re.compile(
    r"(?P<code>`[^`]*`)|<!--(?:(?!<!--).)*?-->|\A<(?:script|style)[\s>].*?</(?:script|style)>",
    re.DOTALL,
)
# Also its comments, modules, components' tags and the marks around an admonition.
_UNSEEN_IN_MDX = re.compile(
    rf"{_UNSEEN.pattern}|\{{/\*(?:(?!\{{/\*).)*?\*/\}}|\A(?:import|export)\s.*"
    r"|</?[A-Z](?:=>|[^<>])*+>|^ *:::\w*",
    re.DOTALL | re.MULTILINE,
)
_DIVIDING_BLOCKS = ("front_matter", "heading_open", "hr")
_WHOLE = ("fence", "html_block")
_HEADING_LEVELS = {f"h{level}": level for level in range(1, 7)}


def read_markdown(text: DecodedText, file: InputFile, document: str) -> Iterator[Row]:
    passage = Passage(file, document)
    slugs: Counter[str] = Counter()
    for number, line, kind in _markdown_lines(text, file):
        if kind in _HEADING_LEVELS:
            yield from passage.start_section(_HEADING_LEVELS[kind], *_with_anchor(line, slugs))
        elif kind == "front_matter":
            if title := _TITLE_KEY.match(line):
                passage.headings.setdefault(1, title[1].strip().strip("\"'"))
        else:
            passage.add(number, "" if kind == "hr" else line)
            if kind != "fence" and passage.size > (LONGEST_PASSAGE if line else USUAL_PASSAGE):
                yield from passage.finish()
    yield from passage.start_section(0, "")


def _with_anchor(heading: str, slugs: Counter[str]) -> tuple[str, str]:
    """Return its title, and the id that it states or else the one that GitHub would give it."""
    if stated := _STATED_ID.search(heading):
        return heading[: stated.start()].rstrip(), stated[1]
    slug = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
    slugs[slug] += 1
    return heading, slug if slugs[slug] == 1 else f"{slug}-{slugs[slug] - 1}"


def _markdown_lines(text: DecodedText, file: InputFile) -> Iterator[tuple[int, str, str]]:
    """Yield each line's number, its text and the kind of its block. A heading gives its title.

    markdown-it does not stream, so a long file is parsed in parts that end between blocks.
    """
    lines = decodable_lines(text, file)
    held: list[tuple[int, str]] = []
    front_matter = bool(_FRONT_MATTER_START.match(text.head))
    if front_matter and text.head.startswith("+"):
        lines = _with_dashes(lines)
    size, finished, is_mdx = 0, False, file.format == "mdx"
    while not finished:
        if size > MAX_RECORD_CHARACTERS + LONGEST_PASSAGE:
            raise InputError(f"{file.line(held[0][0])}: {TOO_LONG}.")
        enough, finished = 2 * size + _CHARACTERS_PER_PARSE, True
        for number, line in lines:
            held.append((number, line))
            if (size := size + len(line) + 1) > enough:
                finished = False
                break
        tokens = _parser(front_matter, is_mdx).parse("".join(f"{line}\n" for _, line in held))
        end = len(held) if finished else _last_block_start(tokens, len(held))
        yield from _classified(_without_unseen(held[:end], tokens, is_mdx), tokens)
        held, front_matter = held[end:], False
        size = sum(len(line) + 1 for _, line in held)


def _last_block_start(tokens: list[Token], lines: int) -> int:
    """The last block may go on in the next part. Code and comments are whole at any length."""
    starts = [token.map[0] for token in tokens if token.map and token.level == 0]
    return starts[-1] if starts and (starts[-1] or tokens[-1].type in _WHOLE) else lines


def _classified(
    lines: list[tuple[int, str]], tokens: list[Token]
) -> Iterator[tuple[int, str, str]]:
    kinds: dict[int, str] = {}
    titles: dict[int, str] = {}
    for token, following in itertools.zip_longest(tokens, tokens[1:]):
        # A heading or a rule inside a quotation or a list is part of that block's text.
        if token.type == "fence" or (token.level == 0 and token.type in _DIVIDING_BLOCKS):
            start, end = token.map or (0, 0)
            if token.type != "heading_open":
                kinds |= dict.fromkeys(range(start, end), token.type)
            elif end - start <= 2:
                kinds |= {end - 1: "underline", start: token.tag}
                titles[start] = following.content
            elif token.markup == "-":  # under several lines, dashes are meant as a rule
                kinds[end - 1] = "hr"
    for at, (number, line) in enumerate(lines):
        if kinds.get(at) != "underline":
            yield number, titles.get(at, line), kinds.get(at, "text")


def _without_unseen(
    lines: list[tuple[int, str]], tokens: list[Token], is_mdx: bool
) -> list[tuple[int, str]]:
    """Take out what a reader of the rendered page would not see. Code is left as it is."""
    texts = [line for _, line in lines]
    unseen = _UNSEEN_IN_MDX if is_mdx else _UNSEEN

    def blank(found: re.Match[str]) -> str:
        return found["code"] or "\n" * found[0].count("\n")

    for token in tokens:
        if token.map and token.type in ("inline", "html_block"):
            span = slice(*token.map)
            if texts[span] and unseen.search(source := "\n".join(texts[span])):
                texts[span] = map(str.rstrip, unseen.sub(blank, source).split("\n"))
                token.content = unseen.sub(blank, token.content).strip()
    return [(number, text) for (number, _), text in zip(lines, texts, strict=True)]


def _with_dashes(lines: Iterator[tuple[int, str]]) -> Iterator[tuple[int, str]]:
    """The plugin knows only YAML's marks, and not TOML's."""
    marks = 0
    for number, line in lines:
        marks += line == "+++"
        yield number, "---" if line == "+++" and marks <= 2 else line


def _unseen_block(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Only these kinds of HTML are blocks. Any other stays text, with the headings inside it."""
    opens = _UNSEEN_START.match(state.src, state.bMarks[start] + state.tShift[start])
    return bool(opens) and html_block(state, start, end, silent)


@functools.cache
def _parser(front_matter: bool, is_mdx: bool) -> MarkdownIt:
    # Blocks only: a passage is the file's own lines. In MDX an indented line is not code.
    parser = MarkdownIt("commonmark").enable("table").disable(["inline", *["code"] * is_mdx])
    parser.block.ruler.at("html_block", _unseen_block, {"alt": ["paragraph", "blockquote"]})
    return parser.use(front_matter_plugin) if front_matter else parser
