"""Which hits have the question's version or part code, and which have only another like it."""

import re
import string
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rerank.ranking.blend import GAP, Values
from rerank.text.codes import whole_code

_CHAIN_WITH_DIGIT = re.compile(
    r"(?<![a-z0-9])(?=[a-z._/-]{0,32}+[0-9])[a-z0-9]++(?:[-._/][a-z0-9]++)*+"
)
_SHAPES = str.maketrans(string.digits + string.ascii_lowercase, "9" * 10 + "a" * 26)
_DIGITS = re.compile("9+")
_SHORTEST_UNDOTTED = 5  # so that years and counts are no codes
_MOST_CODES = 8  # of a question
_CONTEXT = 4  # characters
_CHARACTERS_SEARCHED = 100_000  # of each text


class _Code(NamedTuple):
    typed: str
    whole: str
    shape: str  # "aa9a" for KX-1382-A
    before: str  # of bare figures, which may be amounts


class CodeMatches:
    def __init__(self, query: str, texts: Iterable[str]) -> None:
        self._asked = list(dict.fromkeys(_codes(query)))[:_MOST_CODES]
        self._found = [list(_codes(text)) for text in texts] if self._asked else []

    def __bool__(self) -> bool:
        """Whether the question has a code."""
        return bool(self._asked)

    def penalties(self, positions: Sequence[int], logits: Values) -> Values:
        """Return what puts near misses below the best exact match, for those texts' logits."""
        added, asked = np.zeros_like(logits), {code.whole for code in self._asked}
        for shape in dict.fromkeys(code.shape for code in self._asked):
            alike = [
                {own.whole for own in self._found[at] if own.shape == shape} for at in positions
            ]
            exact = np.array([not asked.isdisjoint(wholes) for wholes in alike])
            near = ~exact & list(map(bool, alike))
            if exact.any() and near.any():
                now = logits + added
                added[near] -= max(0, now[near].max() + GAP - now[exact].max())
        return added

    def only_near_miss(self) -> tuple[str, str] | None:
        """Return a code of the question that no text has, and one like it that a text does have."""
        every = [own for codes in self._found for own in codes]
        for code in self._asked:
            # Notes on 3.11.4 are about 3.11.
            if not any(f"{own.whole}.".startswith(f"{code.whole}.") for own in every):
                for own in every:
                    if (own.shape, own.before) == (code.shape, code.before):
                        return code.typed, own.typed
        return None


def _codes(text: str) -> Iterator[_Code]:
    for chain in _CHAIN_WITH_DIGIT.finditer(text := text[:_CHARACTERS_SEARCHED].lower()):
        if "." in (typed := chain[0]) or len(typed) >= _SHORTEST_UNDOTTED:
            shape = _DIGITS.sub("9", (whole := whole_code(typed)).translate(_SHAPES))
            before = "" if "a" in shape else text[max(0, chain.start() - _CONTEXT) : chain.start()]
            if "9" in shape:
                yield _Code(typed, whole, shape, before)
