"""Groups whose texts differ in a number, a version or a part code."""

import string
from collections.abc import Sequence
from random import Random

from rerank.evaluation.labels.groups import Group
from rerank.text.chinese import has_han
from rerank.training.mining import queries

# "9" stands for any digit and "A" for any letter.
_SHAPES = (
    "9", "99", "999", "9999", "99999", "999999", "99999999", "9.9", "9.99", "99.9", "9.9.9",
    "9.99.9", "v9.9", "A9", "A999", "AA99", "AAA9999", "9999A", "AA-999", "AAA-99-AA", "A-9999-9",
    "AA_99_9", "99-999", "9999-99-99", "A9A99A", "99/9999", "A++", "A#", ".AAA",
)  # fmt: skip
_MAX_WORDS = 30


def code_group(sentences: Sequence[str], size: int, random: Random) -> Group:
    """The first sentence gets a code that the query names. The other texts get similar ones.

    Now and then the right code stands in a neighbouring sentence, so that it must beat wording.
    """
    shape = random.choice(_SHAPES)
    code = "".join(_drawn(sign, random) for sign in shape)
    asked = _with_slot(sentences[0], random)
    others = [_with_slot(sentence, random) for sentence in sentences]
    frames = [asked if random.random() < 0.75 else random.choice(others) for _ in range(size)]
    codes = dict.fromkeys([code, *(_similar(code, random) for _ in range(2 * size))])
    texts = [frame[0] + own + frame[1] for frame, own in zip(frames, codes, strict=False)]

    before, after = asked
    style = random.random()
    if style < 0.15:
        before = after = ""
    elif style < 0.5:
        before, after = queries.keywords(before, random), queries.keywords(after, random)
    else:
        before, after = (queries.with_words_dropped(part, 0.4, random) for part in asked)
    query = f"{before} {code} {after}".strip()
    return Group(query, texts, [1] + [0] * (len(texts) - 1))


def _drawn(sign: str, random: Random) -> str:
    return random.choice({"9": string.digits, "A": string.ascii_uppercase}.get(sign, sign))


def _with_slot(sentence: str, random: Random) -> tuple[str, str]:
    """Return the text before and after a place for a code."""
    han = has_han(sentence)
    words = (list(sentence) if han else sentence.split())[:_MAX_WORDS]
    cut, space = random.randint(0, len(words)), "" if han else " "
    return f"{space.join(words[:cut])} ", f" {space.join(words[cut:])}"


def _similar(code: str, random: Random) -> str:
    if not any(map(str.isdigit, code)):  # C, C++ and C#
        letters = code.strip(".+#")
        return random.choice((letters, f"{letters}++", f"{letters}#", f".{letters}"))
    signs = list(code)
    places = [place for place, sign in enumerate(signs) if sign.isalnum()]
    first, second = random.choice(places), random.choice(places)
    change = random.random()
    if change < 0.5:
        signs[first] = _drawn("9" if signs[first].isdigit() else "A", random)
    elif change < 0.75:
        signs[first], signs[second] = signs[second], signs[first]
    elif change < 0.85:
        signs.insert(first, _drawn("9", random))
    else:
        signs += [random.choice(".-"), _drawn("9", random)]
    return "".join(signs)
