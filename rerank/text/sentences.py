"""Sentence boundaries as offsets into the original text."""

import functools
import itertools
import re
from collections.abc import Iterator
from typing import Any

from rerank.text.chinese import HAN
from rerank.text.language import language_of

Span = tuple[int, int]

_CLOSERS = "”’」』）》】)\\]"
# What sentence-splitter does not know: Chinese, Arabic and Indic stops, blank lines and list items.
_CERTAIN_BREAK = re.compile(
    rf"[。！？｡][。！？｡!?]*[{_CLOSERS}]*"
    r"|[؟۔।]+(?=\s)"
    rf"|(?<=[{HAN}])(?:[!?]+[{_CLOSERS}]*|\r?\n)"
    r"|\n[ \t\r]*(?=\n|[-*•] |\d{1,3}[.)] )"
    r"|\u2029"
)
_WORD = re.compile(r"\S+")
_STOP = re.compile(r"[.?!]")
# sentence-splitter is quadratic in both a word's length and the number of words.
_WORD_EDGE = 12
_WORDS_PER_CALL = 400
_CONTEXT_WORDS = 2


def sentence_spans(text: str) -> list[Span]:
    """Return each sentence's (start, end). Together they cover all but white space."""
    edges = [0, *(match.end() for match in _CERTAIN_BREAK.finditer(text)), len(text)]
    return [span for block in itertools.pairwise(edges) for span in _split_block(text, block)]


def _split_block(text: str, block: Span) -> Iterator[Span]:
    words = list(_WORD.finditer(text, *block))
    if not words:
        return
    starts = [0]
    if _STOP.search(text, block[0], words[-1].start()):
        language = language_of(text[:200], [text[200:400]])  # for its abbreviations
        starts.extend(_sentence_starts([_shortened(word[0]) for word in words], language))
    for first, after_last in itertools.pairwise([*starts, len(words)]):
        yield words[first].start(), words[after_last - 1].end()


def _shortened(word: str) -> str:
    return word if len(word) <= 2 * _WORD_EDGE else word[:_WORD_EDGE] + word[-_WORD_EDGE:]


def _sentence_starts(words: list[str], language: str) -> Iterator[int]:
    """Yield the position of each word, but the first, that opens a sentence."""
    if language == "es":  # its list has "sra" but not "Sra"
        words = [word.lower() if word.endswith(".") else word for word in words]
    for start in range(1, len(words), _WORDS_PER_CALL):
        end = min(start + _WORDS_PER_CALL, len(words))
        position = max(0, start - _CONTEXT_WORDS)
        joined = " ".join(words[position : end + _CONTEXT_WORDS])
        for sentence in _splitter(language).split(joined):
            position += len(sentence.split())
            if start <= position < end:
                yield position


@functools.cache
def _splitter(language: str) -> Any:
    from sentence_splitter import SentenceSplitter, SentenceSplitterException

    try:
        return SentenceSplitter(language)
    except SentenceSplitterException:  # it has no list for this language
        return SentenceSplitter("en")
