"""The words of a distilled model, and how rare each is."""

import collections
import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import transformers

from rerank.scorers.light.lexicon import Floats
from rerank.scorers.light.tokeniser_v2 import COMMON_HAN, LONGEST_HAN_WORD
from rerank.scorers.light.words import fold, split_words
from rerank.text.chinese import HAN, segment, to_simplified, word_counts
from rerank.text.stems import stem_ids

_ENGLISH_TOKEN = re.compile(r"(##)?[a-z0-9]+|[?$%]|[α-ω]")
_WHOLE_WORD = re.compile("[a-z]{3,}")
_MARKED_WORD = re.compile(r"(?<!\S)(?:[a-z]+(?:\+\+|#)|\.[a-z]+)")
_HAN_CHARACTER = re.compile(f"[{HAN}]")
_HAN_WORD = re.compile(f"[{HAN}]{{2,{LONGEST_HAN_WORD}}}")
_LEAST_TEXTS = 12
_HAN_WORDS = 31_000
_COUNT_PER_TEXT = 40  # one of our texts counts as this many uses in jieba's much larger corpus


def english_words(
    tokens: Mapping[str, int], word_list: str | None, texts: Sequence[str]
) -> list[str]:
    """Return WordPiece's tokens, then whole words of `word_list`'s tokenizer and of `texts`.

    A word that is encoded whole has a far better vector than the sum of its pieces.
    """
    counts: collections.Counter[str] = collections.Counter()
    for text in map(str.lower, texts):
        counts.update(
            {*filter(_WHOLE_WORD.fullmatch, split_words(text)), *_MARKED_WORD.findall(text)}
        )
    words = {word for word, count in counts.items() if count >= _LEAST_TEXTS}
    if word_list:
        listed = transformers.AutoTokenizer.from_pretrained(word_list).get_vocab()
        words.update(filter(_WHOLE_WORD.fullmatch, (t[1:].lower() for t in listed if t[0] in "Ġ▁")))
    pieces = sorted(filter(_ENGLISH_TOKEN.fullmatch, tokens), key=tokens.__getitem__)
    return pieces + sorted(words - tokens.keys())


def traditional_forms() -> dict[str, str]:
    characters = list(map(chr, COMMON_HAN))
    simplified = to_simplified(" ".join(characters)).split()
    return {old: new for old, new in zip(characters, simplified, strict=True) if old != new}


def han_characters(tokens: Iterable[str], aliases: Mapping[str, str]) -> list[str]:
    return sorted(t for t in tokens if _HAN_CHARACTER.fullmatch(t) and t not in aliases)


def han_words(characters: Sequence[str], texts: Sequence[str]) -> dict[str, float]:
    """Return the commonest words of jieba's dictionary and of `texts`, each with its IDF."""
    seen = collections.Counter(word for text in texts for word in set(segment(text).split()))
    known = set(characters)
    counts = {
        word: count + _COUNT_PER_TEXT * seen[word]
        for word, count in word_counts().items()
        if count and _HAN_WORD.fullmatch(word) and known.issuperset(word)
    }
    commonest = sorted(counts, key=lambda word: (-counts[word], word))[:_HAN_WORDS]
    return {word: 1 - np.log(counts[word] / counts[commonest[-1]]) / 11 for word in commonest}


def capped_by_rank(vocabulary: list[str], idf: Floats) -> Floats:
    """An encyclopaedia makes "my" and "should" look rare. WordPiece's order, by frequency, knows.

    Single characters come first whatever their frequency, so of those only "i" is capped.
    """
    rows = [
        row
        for row, w in enumerate(vocabulary)
        if w == "i" or (len(w) > 1 and w.isalpha() and w.isascii())
    ]
    capped = idf.copy()
    capped[rows] = np.minimum(idf[rows], np.log1p((np.arange(len(rows)) / 25) ** 1.5) / 10 + 0.02)
    return capped


def measure_idf(vocabulary: list[str], texts: Iterable[str], aliases: Mapping[str, str]) -> Floats:
    """Count stems over texts, each script apart, and scale so that an unseen word has 1."""
    counts: collections.Counter[int] = collections.Counter()
    totals = {False: 1, True: 1}
    term_of: dict[str, int] = {}
    for text in texts:
        words = set(split_words(text))
        new = [word for word in words if word not in term_of]
        folded = [aliases.get(word, word) for word in map(fold, new)]
        term_of.update(zip(new, stem_ids(folded).tolist(), strict=True))
        counts.update({term_of[word] for word in words})
        totals[len(_HAN_CHARACTER.findall(text)) > len(text) / 4] += 1
    total = np.array([totals[_HAN_CHARACTER.fullmatch(word) is not None] for word in vocabulary])
    found = np.minimum(total, [counts[term] for term in stem_ids(vocabulary).tolist()])
    return (np.log((total + 1) / (found + 1)) / np.log(total + 1)).clip(0.02).astype(np.float32)
