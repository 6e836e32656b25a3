"""Whether a model knows the language of what it is asked to read."""

import re
from collections.abc import Sequence

from rerank.scorers.light.lexicon import Lexicon
from rerank.scorers.light.words import script_of

_FOREIGN_SCRIPT_SHARE = 0.3
_LATIN_WORD = re.compile(r"(?<![\w.])[a-zß-öø-ɏḀ-ỿ]{2,}(?![\w(]|\.\w)")  # so no names or code
_SAMPLED_TEXTS, _SAMPLED_CHARACTERS = 10, 200
_FEWEST_WORDS, _UNKNOWN_SHARE = 8, 0.33


def foreign_script(words: Sequence[str], known: Sequence[str]) -> str | None:
    """Name the script of much of a question, if it is not among the `known`."""
    parts = [word.partition(" ")[0] for word in words if word[0].isalpha()]
    scripts = [script_of(part[0]) for part in parts if not _is_symbol(part)]
    foreign = [script for script in scripts if script not in known]
    return foreign[0].title() if len(foreign) > _FOREIGN_SCRIPT_SHARE * len(scripts) else None


def _is_symbol(word: str) -> bool:
    """Such as the β of "β blockers", or "µg" and "kΩ"."""
    others = [letter for letter in word if not letter.isascii()]
    return len(others) == 1 and script_of(others[0]) in ("GREEK", "MICRO", "OHM", "ANGSTROM")


def in_another_language(query: str, texts: Sequence[str], lexicon: Lexicon) -> bool:
    """Whether an English lexicon lacks a word of the question, and many of the texts' words.

    A question alone is too short to tell by: an English one may be all brand names.
    """

    def unknown(words: list[str]) -> int:
        return sum(not (word.isascii() and word in lexicon.rows) for word in words)

    if not unknown(_LATIN_WORD.findall(query.lower())):
        return False
    openings = (text[:_SAMPLED_CHARACTERS].rpartition(" ")[0] for text in texts[:_SAMPLED_TEXTS])
    words = list(dict.fromkeys(_LATIN_WORD.findall(" ".join(openings))))
    return len(words) >= _FEWEST_WORDS and unknown(words) > _UNKNOWN_SHARE * len(words)
