"""Which hits have the question's version or part code, and which have only another like it."""

import re
import string
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rerank.text.codes import CHAIN, whole_code
from rerank.text.unicode import normalised

_FROM_A_DIGIT = re.compile(r"[0-9]\S*+")
_AMOUNT = re.compile(  # a number with a unit, or any rate, such as 40mg/day
    r"[0-9.-]++(?:[a-z]++(?:/[0-9.]*+[a-z]++)++|(?:mc|[kmucdgt])?(?:[glmswv]|b|bps|hz|wh|ah|pa|mol)"
    r"(?<![0-9]b)|iu|lbs?|oz|in|inch|ft|mph|kph|rpm|psi|bar|dpi|px|fps|k?cal|sec|min|hrs?|days?)"
)
_SHAPES = str.maketrans(string.digits + string.ascii_lowercase, "9" * 10 + "a" * 26)
_DIGITS = re.compile("9+")
_SHORTEST_UNDOTTED = 5  # so that years and counts are no codes
_MOST_CODES = 8  # of a question
_CONTEXT = 4  # characters
_CHARACTERS_SEARCHED = 100_000  # of each text


class _Identifier(NamedTuple):
    typed: str
    whole: str
    shape: str  # "aa9a" for KX-1382-A
    before: str  # of bare figures, which may be amounts


class IdentifierMatches:
    def __init__(self, query: str, texts: Iterable[str]) -> None:
        self._asked = list(dict.fromkeys(_codes(query)))[:_MOST_CODES]
        self._found = [list(_codes(text)) for text in texts] if self._asked else []

    def exact_and_similar(
        self, positions: Sequence[int]
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each form of code that these texts have both ways, yield two masks over them."""
        asked = {code.whole for code in self._asked}
        for shape in dict.fromkeys(code.shape for code in self._asked):
            alike = [
                {own.whole for own in self._found[at] if own.shape == shape} for at in positions
            ]
            exact = np.array([not asked.isdisjoint(wholes) for wholes in alike])
            if exact.any() and (near := ~exact & list(map(bool, alike))).any():
                yield exact, near

    def only_similar(self) -> tuple[str, str] | None:
        """Return a code of the question that no text has, and one like it that a text does have."""
        every = [own for codes in self._found for own in codes]
        for code in self._asked:
            # Notes on 3.11.4 are about 3.11.
            if not any(f"{own.whole}.".startswith(f"{code.whole}.") for own in every):
                for own in every:
                    if (own.shape, own.before) == (code.shape, code.before):
                        return code.typed, own.typed
        return None


def _codes(text: str) -> Iterator[_Identifier]:
    text, end = text[:_CHARACTERS_SEARCHED], 0
    text = (text if text.isascii() else normalised("NFKC", text)).lower()
    for rest in _FROM_A_DIGIT.finditer(text):
        start, end = max(end, text.rfind(" ", end, rest.start())), rest.end()
        for chain in CHAIN.finditer(text, start, end):
            typed, at = chain[0], chain.start()
            if ("." in typed or len(typed) >= _SHORTEST_UNDOTTED) and not _AMOUNT.fullmatch(typed):
                shape = _DIGITS.sub("9", (whole := whole_code(typed)).translate(_SHAPES))
                if "9" in shape:
                    before = "" if "a" in shape else text[max(0, at - _CONTEXT) : at]
                    yield _Identifier(typed, whole, shape, before)
