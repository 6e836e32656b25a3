"""Copies of groups whose texts lie amid unrelated ones, which should not change their scores."""

from collections.abc import Sequence
from dataclasses import replace
from random import Random

from rerank.evaluation.labels.groups import Group
from rerank.training.mining.collection import MAX_CHARACTERS, clipped

_MOST_NEIGHBOURS = 12


def buried_copies(groups: Sequence[Group], share: float, random: Random) -> list[Group]:
    """What surrounds a text comes from the other groups. Labels and targets stay as they were."""
    if not share:
        return []
    every = list(dict.fromkeys(text for group in groups for text in group.texts))
    copies = []
    for group in random.sample(groups, round(share * len(groups))):
        texts = []
        for text in group.texts:
            drawn = random.choices(every, k=_MOST_NEIGHBOURS)
            others = [other for other in drawn if other not in group.texts]
            texts.append(_amid(text, others[: random.randint(1, _MOST_NEIGHBOURS)], random))
        copies.append(replace(group, texts=texts))
    return copies


def _amid(text: str, others: list[str], random: Random) -> str:
    """Add as many as leave the whole short enough for the student to read it all."""
    parts = [text]
    for other in others:
        longer = " ".join([*parts, other])
        if clipped(longer, MAX_CHARACTERS) == longer:
            parts.append(other)
    random.shuffle(parts)
    return " ".join(parts)
