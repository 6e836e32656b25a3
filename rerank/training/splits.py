"""The training and development data of one run, checked before any time is spent on them."""

import hashlib
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rerank.errors import InputError
from rerank.evaluation.labels.datasets import Pair, read_groups, read_pairs
from rerank.evaluation.labels.groups import Group
from rerank.training.config import Config

_DEPTH = 30  # of BM25's candidates for each question of a BEIR folder
_MOST_HELD_OUT = 1000  # of each kind
_MOST_CLASSES = 100


@dataclass
class Splits:
    train: list[Group]
    dev: list[Group]
    labels: list[str]  # a classifier's classes, in which its groups' labels are positions


def ranking_splits(
    train: Path, dev: Path | None, config: Config, groups: list[Group] | None = None
) -> Splits:
    groups = groups or _questions(train, config.split)
    if dev is None and config.split != "dev" and (train / "qrels" / "dev.tsv").is_file():
        dev = train
    if dev:
        held = _questions(dev, "dev")
    else:
        if len({group.query for group in groups if _is_answered(group)}) < 2:
            raise InputError(
                f"{train} has only one question with a relevant text, and one must be held out. "
                "Add questions, or name development data with `dev`."
            )
        kinds = {group.query: False for group in groups}
        kinds |= {group.query: True for group in groups if _is_answered(group)}
        chosen = _held_out(kinds, config.dev_share)
        held = [group for group in groups if group.query in chosen]
        groups = [group for group in groups if group.query not in chosen]
    return Splits([g for g in groups if config.keep_unanswered or _is_answered(g)], held, [])


def classification_splits(
    train: Path, dev: Path | None, config: Config, known: Sequence[str] = ()
) -> Splits:
    """`known` are the classes of the classifier that training starts from."""
    pairs = read_pairs(train)
    counts = Counter(pair.label for pair in pairs)
    if len(counts) == 1:
        raise InputError(
            f"Every pair in {train} has the label {pairs[0].label!r}, so there is nothing to tell "
            "apart. Add pairs of another class."
        )
    if len(counts) > _MOST_CLASSES or max(counts.values()) == 1:
        raise InputError(
            f"{train} has {len(counts):,} different labels in {len(pairs):,} pairs. Labels name "
            f"at most {_MOST_CLASSES} classes, with several pairs each: round scores to a few."
        )
    if dev:
        held = read_pairs(dev)
    else:
        # A pair and its mirror image stay together, as one gives the other away.
        chosen = _held_out({_unordered(pair): pair.label for pair in pairs}, config.dev_share)
        held = [pair for pair in pairs if _unordered(pair) in chosen]
        pairs = [pair for pair in pairs if _unordered(pair) not in chosen]
        if not held:
            raise InputError(f"{train} has too few different pairs to hold any out. Add some.")
    labels = list(known) or sorted(counts)
    return Splits(_as_groups(pairs, labels, train), _as_groups(held, labels, dev or train), labels)


def _questions(path: Path, split: str) -> list[Group]:
    groups = [group for group in read_groups(path, split=split, depth=_DEPTH) if group.texts]
    kinds = {label > 0 for group in groups for label in group.labels}
    if True not in kinds:
        raise InputError(f"No candidate in {path} is relevant. Label the right answers 1.")
    if False not in kinds:
        raise InputError(
            f"Every text in {path} is labelled relevant, so there is nothing to tell apart. Add "
            "texts labelled 0; or rename the column of answers 'positive', and BM25 will find some."
        )
    return groups


def _is_answered(group: Group) -> bool:
    return any(group.labels)


def _unordered(pair: Pair) -> str:
    return "\0".join(sorted(pair[:2]))


def _held_out(kinds: dict[str, bool] | dict[str, str], share: float) -> set[str]:
    """Choose a share of each kind by hash, so that every seed and every row order agree."""
    chosen: set[str] = set()
    for kind in set(kinds.values()):
        keys = [key for key, own in kinds.items() if own == kind]
        keys.sort(key=lambda key: hashlib.sha256(key.encode()).digest())
        chosen.update(keys[: min(math.ceil(share * len(keys)), len(keys) - 1, _MOST_HELD_OUT)])
    return chosen


def _as_groups(pairs: Sequence[Pair], labels: list[str], path: Path) -> list[Group]:
    if unknown := {pair.label for pair in pairs} - set(labels):
        raise InputError(
            f"{path} has the label {min(unknown)!r}, and the classifier's are {', '.join(labels)}. "
            "Spell each label the same way everywhere."
        )
    return [Group(pair.text_a, [pair.text_b], [labels.index(pair.label)]) for pair in pairs]
