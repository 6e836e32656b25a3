"""Which hits have the question's identifier, version or size, and which only a similar one."""

import re
import string
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rerank.text.codes import CHAIN, whole_code
from rerank.text.unicode import normalised

_FROM_A_DIGIT = re.compile(r"[0-9]\S*+")
_UNIT = r"(?:mc|[kmucdgt])?(?:[glmwv]|bps|hz|wh|ah|pa|mol)|[kmgt]b|iu|lbs?|oz|inch|ft|psi|dpi|px"
_AMOUNT = re.compile(  # a number with a unit, or any rate, such as 40mg/day
    rf"[0-9.-]++(?:[a-z]++(?:/[0-9.]*+[a-z]++)++|{_UNIT}"
    r"|[mu]?s|in|mph|kph|rpm|bar|fps|k?cal|sec|min|hrs?|days?)"
)
_SIZE = re.compile(rf"(?<![a-z0-9.,/-])([0-9]++(?:[.,][0-9]++)?)[ -]?({_UNIT})(?![a-z0-9/])")
# After one of these an amount is a bound, which answers a question about any other amount.
_BOUND = re.compile(
    r"(?:\b(?:max|min|limit|exceed|(?:up to|at most|at least|than|under|over|below|above|between"
    r"|bis|jusqu|hasta|até|fino)\b)|[<>≤≥]|最[多大高少小低]|超过|上限)[^.!?。\n]*$"
)
_SHAPES = str.maketrans(string.digits + string.ascii_lowercase, "9" * 10 + "a" * 26)
_DIGITS = re.compile("9+")
_SHORTEST_UNDOTTED = 5  # so that years and counts are no identifiers
_MOST_ASKED = 8
_CONTEXT, _BOUND_CONTEXT = 4, 60  # characters
_CHARACTERS_SEARCHED = 100_000  # of each text


class _Identifier(NamedTuple):
    typed: str
    whole: str
    shape: str  # "aa9a" for KX-1382-A, and "9 ml" for 750ml
    before: str = ""  # of bare figures, which may be amounts
    is_bound: bool = False


class IdentifierMatches:
    def __init__(self, query: str, texts: Iterable[str]) -> None:
        asked = (own for own in _identifiers(query) if not own.is_bound)
        self._asked = list(dict.fromkeys(asked))[:_MOST_ASKED]
        self._found = [list(_identifiers(text)) for text in texts] if self._asked else []

    def exact_and_similar(
        self, positions: Sequence[int]
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each form of identifier that these texts have both ways, yield two masks."""
        asked = {own.whole for own in self._asked}
        for shape in dict.fromkeys(own.shape for own in self._asked):
            alike = [[own for own in self._found[at] if own.shape == shape] for at in positions]
            exact = np.array([any(own.whole in asked for own in each) for each in alike])
            others = [bool(each) and not any(own.is_bound for own in each) for each in alike]
            if exact.any() and (similar := ~exact & others).any():
                yield exact, similar

    def only_similar(self) -> tuple[str, str] | None:
        """Return an identifier of the question that no text has, and one like it that some has."""
        every = [own for each in self._found for own in each]
        for asked in self._asked:
            alike = [own for own in every if (own.shape, own.before) == (asked.shape, asked.before)]
            # Notes on 3.11.4 are about 3.11.
            is_there = any(f"{own.whole}.".startswith(f"{asked.whole}.") for own in every)
            if alike and not is_there and not any(own.is_bound for own in alike):
                return asked.typed, alike[0].typed
        return None


def _identifiers(text: str) -> Iterator[_Identifier]:
    text, end = text[:_CHARACTERS_SEARCHED], 0
    text = (text if text.isascii() else normalised("NFKC", text)).lower()
    for rest in _FROM_A_DIGIT.finditer(text):
        start, end = max(end, text.rfind(" ", end, rest.start())), rest.end()
        for chain in CHAIN.finditer(text, start, end):
            typed, at = chain[0], chain.start()
            if size := _SIZE.match(text, at):
                is_bound = bool(_BOUND.search(text, max(0, at - _BOUND_CONTEXT), at))
                whole = f"{size[1].replace(',', '.')} {size[2]}"
                yield _Identifier(size[0], whole, f"9 {size[2]}", is_bound=is_bound)
            elif ("." in typed or len(typed) >= _SHORTEST_UNDOTTED) and not _AMOUNT.fullmatch(
                typed
            ):
                shape = _DIGITS.sub("9", (whole := whole_code(typed)).translate(_SHAPES))
                if "9" in shape:
                    before = "" if "a" in shape else text[max(0, at - _CONTEXT) : at]
                    yield _Identifier(typed, whole, shape, before)
