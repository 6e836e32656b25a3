"""The question as its hits spell it.

A fuzzy, prefix or n-gram search finds words that the question does not have, and the model would
see no match. So a word that no hit has gives way to the one that they do have.
"""

import itertools
import re
import string
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from rerank.text.chinese import HAN
from rerank.text.stems import stem_ids

HITS_READ = 25
_CHARACTERS_READ = 1_500  # of each hit
_MOST_WORDS = 32  # of the question
_SHORTEST, _SHORTEST_WITH_TWO_TYPOS = 4, 8  # letters
_LONGEST_WORD = 40
_STEM = 5  # letters that stand for a word in any of its forms
_BEST_HITS = 5

# A word, a number or an amount that stands alone. What is part of an identifier does not.
_LETTERS = rf"[^\W\d_{HAN}]"
_TOKEN = re.compile(
    rf"(?<![^\s\"'(“«¿¡{HAN}])"
    rf"(?:{_LETTERS}+(?:-{_LETTERS}+)?|\d+(?:[.,]\d+)?{_LETTERS}{{0,4}})"
    rf"(?=[\"')”».,:;!?？。]*(?:[\s{HAN}]|$))"
)
_BREAKS = (string.punctuation + string.whitespace).encode()
_SPACED = bytes.maketrans(_BREAKS, b" " * len(_BREAKS))


class Spelling(NamedTuple):
    query: str
    changes: list[tuple[str, str]]  # what was typed, and what took its place
    # Shares of the question: the words that still match no hit's, and of those the unknown ones.
    unmatched: float = 0
    unknown: float = 0


class _Hits:
    """The hits' words, as bytes: those are searched several times as fast as a list is made."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._texts = [text[:_CHARACTERS_READ] for text in texts]
        self._written = _encoded(f" {' | '.join(self._texts)} ")
        self._spaced = self._written.translate(_SPACED)
        self._joined = self._written.translate(None, _BREAKS)

    def have(self, phrase: str) -> bool:
        return b" %s " % _encoded(phrase).translate(_SPACED) in self._spaced

    def respaced(self, typed: str) -> str | None:
        """Return the same letters as a hit has them: in one word, or in two."""
        whole = typed.replace(" ", "").replace("-", "")
        if _encoded(whole).translate(None, _BREAKS) not in self._joined:
            return None
        cuts = (at for at in range(1, len(whole)) if not whole[at].isdigit())
        forms = [whole, *(f"{whole[:at]} {whole[at:]}" for at in cuts)]
        for ending, form in itertools.product(["", "s", "es"], forms):
            sought = _encoded(form + ending * whole.isalpha()).translate(_SPACED)
            if start := self._spaced.find(b" %s " % sought) + 1:
                # A plural is the same word, and so is a hyphen for a space.
                is_same = form == typed.replace("-", " ")
                return None if is_same else self._written[start : start + len(sought)].decode()
        return None

    def start_a_word_with(self, prefix: str) -> bool:
        return b" %s" % _encoded(prefix) in self._spaced

    def words(self) -> Iterator[list[str]]:
        for text in self._texts:
            words = _encoded(text).translate(_SPACED).decode().split()
            yield list(filter(str.isalpha, dict.fromkeys(words)))


def respelt(
    query: str,
    texts: Sequence[str],
    is_word: Callable[[str], bool],
    language: str = "en",
    hits_read: int | None = HITS_READ,
) -> Spelling:
    """`texts` are in the first stage's order. `is_word` tells a real word from a typo."""
    tokens = list(itertools.islice(_TOKEN.finditer(query), _MOST_WORDS))
    if not tokens:
        return Spelling(query, [])
    hits, changes, parts, done = _Hits(texts[:hits_read]), [], [], 0
    unmatched = []
    for token, following in itertools.zip_longest(tokens, tokens[1:]):
        if (start := token.start()) < done or len(token[0]) > _LONGEST_WORD:
            continue
        typed, new = query[start : following.end() if following else start], None
        if following and _may_be_one_word(token[0], following[0], typed):
            new = None if hits.have(typed) else hits.respaced(typed.lower())
        if not new and not hits.have(typed := token[0]):
            new = hits.respaced(typed.lower()) if _may_be_two_words(typed) else None
            if not new and typed.isalpha() and (typed[1:].islower() or query.isupper()):
                is_last = token.end() == len(query)
                new = _meant(typed.lower(), hits, is_word, language, is_last)
        if new and not _is_anywhere(typed, texts):
            parts += query[done:start], new
            changes.append((typed.lower(), new))
            done = start + len(typed)
        elif len(word := token[0]) >= _SHORTEST and not hits.start_a_word_with(word[:_STEM]):
            unmatched.append(word.lower())
    used = "".join(parts) + query[done:]
    unknown = [word for word in unmatched if word.isalpha() and not is_word(word)]
    return Spelling(used, changes, *(len("".join(own)) / len(used) for own in (unmatched, unknown)))


def _may_be_one_word(first: str, second: str, both: str) -> bool:
    if both != f"{first} {second}" or "-" in first or not second.isalpha():
        return False
    return first[-1].isdigit() or len(both) > _SHORTEST


def _may_be_two_words(word: str) -> bool:
    return word[-1].isalpha() and (word[0].isdigit() or len(word) >= _SHORTEST)


def _meant(
    word: str, hits: _Hits, is_word: Callable[[str], bool], language: str, is_last: bool
) -> str | None:
    """Return the hits' word that this one begins, or misspells. The best hits count most."""
    is_real = is_word(word)
    may_begin = (is_last or not is_real) and hits.start_a_word_with(word)
    may_be_typo = not is_real and len(word) >= _SHORTEST
    if not (may_be_typo or (may_begin and is_last)):
        return None
    from rapidfuzz.distance import OSA  # late, as most questions need no correction

    each, votes = list(hits.words()), Counter[str]()
    edits = may_be_typo * (1 + (len(word) >= _SHORTEST_WITH_TWO_TYPOS))
    # "car" is no start of "card" unless the search says so, by what it puts first.
    best = each[:_BEST_HITS]
    if is_real and 2 * sum(any(o.startswith(word) for o in own) for own in best) <= len(best):
        return None
    distances = {
        other: 1 if other.startswith(word) else OSA.distance(word, other, score_cutoff=edits)
        for other in set().union(*each)
        if not word.startswith(other)  # which the model matches as it is
    }
    # Two edits at the start make another word, as from "minimize" to "unminimize".
    close = {
        other: distance
        for other, distance in distances.items()
        if other.startswith(word) or distance <= min(edits, 1 + (other[0] == word[0]))
    }
    for rank, own in enumerate(each, 1):
        votes.update({other: 1 / rank for other in own if other in close})
    stem, *stems = stem_ids([word, *votes], language).tolist()
    if not votes or stem in stems:
        return None
    return max(votes, key=lambda other: (-close[other], votes[other]))


def _is_anywhere(typed: str, texts: Sequence[str]) -> bool:
    """A hit that has the words as they were typed, however far down, shows that they were meant."""
    sought = b" %s " % _encoded(typed).translate(_SPACED)
    return any(sought in _encoded(f" {text} ").translate(_SPACED) for text in texts)


def _encoded(text: str) -> bytes:
    return text.lower().encode(errors="replace")
