"""Format 4's further terms, by which a word is found in another form. None replaces a word."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from rerank.text.chinese import HAN
from rerank.text.stems import stems_of
from rerank.text.unicode import normalised

STEMMED = ("ar", "de", "es", "fr", "it", "nl", "pt", "ru", "tr")  # English always is

_TEXTS_DETECTED, _LEAST_SHARE = 100, 0.25
_MOST_QUERY_TERMS = 150  # a server refuses a query of more than 1,024 clauses
_HYPHENATED = re.compile(r"(?<![\w-])[^\W\d_]{1,30}(?:[-\u2010\u2011][^\W\d_]{1,30}){1,3}(?![\w-])")
_LETTERS = re.compile(r"\b[A-Za-z\u00c0-\u024f\u0400-\u04ff]{4,}\b")
_KANA = "\u3041-\u30fa\u30fc-\u30ff"
_HANGUL = "\uac00-\ud7a3"
_THAI_AND_ITS_LIKE = "\u0e01-\u0eff\u1000-\u109f\u1780-\u17ff"  # Lao, Burmese and Khmer
_UNSPACED = re.compile(f"[{_KANA}{HAN}]+|[{_HANGUL}]+|[{_THAI_AND_ITS_LIKE}]+")
_CHINESE = re.compile(f"[{HAN}]+")
_ALPHABETIC = re.compile("[a-z\u00df-\u024f\u0430-\u045f\u0621-\u064a]{3,40}")
_ARABIC_MARKS = re.compile("[\u0640\u064b-\u065f]")
# "I am" is not IAM, nor "me at" meat.
_APART = re.compile(
    r"(?i)(?:[aiou][a-z]?|[bdghmnstw][eoy]|and|are|can|for|the) .*|\D+ (?:[ai]|the)"
)
_PART = re.compile(r"[0-9]+(?:[.,][0-9]+)?|[A-Za-z\u00c0-\u024f\u0400-\u04ff]+")


def languages_of(texts: Sequence[str]) -> list[str]:
    """Return the languages that an index of such texts should stem."""
    from rerank.text.language import language_of

    sample = texts[:: max(1, len(texts) // _TEXTS_DETECTED)]
    counts = Counter(map(language_of, sample))
    return [code for code in STEMMED if counts[code] > _LEAST_SHARE * len(sample)]


def spelling(word: str) -> str:
    """Spell a word in letters and digits, so that no tokenizer cuts it."""
    return f"z{word.encode('utf-16-be').hex()}0"  # no stemmer touches a word that ends in a digit


def undotted(text: str) -> str:
    """Turkish İ is "i" and a combining dot in lower case, which no one types."""
    return text if text.isascii() else text.replace("İ", "I").replace("i\u0307", "i")


def of_text(text: str, languages: Sequence[str]) -> list[str]:
    return as_hyphenated(_joined(text)) + shared(text, languages)


def as_hyphenated(words: list[str]) -> list[str]:
    """The term for "Wi-Fi" matches "wifi" alone. With "wi fi" it would count those words twice."""
    return [f"{stem}0z" for stem in stems_of([word.lower() for word in words], "en")]


def shared(text: str, languages: Sequence[str]) -> list[str]:
    """Return the terms that are made alike for a text and for a question."""
    terms: list[str] = []
    if not text.isascii():
        terms += map(spelling, _character_pairs(text := normalised("NFKC", text)))
    for code in languages:
        lower = undotted(text.replace("I", "ı") if code == "tr" else text).lower()
        stems = stems_of(_ALPHABETIC.findall(_ARABIC_MARKS.sub("", lower)), code)
        terms += (f"{stem}0{code}z" for stem in stems)  # with an ending that English leaves alone
    return terms


def of_query(query: str, languages: Sequence[str]) -> list[str]:
    """Also join "tooth brush" and "750 ml", and part "750ml"."""
    terms = [*shared(query, languages), *_joined(query), *as_hyphenated(_LETTERS.findall(query))]
    for one, other in itertools.pairwise(_PART.finditer(query)):
        gap = query[one.end() : other.start()]
        if gap == " " and other[0].isalpha():
            terms += [] if _APART.fullmatch(f"{one[0]} {other[0]}") else [one[0] + other[0]]
        elif not gap and other[0].isalpha() and not query[: one.start()][-1:].isalnum():
            terms += [] if query[other.end() :][:1].isalnum() else [one[0], other[0]]
    return terms[:_MOST_QUERY_TERMS]


def halves(word: str) -> list[str]:
    """Return each way to write it as two words."""
    return [f"{word[:at]} {word[at:]}" for at in range(3, min(len(word) - 2, 12))]


def _joined(text: str) -> list[str]:
    words = _HYPHENATED.findall(text) if "-" in text or not text.isascii() else ()
    return ["".join(filter(str.isalpha, word)) for word in words]


def _character_pairs(text: str) -> Iterator[str]:
    """These scripts have no space between words, or none before a particle. jieba cuts Chinese."""
    for run in _UNSPACED.findall(text):
        if not _CHINESE.fullmatch(run):
            yield from map(str.__add__, run, run[1:])
            if "\uac00" <= run[0] <= "\ud7a3":  # many Korean nouns are one syllable
                yield run[0]
