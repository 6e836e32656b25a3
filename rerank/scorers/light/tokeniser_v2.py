"""Format 2's tokeniser, whose words also know the whole that they are part of.

`KX-1382-A` is three words and `保修` is two, so their parts still match. Each is written as its
part, a space and its whole: "1382 kx1382a". A whole is a code, or a Chinese word of the lexicon.
"""

import functools
import itertools
import re
from collections.abc import Iterator

from rerank.scorers.light.lexicon import Lexicon
from rerank.scorers.light.tokeniser import Tokeniser
from rerank.text.chinese import HAN
from rerank.text.codes import whole_code
from rerank.text.sentences import Span

LONGEST_HAN_WORD = 4
COMMON_HAN = range(0x4E00, 0xA000)
_LONGEST_CODE = 64
_CACHED_TOKENS, _LONGEST_CACHED = 20_000, 30

_NARROW = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}  # full-width ASCII
_PART = re.compile(rf"[0-9]+|(?:[^\W_0-9{HAN}]+[\u0300-\u036f]*)++")
_PIECE = re.compile(
    rf"(?P<han>[{HAN}]+)|[?$%]"
    r"|(?P<dot>(?<![^\s(/\u3000-\U0010ffff])\.)?"  # as in ".NET"
    rf"(?P<chain>(?:{_PART.pattern})(?:[-._/]?(?:{_PART.pattern}))*+)(?P<mark>\+\+|#)?"
)
_DIGIT = re.compile("[0-9]")

_Word = tuple[int, int, str]  # a part's start and end, and its whole or ""


class WholesTokeniser(Tokeniser):
    format_version = 2

    def __init__(self, lexicon: Lexicon) -> None:
        super().__init__(lexicon)
        forms = ((ord(old), ord(new)) for old, new in lexicon.aliases.items())
        self.simplified = {old: new for old, new in forms if old in COMMON_HAN}
        self._cached = functools.lru_cache(_CACHED_TOKENS)(self._words)

    def words(self, text: str) -> list[str]:
        found = (
            self._cached(token) if len(token) <= _LONGEST_CACHED else self._words(token)
            for token in text.split()
        )
        return list(itertools.chain.from_iterable(found))

    def spans(self, text: str) -> list[Span]:
        return [(start, end) for start, end, _ in self._read(text)]

    def _words(self, text: str) -> list[str]:
        if text.isascii() and text.isalpha():
            return [text.lower()]
        return [f"{text[start:end]} {whole}".rstrip() for start, end, whole in self._read(text)]

    def _read(self, text: str) -> Iterator[_Word]:
        if not text.isascii():
            (text,) = self.lexicon.with_plain_marks([text.translate(_NARROW)])
        for piece in _PIECE.finditer(text):
            if piece["han"]:
                yield from self._han_words(piece[0].translate(self.simplified), piece.start())
            elif piece["chain"]:
                yield from _chain_words(piece)
            else:
                yield *piece.span(), ""

    def _han_words(self, run: str, offset: int) -> Iterator[_Word]:
        """Take the longest word of the lexicon, from the left."""
        start, known = 0, self.lexicon.rows
        while start < len(run):
            size = min(LONGEST_HAN_WORD, len(run) - start)
            while size > 1 and run[start : start + size] not in known:
                size -= 1
            whole = run[start : start + size] if size > 1 else ""
            for at in range(offset + start, offset + start + size):
                yield at, at + 1, whole
            start += size


def _chain_words(piece: re.Match[str]) -> Iterator[_Word]:
    """A chain with a digit is one code. In any other, only a part with a dot or a mark is one."""
    chain, (first, last) = piece["chain"], piece.span("chain")
    may_be_code = chain.isascii() and len(chain) <= _LONGEST_CODE
    code = ""
    if may_be_code and _DIGIT.search(chain):
        code = whole_code(chain)
    for part in _PART.finditer(piece.string, first, last):
        dot = piece["dot"] or "" if part.start() == first else ""
        mark = piece["mark"] or "" if part.end() == last else ""
        marked = f"{dot}{part[0].lower()}{mark}" if may_be_code and (dot or mark) else ""
        yield *part.span(), code or marked
