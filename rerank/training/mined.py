"""The groups that a plan asks for, and held-out ones to choose and to calibrate by."""

import functools
import itertools
from dataclasses import replace
from pathlib import Path

from rerank.errors import InputError
from rerank.evaluation.labels.groups import Group
from rerank.text.chinese import has_han
from rerank.training.mining.collection import Collection, load_collection
from rerank.training.mining.kinds import mine
from rerank.training.plan import Distillation, GroupSource

_HELD_OUT = {"size": 8, "skip": 0, "pool": 0}
_UNLIKE_REAL_QUESTIONS = ("codes", "renamed", "cloze")
_OFF_TOPIC_DEPTH = 10


class Miner:
    def __init__(self, plan: Distillation, data: Path) -> None:
        self._plan = plan
        self._folders = {name: data / (own.folder or name) for name, own in plan.data.items()}
        for folder in self._folders.values():
            if not folder.is_dir():
                raise InputError(
                    f"{folder} is missing. Pass --data the folder that holds {folder.name}."
                )
        self.collection = functools.cache(self._load)

    def groups(self, source: GroupSource, *, held_out: bool = False) -> list[Group]:
        size = max(source.size, source.pool)
        every = mine(self.collection(source.data, held_out), source.kind, size=size)
        return list(itertools.islice(every, source.skip, source.skip + source.groups))

    def held_out(self) -> list[Group]:
        """Answered groups of each data set and kind, from titles that training never sees."""
        kinds = {(source.data, source.kind): source for source in self._plan.sources}
        options = _HELD_OUT | {"groups": self._plan.held_out}
        groups = [
            replace(group, id=source.data)
            for source in kinds.values()
            if source.kind not in _UNLIKE_REAL_QUESTIONS
            for group in self.groups(source.model_copy(update=options), held_out=True)
            if any(group.labels)
        ]
        if not groups:
            raise InputError("The data is too small to hold any titles out. Add documents.")
        return groups

    def off_topic(self, held_out: list[Group]) -> list[Group]:
        """Each question, with BM25's best passages of another data set in its language."""
        others: dict[bool, list[str]] = {False: [], True: []}
        for name in self._plan.data:
            if documents := self.collection(name, True).documents:
                chinese = sum(has_han(document.text) for document in documents)
                others[chinese > len(documents) / 2].append(name)
        groups = []
        for turn, group in enumerate(held_out):
            if names := [name for name in others[has_han(group.query)] if name != group.id]:
                other = self.collection(names[turn % len(names)], True)
                found = other.passage_search.top(group.query, _OFF_TOPIC_DEPTH)
                texts = [other.documents[position].full_text for position, _ in found]
                groups += [Group(group.query, texts, [0] * len(texts))] * bool(texts)
        return groups

    def _load(self, name: str, held_out: bool) -> Collection:
        options = self._plan.data[name].model_dump(exclude={"folder", "credit", "licence"})
        return load_collection(self._folders[name], held_out=held_out, **options)


def without_answers(groups: list[Group]) -> list[Group]:
    """Questions that are on topic, but whose answers have been taken away."""
    wrong = ([at for at, label in enumerate(group.labels) if not label] for group in groups)
    return [group.only(kept) for group, kept in zip(groups, wrong, strict=True) if kept]
