"""Which language a question and its hits are in.

Each word is evidence for the languages that use it, by its frequency in them, and so is its most
telling letter. That is naive Bayes. The hits then vote, and the question settles a split vote.
`rerank.training.language_table` makes the table of evidence.
"""

import functools
import json
import re
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors
from numpy.typing import NDArray

from rerank.text.chinese import HAN
from rerank.text.unicode import normalised

TABLE = Path(__file__).parents[1] / "weights" / "languages" / "detection.safetensors"
UNDETERMINED = "und"  # ISO 639's code for a language that is none of the table's
STEPS_PER_NAT = 4  # of the table's log-likelihoods

_TEXTS, _BYTES, _FIRST_BYTES = 8, 200, 80  # of UTF-8, which a word has about equally many of
_SURE = 18 * STEPS_PER_NAT  # a lead with which the question and the first hit need no others
_VOTES = 24 * STEPS_PER_NAT  # the most that all the hits together can say against a language
_UNSPACED = f"{HAN}\u3041-\u30fa"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W\d_{_UNSPACED}]+")
# Optional marks, and a Greek letter that is a symbol: "β blockers", "5 µg".
_NO_EVIDENCE = re.compile("[\u0300-\u036f\u0640\u064b-\u065f\u0670]|(?<![ά-ώ])[α-ω](?![ά-ώ])")
_ASCII_WORD = re.compile("[a-z]+")
_ENGLISH_OPENING = re.compile(
    r"(?i)(?:what|how|why|whe(?:re|n)|wh(?:o|ich)|does|can|should|(?:is|do) (?:the|there|you))\b"
)
_ENGLISH_PROSE = re.compile(r"\b(?:[Tt]he|and|with|that|you|are) ")


class _Table(NamedTuple):
    languages: list[str]
    scripts: list[str]  # of each
    keys: NDArray[np.uint32]  # sorted checksums of words and letters
    rows: NDArray[np.uint16]  # of `evidence`, for each key. Row 0 is for any other word
    evidence: NDArray[np.uint8]  # (rows, languages)
    prior: NDArray[np.int64]  # (languages,), for each text


def language_of(query: str, texts: Sequence[str] = ()) -> str:
    """Return an ISO 639 code: "en" where nothing speaks against it, and "und" if none fits."""
    asks_in_english = query.isascii() and _ENGLISH_OPENING.match(query)
    if asks_in_english and texts and _ENGLISH_PROSE.search(texts[0], 0, _BYTES):
        return "en"  # the commonest case, for which the table need not come from memory
    languages = _table().languages
    first = _likelihoods([query, *texts[:1]], _FIRST_BYTES)
    best, total = first.argmax(1).tolist(), first.sum(0)
    if best[1:] == best[:1] and np.count_nonzero(total > total[best[0]] - _SURE) == 1:
        return languages[best[0]]
    every = _likelihoods([query, *texts[:_TEXTS]], _BYTES)
    votes = every[1:] - every[1:].max(1, keepdims=True)
    total = every[0] + votes.clip(-_VOTES / max(1, len(votes))).sum(0)
    # No vote can make a Thai question English: a search across languages has such hits.
    asked = every[0] - _table().prior
    if not _ASCII_WORD.search(query.lower()) and (asked > asked[0]).any():
        total[asked <= asked[0]] = -np.inf
    return languages[total.argmax()]


def script_of_language(language: str) -> str:
    """Name it as Unicode does: LATIN, CJK, CYRILLIC and so on."""
    table = _table()
    return dict(zip(table.languages, table.scripts, strict=True)).get(language, "LATIN")


def clues(text: str) -> set[str]:
    """Return a text's distinct words, and after "-" the last in Unicode of each one's letters."""
    if text.isascii():
        return set(_ASCII_WORD.findall(text.lower()))
    plain = _NO_EVIDENCE.sub("", normalised("NFKC", text).casefold())
    words = set(_WORD.findall(plain))
    return words | {f"-{max(word)}" for word in words if len(word) > 1 and not word.isascii()}


def checksums(words: list[str]) -> NDArray[np.uint32]:
    return np.fromiter(map(zlib.crc32, map(str.encode, words)), np.uint32, len(words))


def _likelihoods(texts: Sequence[str], size: int) -> NDArray[np.int64]:
    """Return (texts, languages), from the first `size` bytes of each.

    The first is the question. Hits have its words because they were found by them, so those
    count only once, and a hit with no others has no row.
    """
    table, read, starts, asked = _table(), list[str](), list[int](), set[str]()
    for text in texts:
        opening = text[:size].encode(errors="ignore")[:size].decode(errors="ignore")
        if (own := clues(opening) - asked) or not starts:
            starts.append(len(read))
            read += own or [""]
            asked = asked or set(read)
    keys = checksums(read)
    at = table.keys[:-1].searchsorted(keys)
    evidence = table.evidence.take(table.rows[at] * (table.keys[at] == keys), axis=0)
    return np.add.reduceat(evidence.astype(np.int64), starts) + table.prior


@functools.cache
def _table() -> _Table:
    with safetensors.safe_open(TABLE, "numpy") as file:
        scripts = json.loads(file.metadata()["scripts"])
        arrays = map(file.get_tensor, _Table._fields[2:])
        return _Table(list(scripts), list(scripts.values()), *arrays)
