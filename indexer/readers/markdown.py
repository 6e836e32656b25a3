"""Markdown, cut into passages under its headings."""

import functools
import itertools
import re
from collections.abc import Iterator

from markdown_it import MarkdownIt
from markdown_it.token import Token
from mdit_py_plugins.front_matter import front_matter_plugin

from rerank.errors import InputError
from rerank.indexer.limits import MAX_RECORD_CHARACTERS, TOO_LONG
from rerank.indexer.readers.decoding import DecodedText
from rerank.indexer.readers.prose import LONGEST_PASSAGE, Passage, decodable_lines
from rerank.indexer.readers.rows import InputFile, Row

# Under one heading, paragraphs join until a passage is this long.
_PASSAGE_CHARACTERS = 1_000
_CHARACTERS_PER_PARSE = 250_000

# The plugin would take any text between two rules for front matter, and so lose it.
_FRONT_MATTER_START = re.compile(r"---[ \t]*\n[\w-]+:")
_TITLE_KEY = re.compile(r"title:(.*)")
_DIVIDING_BLOCKS = ("front_matter", "heading_open", "hr")
_HEADING_LEVELS = {f"h{level}": level for level in range(1, 7)}


def read_markdown(text: DecodedText, file: InputFile, document: str) -> Iterator[Row]:
    passage = Passage(file, document)
    for number, line, kind in _markdown_lines(text, file):
        if kind in _HEADING_LEVELS:
            yield from passage.start_section(_HEADING_LEVELS[kind], line)
        elif kind == "front_matter":
            if title := _TITLE_KEY.match(line):
                passage.headings.setdefault(1, title[1].strip().strip("\"'"))
        else:
            passage.add(number, "" if kind == "hr" else line)
            if kind != "fence" and passage.size > (
                LONGEST_PASSAGE if line else _PASSAGE_CHARACTERS
            ):
                yield from passage.finish()
    yield from passage.start_section(0, "")


def _markdown_lines(text: DecodedText, file: InputFile) -> Iterator[tuple[int, str, str]]:
    """Yield each line's number, its text and the kind of its block. A heading gives its title.

    markdown-it does not stream, so a long file is parsed in parts that end between blocks.
    """
    lines = decodable_lines(text, file)
    held: list[tuple[int, str]] = []
    front_matter = bool(_FRONT_MATTER_START.match(text.head))
    size, finished = 0, False
    while not finished:
        if size > MAX_RECORD_CHARACTERS + LONGEST_PASSAGE:
            raise InputError(f"{file.line(held[0][0])}: {TOO_LONG}.")
        enough, finished = 2 * size + _CHARACTERS_PER_PARSE, True
        for number, line in lines:
            held.append((number, line))
            if (size := size + len(line) + 1) > enough:
                finished = False
                break
        tokens = _parser(front_matter).parse("".join(f"{line}\n" for _, line in held))
        end = len(held) if finished else _last_block_start(tokens, len(held))
        yield from _classified(held[:end], tokens)
        held, front_matter = held[end:], False
        size = sum(len(line) + 1 for _, line in held)


def _last_block_start(tokens: list[Token], lines: int) -> int:
    """The last block may go on in the next part. Only code is kept whole at any length."""
    starts = [token.map[0] for token in tokens if token.map and token.level == 0]
    return starts[-1] if starts and (starts[-1] or tokens[-1].type == "fence") else lines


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


@functools.cache
def _parser(front_matter: bool) -> MarkdownIt:
    # Blocks only, with HTML as text: a passage is the file's own lines.
    parser = MarkdownIt("commonmark", {"html": False}).enable("table").disable("inline")
    return parser.use(front_matter_plugin) if front_matter else parser
