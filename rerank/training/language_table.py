"""The table by which `rerank.text.language` tells languages apart, from wordfreq's frequencies.

python -m rerank.training.language_table
"""

import itertools
import json
import math
from collections import Counter, defaultdict

import numpy as np
import safetensors.numpy
import wordfreq

from rerank.scorers.light.words import fold, script_of
from rerank.text.language import STEPS_PER_NAT, TABLE, UNDETERMINED, checksums, clues
from rerank.training.vocabulary import traditional_forms

_WORDS, _WORDS_READ = 6_000, 50_000
# To tell a language that is ranked from English in a product's title takes rarer words.
_MORE_WORDS = {"en": 30_000} | dict.fromkeys(["de", "es", "fr", "it", "nl", "pt", "ru"], 25_000)
# What is no more frequent than this is no evidence. Any letter of another script says much.
_RARE_WORD, _RARE_CHARACTER, _RARE_LATIN_LETTER, _RARE_LETTER = 3e-7, 1e-6, 1e-4, 1e-10
_UNACCENTED_SHARE = 0.1  # of a word's uses
_ENGLISH_SHARE = 0.05  # of the words in any other language's texts
# In nats. Names and code are in no language, so it takes several unlisted words to suggest one.
_PRIORS = {"en": 3, "zh": 2, "ru": 1, "ar": 1, UNDETERMINED: -10}
_UNLISTED_WORD = 2.5
# Languages that wordfreq lacks and that their script gives away, by its first code point.
_OWN_SCRIPTS = {
    "hy": 0x530, "pa": 0xA00, "gu": 0xA80, "or": 0xB00, "te": 0xC00, "kn": 0xC80, "ml": 0xD00,
    "si": 0xD80, "th": 0xE00, "lo": 0xE80, "bo": 0xF00, "my": 0x1000, "ka": 0x10A0, "am": 0x1200,
    "km": 0x1780,
}  # fmt: skip


def frequencies(language: str) -> Counter[str]:
    """Return how often each of `clues` occurs, in a word of this language."""
    found: dict[str, float] = defaultdict(float)
    if language in _OWN_SCRIPTS:
        first = _OWN_SCRIPTS[language]
        return Counter({f"-{chr(code)}": 1 for code in range(first, first + 96)})
    listed = wordfreq.get_frequency_dict(language, "best" if language in _MORE_WORDS else "small")
    for word, frequency in itertools.islice(listed.items(), _WORDS_READ):
        for clue in clues(word):
            found[clue] += frequency
        if (plain := fold(word)) != word and plain.isascii() and plain.isalpha():
            found[plain] += _UNACCENTED_SHARE * frequency
    if language == "zh":
        found |= {old: found[new] for old, new in traditional_forms().items() if new in found}
    return Counter(found)


def evidence(language: str) -> dict[str, float]:
    """Return the log-likelihoods of a language's letters and of its commonest words."""
    found = frequencies(language)
    common = dict(found.most_common(_MORE_WORDS.get(language, _WORDS)))
    common |= {clue: found[clue] for clue in found if clue.startswith("-")}
    return {clue: max(0, math.log(share / _rare(clue))) for clue, share in common.items()}


def _rare(clue: str) -> float:
    script = script_of(clue[-1])
    if clue.startswith("-"):
        return _RARE_LATIN_LETTER if script == "LATIN" else _RARE_LETTER
    return _RARE_CHARACTER if script in ("CJK", "HIRAGANA", "KATAKANA") else _RARE_WORD


def main() -> None:
    languages = ["en", *sorted({*wordfreq.available_languages(), *_OWN_SCRIPTS} - {"en"})]
    columns = list(map(evidence, languages))
    own_script = {}
    for language, column in zip(languages, columns, strict=True):
        letters = Counter(script_of(clue[-1]) for clue in column)
        own_script[language] = "HIRAGANA" if language == "ja" else letters.most_common(1)[0][0]
        # Word lists have strays from other scripts, which would be strong evidence.
        kept = {own_script[language], *(("CJK", "KATAKANA") if language == "ja" else ())}
        for clue in [clue for clue in column if script_of(clue[-1]) not in kept]:
            del column[clue]
    row_of = dict(zip(sorted({"", *itertools.chain(*columns)}), itertools.count(1)))
    table = np.zeros((len(row_of) + 1, len(languages) + 1), np.float32)
    for at, column in enumerate(columns):
        table[[row_of[clue] for clue in column], at] = list(column.values())
    table[:, :-1] = np.maximum(table[:, :-1], table[:, :1] + math.log(_ENGLISH_SHARE))
    table[0, -1] = _UNLISTED_WORD
    # Half a nat is fine enough, and leaves few distinct rows.
    steps = (np.rint(table * 2) * STEPS_PER_NAT / 2).astype(np.uint8)
    distinct, rows = np.unique(steps[1:], axis=0, return_inverse=True)
    keys, first = np.unique(checksums(list(row_of)), return_index=True)
    scripts = own_script | {UNDETERMINED: "LATIN"}
    arrays: dict[str, np.ndarray] = {
        "keys": keys,
        "rows": (rows[first] + 1).astype(np.uint16),
        "evidence": np.vstack([steps[:1], distinct]),
        "prior": np.array([_PRIORS.get(own, 0) * STEPS_PER_NAT for own in scripts]),
    }
    TABLE.write_bytes(safetensors.numpy.save(arrays, {"scripts": json.dumps(scripts)}))


if __name__ == "__main__":
    main()
