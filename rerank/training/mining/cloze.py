"""Chinese questions made from statements.

A Chinese question keeps the statement's word order and has the question word where the answer
stood, so a clause with one phrase replaced reads much like a real question.
"""

import re
from random import Random

from rerank.text.chinese import has_han, tagged_words, to_simplified
from rerank.training.mining.queries import topic_of

_Blank = tuple[int, int, tuple[str, ...]]  # a span to ask about, and the words that can ask

_CLAUSE_END = re.compile(r"[，,。；;！!？?]")
_BRACKETED = re.compile(r"[（(][^（）()]*[）)]")
_DATE = re.compile(r"\d{3,4}年(\d+月)?(\d+日)?|\d+月\d+日")
_NUMBER = re.compile(r"(?<![A-Za-z\d])\d[\d.]*[万亿多余]*")
_QUOTED = re.compile(r"《[^》]+》|「[^」]+」|“[^”]+”")
_AFTER_A_LINK = re.compile(r"(?:(?<=[是为称叫有：])|(?<=包括))[^是为称叫有：]{2,}$")
_BY_PATTERN = (
    (_DATE, ("什么时候", "什么时候", "哪一年", "何时", "什么时间")),
    (_NUMBER, ("多少", "多少", "几")),
    (_QUOTED, ("什么", "哪个")),
    (_AFTER_A_LINK, ("什么", "什么", "哪些")),
)
_BY_TAG = {
    "nr": ("谁", "哪个人"),
    "nrt": ("谁", "哪位"),
    "nrfg": ("谁", "什么人"),
    "ns": ("哪里", "哪儿", "什么地方", "哪个地区"),
    "nt": ("哪个机构", "什么"),
    "nz": ("什么",),
}
_LEFT_OUT_TAGS = {"x", "r", "c", "d"}  # punctuation, pronouns, conjunctions and adverbs
_DROPPED_SHARE = 0.2
_TOPIC_SHARE = 0.75
_LEAST_CHARACTERS = 3  # of the clause, besides its topic and the question word


def cloze_question(sentence: str, title: str, random: Random) -> str | None:
    """Return a question that the sentence answers, if a clause drawn from it yields one."""
    topic = to_simplified(topic_of(title))
    clause = random.choice(_CLAUSE_END.split(_BRACKETED.sub("", to_simplified(sentence))))
    clause = clause.replace(topic, "")
    if not has_han(clause) or not (blanks := _blanks(clause)):
        return None
    start, end, question_words = random.choice(blanks)
    before = _thinned(clause[:start], random)[-random.randint(2, 6) :]
    after = _thinned(clause[end:], random)[: random.randint(1, 4)]
    if sum(map(len, before + after)) < _LEAST_CHARACTERS:
        return None
    opening = topic + random.choice(("", "", "的")) if random.random() < _TOPIC_SHARE else ""
    return "".join([opening, *before, random.choice(question_words), *after, "？"])


def _blanks(clause: str) -> list[_Blank]:
    blanks: list[_Blank] = [
        (*found.span(), question_words)
        for pattern, question_words in _BY_PATTERN
        for found in pattern.finditer(clause)
    ]
    start = 0
    for word, tag in tagged_words(clause):
        if tag in _BY_TAG and len(word) > 1:
            blanks.append((start, start + len(word), _BY_TAG[tag]))
        start += len(word)
    return blanks


def _thinned(text: str, random: Random) -> list[str]:
    words = [word for word, tag in tagged_words(text) if tag not in _LEFT_OUT_TAGS]
    return [word for word in words if random.random() >= _DROPPED_SHARE]
