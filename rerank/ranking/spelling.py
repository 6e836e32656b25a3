"""The question as its hits spell it.

A fuzzy, prefix or n-gram search finds words that the question does not have, and the model would
see no match. So a word that no hit has gives way to the one that they do have.
"""

import itertools
import re
import string
from collections.abc import Callable, Sequence
from typing import NamedTuple

from rerank.forking import cached_property
from rerank.text.chinese import HAN
from rerank.text.stems import stems_of

try:
    from rerank.ranking._shortcuts import absent_words
except ImportError:  # no compiler built it
    absent_words = None  # type: ignore[assignment]

HITS_READ, _LONG_HITS_READ = 25, 10
_CHARACTERS_READ, _LONG = 1_500, 500  # of each hit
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
_ASCII_TOKEN = re.compile(_TOKEN.pattern.replace(HAN, ""), re.ASCII)  # which is faster
# Texts are searched as bytes, in lower case and with spaces for punctuation: that is several
# times as fast as making lists of their words.
_BREAKS = (string.punctuation + string.whitespace).encode()
_DIGITS = string.digits.encode()
_PLAIN = bytes.maketrans(
    string.ascii_uppercase.encode() + _BREAKS, string.ascii_lowercase.encode() + b" " * len(_BREAKS)
)


class Spelling(NamedTuple):
    query: str
    changes: list[tuple[str, str]]  # what was typed, and what took its place
    # Shares of the question: the words that still match no hit's, and of those the unknown ones.
    unmatched: float = 0
    unknown: float = 0


def respelt(
    query: str,
    texts: Sequence[str],
    is_word: Callable[[str], bool],
    language: str = "en",
    hits_read: int | None = HITS_READ,
) -> Spelling:
    """`texts` are in the first stage's order. `is_word` tells a real word from a typo."""
    best = [text[:_CHARACTERS_READ] for text in texts[:hits_read]]
    if hits_read and sum(map(len, best)) > _LONG * hits_read:
        del best[_LONG_HITS_READ:]
    if absent_words is not None and (found := absent_words(query, best)):
        doubtful, unmatched = found
        if all(map(is_word, doubtful)):
            return _spelling(query, [], unmatched, is_word)
    return _corrected(query, texts, best, is_word, language)


def _corrected(
    query: str, texts: Sequence[str], best: list[str], is_word: Callable[[str], bool], language: str
) -> Spelling:
    pattern = _ASCII_TOKEN if query.isascii() else _TOKEN
    tokens = list(itertools.islice(pattern.finditer(query), _MOST_WORDS))
    if not tokens:
        return Spelling(query, [])
    hits = _Hits(best, for_ascii=query.isascii())
    words = [_plain(token[0]) for token in tokens]
    changes, parts, unmatched, done = [], list[str](), [], 0
    for token, word, after, next_word in zip(
        tokens, words, [*tokens[1:], None], [*words[1:], b""], strict=True
    ):
        (start, end), new = token.span(), None
        if start < done or len(word) > _LONGEST_WORD:
            continue
        both = b" " + word.rpartition(b" ")[2] + next_word
        if after and both in hits.plain and _may_be_one_word(token, after):
            new = _respaced(query[start : after.end()], hits)
            end = after.end() if new else end
        if not new and b" %s " % word in hits.plain:
            continue
        typed = query[start:end].lower()
        if not new and _may_be_two_words(typed) and word.replace(b" ", b"") in hits.joined:
            new = _respaced(typed, hits)
        if not new and typed.isalpha() and (token[0][1:].islower() or query.isupper()):
            new = _meant(typed, hits, is_word, language, is_last=end == len(query))
        # A hit that has the words as they were typed, however far down, shows that they were meant.
        if new and not any(_plain(f" {typed} ") in _plain(f" {text} ") for text in texts):
            parts += query[done:start], new
            changes.append((typed, new))
            done = end
        elif len(own := token[0]) >= _SHORTEST and _plain(f" {own[:_STEM]}") not in hits.plain:
            unmatched.append(own.lower())
    return _spelling("".join(parts) + query[done:], changes, unmatched, is_word)


def _spelling(
    used: str, changes: list[tuple[str, str]], unmatched: list[str], is_word: Callable[[str], bool]
) -> Spelling:
    unknown = [word for word in unmatched if word.isalpha() and not is_word(word)]
    size = len(used) or 1
    return Spelling(used, changes, len("".join(unmatched)) / size, len("".join(unknown)) / size)


class _Hits:
    def __init__(self, texts: list[str], *, for_ascii: bool) -> None:
        self.texts, written = texts, f" {' | '.join(texts)} "
        self.written = (written if for_ascii else written.lower()).encode(errors="replace")
        self.plain = self.written.translate(_PLAIN)  # with the same offsets
        self.joined = self.written.translate(_PLAIN, _BREAKS)  # with no spaces

    @cached_property
    def vocabulary(self) -> list[str]:
        return list(set(self.plain.decode().lower().split()))


def _may_be_one_word(first: re.Match[str], second: re.Match[str]) -> bool:
    if first.string[first.end() : second.start()] != " " or not second[0].isalpha():
        return False
    return first[0][-1].isdigit() or len(first[0] + second[0]) >= _SHORTEST


def _may_be_two_words(word: str) -> bool:
    return word[-1].isalpha() and (word[0].isdigit() or len(word) >= _SHORTEST)


def _respaced(typed: str, hits: _Hits) -> str | None:
    """Return the same letters as a hit has them, in one word or in two, or as their plural."""
    whole = _plain(typed.replace(" ", "").replace("-", ""))
    cuts = (at for at in range(1, len(whole)) if whole[at] not in _DIGITS)
    endings = [b""] if typed[0].isdigit() else [b"", b"s", b"es"]
    forms = [whole, *(whole[:at] + b" " + whole[at:] for at in cuts)]
    forms = [form for form in forms if b" " + form in hits.plain]
    for ending, form in itertools.product(endings, forms):
        if start := hits.plain.find(b" %s " % (sought := form + ending)) + 1:
            is_same = form == _plain(typed)
            return None if is_same else hits.written[start : start + len(sought)].decode().lower()
    return None


def _meant(
    word: str, hits: _Hits, is_word: Callable[[str], bool], language: str, *, is_last: bool
) -> str | None:
    """Return the hits' word that this one begins, or misspells. The best hits count most."""
    start, is_real = _plain(f" {word}"), is_word(word)
    edits = 0 if is_real else (len(word) >= _SHORTEST) + (len(word) >= _SHORTEST_WITH_TWO_TYPOS)
    if not (edits or (is_last and start in hits.plain)):
        return None
    # "car" is no start of "card" unless the search says so, by what it puts first.
    best = hits.texts[:_BEST_HITS]
    if is_real and 2 * sum(start in _plain(f" {text}") for text in best) <= len(best):
        return None
    from rapidfuzz import distance, process  # late, as most questions need no correction

    words = hits.vocabulary
    found = process.extract(
        word, words, scorer=distance.OSA.distance, score_cutoff=edits, limit=None
    )
    # Two edits at the start make another word, as from "minimize" to "unminimize". And a word
    # that the typed one merely extends matches as it is.
    close = {
        other: count
        for other, count, _ in found
        if (count < 2 or other[0] == word[0]) and not word.startswith(other)
    }
    close |= {other: 1 for other in words if other.startswith(word)} if start in hits.plain else {}
    if not (others := sorted(filter(str.isalpha, close))):
        return None
    stem, *stems = stems_of([word, *others], language)
    if stem in stems:
        return None
    each = [_plain(f" {text} ") for text in hits.texts]

    def votes(other: str) -> float:
        return sum((_plain(f" {other} ") in own) / rank for rank, own in enumerate(each, 1))

    return max(others, key=lambda other: (-close[other], votes(other)))


def _plain(text: str) -> bytes:
    return text.lower().encode(errors="replace").translate(_PLAIN)
