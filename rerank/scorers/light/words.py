"""The words that the light models read: runs of letters and digits, and single Han characters."""

import re
import string
import unicodedata

from rerank.text.chinese import HAN
from rerank.text.unicode import normalised

_SIGNS = "?$%"  # they mark the end of a FAQ's question, and the kind of a number
_WORD = re.compile(rf"[{HAN}{_SIGNS}？＄％]|(?:[^\W_{HAN}]+[\u0300-\u036f]*)++")
_ASCII_WORDS = str.maketrans(
    {
        character: character.lower()
        if character in string.ascii_letters + string.digits + _SIGNS
        else " "
        for character in map(chr, range(128))
    }
)
_ACCENTS = re.compile("[\u0300-\u036f]")


def split_words(text: str) -> list[str]:
    """Return the words at `word_spans(text)`, in either case: `fold` makes them comparable."""
    if not text.isascii():
        return _WORD.findall(text)
    spaced = text.translate(_ASCII_WORDS)  # several times as fast as the pattern
    return spaced.replace("?", " ? ").replace("$", " $ ").replace("%", " % ").split()


def word_spans(text: str) -> list[tuple[int, int]]:
    return [word.span() for word in _WORD.finditer(text)]


def fold(word: str) -> str:
    """Drop case, accents and width."""
    if word.isascii():
        return word.lower()
    return _ACCENTS.sub("", normalised("NFKD", word).casefold())


def script_of(character: str) -> str:
    """Name a letter's script as Unicode does: LATIN, CJK, CYRILLIC and so on."""
    return unicodedata.name(fold(character)[:1] or " ", "UNKNOWN").partition(" ")[0]
