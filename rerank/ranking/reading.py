"""How a call is read before anything is scored: its texts, its language and its question."""

import functools
import re
from collections.abc import Callable, Sequence
from typing import Any

from rerank.ranking.spelling import HITS_READ, Spelling, respelt
from rerank.scorers.base import BaseScorer
from rerank.scorers.light.folder import SHIPPED
from rerank.scorers.loading import load_scorer
from rerank.text.markup import without_markup

# What JSON and YAML write for a character beyond ASCII, and where YAML folds a long line.
_ESCAPES = re.compile(r"(?:\\u[0-9a-fA-F]{4}|\\x[89A-F][0-9A-F]|\\U00[0-9A-F]{6})+")
_FOLD = re.compile(r"\\\n *(?:\\(?= ))?")

shipped_scorer: Callable[[], Any] = functools.cache(lambda: load_scorer(SHIPPED[0]))


def readable_text(text: str) -> str:
    """Return a hit's text without HTML's tags, or the escapes of a client that serialised it."""
    if "\\" in text and _ESCAPES.search(text):
        text = _ESCAPES.sub(_unescaped, _FOLD.sub("", text))
    return without_markup(text) if "<" in text else text


def spelling_of(
    query: str,
    texts: Sequence[str],
    scorer: BaseScorer | None,
    language: str,
    hits_read: int | None = HITS_READ,
) -> Spelling:
    """A model that has no list of words borrows the shipped one's, to tell a word from a typo."""

    def is_word(word: str) -> bool:
        reader = scorer if scorer and hasattr(scorer, "tokeniser") else shipped_scorer()
        return not reader.reads(language) or reader.in_language(language).knows(word)

    return respelt(query, texts, is_word, language, hits_read)


def _unescaped(escapes: re.Match[str]) -> str:
    """JSON writes a character beyond the first 65,536 as a pair of surrogates."""
    halves = escapes[0].encode().decode("unicode_escape", "ignore")
    return halves.encode("utf-16", "surrogatepass").decode("utf-16", "ignore")
