"""A CSV of the pairs on which two orders differ at the top, for a person to grade."""

import csv
from collections.abc import Sequence
from pathlib import Path
from random import Random

from rerank.errors import InputError
from rerank.evaluation.labels.columns import SHEET_MARK
from rerank.evaluation.labels.groups import Group
from rerank.private_files import private
from rerank.text.controls import escaped
from rerank.text.markup import without_markup

_TOP = 3
_MOST_ROWS = 200  # about an hour's work
_LONGEST_TEXT = 4_000


def check_sheet(path: Path) -> None:
    if path.suffix.lower() != ".csv":
        raise InputError(f"A sheet is a CSV file. End the name {path} in .csv.")
    if path.exists():
        raise InputError(f"{path} exists, and may hold grades. Remove it, or choose another name.")


def write_sheet(path: Path, before: Sequence[Group], after: Sequence[Group]) -> None:
    """Questions whose first hit changed come first, in a random order that no label sways.

    Nothing shows which order a text came from.
    """
    check_sheet(path)
    random, rows = Random(0), list[list[object]]()
    changed = [(old, new) for old, new in zip(before, after, strict=True) if _top(old) != _top(new)]
    random.shuffle(changed)
    changed.sort(key=lambda pair: pair[0].texts[:1] == pair[1].texts[:1])
    for old, new in changed:
        texts = dict(_top(old) + _top(new))
        if len(rows) + len(texts) > _MOST_ROWS:
            break
        scores = dict(zip(new.text_ids, new.first_stage_scores, strict=True))
        for key in random.sample(list(texts), len(texts)):
            text = " ".join(without_markup(texts[key]).split())[:_LONGEST_TEXT]
            query, text, cell = map(_as_text, (old.query, text, key))
            rows.append([len(rows) + 1, query, text, "", cell, scores.get(key, "")])
    if not rows:
        raise InputError(f"No question's first {_TOP} hits changed, so there is nothing to grade.")
    # Excel takes a file for UTF-8 only with the mark.
    with private(path).open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, quoting=csv.QUOTE_ALL).writerows(
            [[SHEET_MARK, "query", "text", "grade", "doc_id", "bm25"], *rows]
        )


def _top(group: Group) -> list[tuple[str, str]]:
    return list(zip(group.text_ids, group.texts, strict=True))[:_TOP]


def _as_text(cell: str) -> str:
    """A spreadsheet would run =1+1, and would turn the id 007 into 7."""
    return escaped(cell if cell[:1].isalpha() else f"'{cell}")
