"""What a question asks for, and the features of a span that may answer it.

The word lists are English and Chinese. In any other language they match nothing, and the features
that rest on them are 0 for every span.
"""

import itertools
import math
import re
from collections.abc import Sequence

from rerank.answers.spans import Span
from rerank.scorers.light.scorer import LightScorer
from rerank.scorers.light.tokeniser import parts_of
from rerank.text.chinese import HAN

Features = dict[str, float]

_RARE, _UNKNOWN = 0.5, 0.9  # IDFs: "bread" and "tunnel" are rare, and "price" is not
_MOST_NAMES = 8
_ENOUGH_WORDS = 8  # of its own, for a span to say something
_LOGIT_RANGE = 8  # of the model's, from no word shared to all

_WORD = re.compile(rf"[{HAN}]|[^\W{HAN}]+")
_SPACED = re.compile(rf"[{HAN}]|\w[^\s{HAN}]*")
_STARTS, _ENDS = re.compile(r"(?<![\w-])", re.ASCII), re.compile(r"(?![\w-])", re.ASCII)
_OPENING = re.compile(r" *(?:\|[^|]{0,40}|[-*] |-[^\n]{0,30})?[`*]*")
# Words that only make a question of a topic. No answer needs them.
_ASKING = {
    *("?", "what", "which", "who", "when", "where", "why", "how", "do", "does", "did", "can"),
    *("could", "should", "i", "my", "me", "you", "want", "please", "many", "much"),
    *"什么麼怎如何哪谁誰吗嗎呢请請我你们們",
}
# Spoken Chinese, which the model has seldom read, and the particles that say nothing.
_WRITTEN = {"咋整": "怎么办", "咋样": "怎么样", "咋": "怎么", "啥": "什么", "哪儿": "哪里"}
_SPOKEN = re.compile("|".join(_WRITTEN) + r"|^亲[，,]|[啊呀啦嘛哦呗]+亲?(?!\w)|[不没](?=[？?]*$)")
# A flag, or a word with an underscore, a digit or an inner capital.
_IDENTIFIER = re.compile(
    r"(?<![\w-])(?:--[a-z][\w-]*+"
    r"|(?=[\w.-]{0,60}?(?:\w_\w|[A-Za-z][.-]?\d|[a-z][A-Z]))[A-Za-z](?:[.-]?\w)*+)",
    re.ASCII,
)
_ASKS_QUANTITY = re.compile(
    r"(?:^|, |\b(?:to|for|after) )how (?:many|much|long|large|big|old|far|fast)\b"
    r"|多[少久长大高重]|几"
    r"|\bwh(?:at|ich)\b.{0,80}\b(?:max|maximum|minimum|limit|number|size|year|port|version|price)\b"
)
_NUMBER = re.compile(
    r"(?<![a-z0-9._-])\d++(?![.)] )|[两二三四五六七八九十百千万]"
    r"|\b(?:two|three|four|five|six|seven|eight|nine|ten|twice|one(?! of| or))\b"
)
_ASKS_HOW = re.compile(r"\bhow (?:do|can|to|should)\b|如何|怎[么样]")
_ASKS_WHAT = re.compile(r"what(?:'s| is| are)(?: an?| the)?(?: \S+){1,4}$")
_DEFINES = re.compile(r"(?:\S+ ){1,7}(?:is|are) (?:an?|the)\b")
_ASKS_IF = re.compile(r"(?:is|are|can|does|must|should|do (?:i|you)) ")
_RULES = re.compile(r"\b(?:can|cannot|not|must|only|no)\b|n['’]t\b")
_POINTS = re.compile(  # elsewhere, or to a list that it does not hold
    r"(?:.*, )?(?:also |please )?(?:see|refer to)\b|(?:topics|contents)\b|.*(?:参[见阅考]|详见)"
    r"|this (?:section|topic|chapter|table)|[^\n:]*\bthe following\b[^\n:]*:?\Z"
)


class Question:
    """Without a `reader`, words match only as they are spelt, and long ones count for most."""

    def __init__(self, text: str, reader: LightScorer | None) -> None:
        self.text = text = _SPOKEN.sub(lambda found: _WRITTEN.get(found[0], ""), text) or text
        self.reader, self._lower = reader, text.lower()
        self._stem_of: dict[str, int] = {}
        words = [word for word in self._words(text) if word not in _ASKING]
        self._idf = dict(zip(words, self._idfs(words), strict=True))
        self._asked = self._stems(text)
        self._asks_quantity = bool(_ASKS_QUANTITY.search(self._lower))
        self._weights = {self._stem_of[word]: idf**2 for word, idf in self._idf.items()}
        self._identifiers = list(dict.fromkeys(_IDENTIFIER.findall(text)))[:_MOST_NAMES]
        unknown = [word for word, idf in self._idf.items() if idf >= _UNKNOWN and len(word) > 2]
        self._names = [name.lower() for name in self._identifiers or unknown[:_MOST_NAMES]]

    def logits(self, texts: Sequence[str]) -> list[float]:
        if self.reader and texts:
            return self.reader.score(self.text, texts)
        return [_LOGIT_RANGE * self.coverage(text) for text in texts]

    def coverage(self, text: str) -> float:
        """Return the share of the question's words that the text has. Rare ones count for most."""
        return self._share(set(self._stems(text)))

    def letters_in(self, text: str) -> int:
        """A rough `coverage`, for a text that is too long to cut into words."""
        text = text.casefold()
        return sum(len(word) for word in self._idf if word in text)

    def names_in(self, text: str) -> float:
        """Return the share of the question's identifiers, or unknown words, that the text has."""
        text = text.lower()
        return sum(bool(_places(name, text)) for name in self._names) / (len(self._names) or 1)

    def quotes(self, key: str) -> bool:
        return len(key) > 1 and bool(_places(key.lower(), self._lower))

    def is_defined_in(self, text: str, start: int) -> bool:
        """Whether a name opens a row, an item or an entry, or is in the title's last heading."""
        text = text.lower() if self._names else ""
        return any(
            " > " not in text[at:start]
            if at < start
            else _OPENING.fullmatch(text, max(start, text.rfind("\n", 0, at) + 1), at)
            for name in self._names
            for at in _places(name, text)
        )

    def features(self, spans: Sequence[Span], contexts: Sequence[str]) -> list[Features]:
        """Each span is read with its context: its document's path, its title and its lead-in."""
        lower, asked, pairs = self._lower, set(self._asked), set(itertools.pairwise(self._asked))
        how, what, whether = _ASKS_HOW.search(lower), _ASKS_WHAT.match(lower), _ASKS_IF.match(lower)
        read = self._stems_of([*contexts, *(own for s in spans for own in (s.text, s.key))])
        sets = [{*read[one], *read[span.text]} for one, span in zip(contexts, spans, strict=True)]
        # A word that nearly all of the options have does not tell them apart, however rare it is.
        telling = {
            stem: math.sqrt(weight) * (1 - sum(stem in own for own in sets) / (len(sets) + 1))
            for stem, weight in self._weights.items()
        }
        found = []
        for span, context, stems in zip(spans, contexts, sets, strict=True):
            # An entry's name is that of all its sentences, so it says nothing for the first.
            text, is_entry = span.text.lower(), span.text.startswith(f"{span.key}\n")
            sequence, key = read[span.text], [] if is_entry else read[span.key]
            own_pairs = {*itertools.pairwise(sequence), *itertools.pairwise(key)}
            said = min(len(set(sequence) - asked), len(_SPACED.findall(text)))
            features = {
                "telling": sum(weight for stem, weight in telling.items() if stem in stems),
                "pairs": len(pairs & own_pairs) / (len(pairs) or 1),
                "key": len(asked.intersection(key)) / (len(set(key)) or 1) * self._share(set(key)),
                "flag": span.key.startswith("-") and self.names_in(span.key),
                "no_identifier": bool(self._identifiers) and 1 - self.names_in(f"{context} {text}"),
                "no_number": self.lacks_number(text),
                "defines": bool(what and _DEFINES.match(text)),
                "rules": bool(whether and _RULES.search(text)),
                "code": span.has_code,
                "how_code": bool(how) and span.has_code,
                "pointer": bool(_POINTS.match(text)),
                "short": max(0, 1 - said / _ENOUGH_WORDS),
            }
            found.append(features)
        return found

    def lacks_number(self, text: str) -> bool:
        """Whether it asks for a quantity, and the text has no number but the question's own."""
        numbers = (found[0] for found in _NUMBER.finditer(text.lower()))
        return self._asks_quantity and all(_places(own, self._lower) for own in numbers)

    def lacking(self, text: str) -> dict[str, float]:
        """Return the rare words and identifiers that the text lacks, as typed, with their IDFs.

        An acronym counts as an identifier does, since it has no synonym.
        """
        stems, lower = set(self._stems(text)), text.lower()
        typed = {word.lower(): word for word in _WORD.findall(_IDENTIFIER.sub(" ", self.text))}
        words = {
            typed[word]: 1 if typed[word].isupper() and not self.text.isupper() else idf
            for word, idf in self._idf.items()  # but one Han character is seldom a word
            if idf >= _RARE and len(word) > 1 and word in typed and self._stem_of[word] not in stems
        }
        return words | {name: 1 for name in self._identifiers if not _places(name.lower(), lower)}

    def _share(self, stems: set[int]) -> float:
        shared = sum(weight for stem, weight in self._weights.items() if stem in stems)
        return shared / (sum(self._weights.values()) or 1)

    def _words(self, text: str) -> list[str]:
        if self.reader:
            return parts_of(self.reader.tokeniser.words(text.lower()))
        return _WORD.findall(text.casefold())

    def _idfs(self, words: list[str]) -> list[float]:
        if self.reader and words:
            return list(map(float, self.reader.tokeniser.lexicon.describe(words)[2]))
        return [len(word) / (len(word) + 5) for word in words]

    def _stems(self, text: str) -> list[int]:
        return self._stems_of([text])[text]

    def _stems_of(self, texts: Sequence[str]) -> dict[str, list[int]]:
        words, known = {text: self._words(text) for text in set(texts)}, self._stem_of
        if new := list(set().union(*words.values()).difference(known)):
            stems = self.reader.tokeniser.lexicon.terms(new) if self.reader else map(hash, new)
            known.update(zip(new, map(int, stems), strict=True))
        return {text: list(map(known.__getitem__, own)) for text, own in words.items()}


def _places(name: str, text: str) -> list[int]:
    """Where it stands as a whole. To compile a pattern for each name would take longer."""
    found, at = [], text.find(name)
    while at >= 0:
        if _STARTS.match(text, at) and _ENDS.match(text, at + len(name)):
            found.append(at)
        at = text.find(name, at + 1)
    return found
