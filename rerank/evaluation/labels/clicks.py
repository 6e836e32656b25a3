"""A log of the results that were shown and clicked, corrected for their positions.

A result at position p is taken to be looked at with chance 1 / p ** bias. Its rate is its clicks
over its expected looks, so a click low on the page counts for more than one at the top.
"""

import dataclasses
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from rerank.errors import InputError
from rerank.evaluation.labels import columns
from rerank.evaluation.labels.columns import LabelledRow, read_labelled_rows
from rerank.evaluation.labels.groups import Group
from rerank.evaluation.labels.judgements import JudgedQuery
from rerank.evaluation.labels.opensearch import EVENT
from rerank.ranking.memory import same_question

MOST_BIAS = 3
_GRADES = 100  # for a query's best rate
_DEPTH_OF_NDCG = 10
_CLICKS_BY_CHANCE = 2


@dataclass
class Shown:
    clicks: int = 0
    looks: float = 0
    position: float = math.inf  # the highest

    @property
    def rate(self) -> float:
        return self.clicks / self.looks


Log = dict[tuple[str, str], dict[str, Shown]]  # by query and its context, then by document id


def read_clicks(
    path: Path,
    bias: float,
    given: Iterable[LabelledRow] | None = None,
    context: Sequence[str] = (),
    notices: list[str] | None = None,
) -> Log:
    """`given` are the rows, if they are not just the file's."""
    rows = [
        (asked, row.filled(columns.TEXT_ID), *_counts(row))
        for row in _results(given or read_labelled_rows(path))
        if (asked := row.asked(columns.QUERY, context, [] if notices is None else notices))
    ]
    first = min([1, *(position for _, _, position, _, _ in rows)])  # some logs count from 0
    log: Log = defaultdict(lambda: defaultdict(Shown))
    spellings: dict[str, str] = {}
    for (query, values), document, position, clicks, impressions in rows:
        spelling = spellings.setdefault(same_question(query), query)
        shown, position = log[spelling, values][document], position + 1 - first
        shown.clicks += clicks
        shown.looks += impressions / position**bias
        shown.position = min(shown.position, position)
    clicked = [shown.clicks > 0 for results in log.values() for shown in results.values()]
    if not any(clicked):
        raise InputError(f"{path} has no click. Put 1 or true in `clicked` where there was one.")
    if all(clicks for *_, clicks, _ in rows) and all(shows == 1 for *_, shows in rows):
        raise InputError(
            f"Every row of {path} is a click. Log the results that were shown and not clicked "
            "too, with 0 in `clicked`; or give the log of the searches as --log."
        )
    return log


def clicked_questions(log: Log) -> list[JudgedQuery]:
    """nDCG divides by a question's ideal gain, which would undo the correction for a lone click.

    So each question's weight is that gain.
    """
    questions = []
    for number, ((query, context), results) in enumerate(log.items(), 1):
        rates = sorted((shown.rate for shown in results.values()), reverse=True)[:_DEPTH_OF_NDCG]
        if rates[0]:
            grades: dict[str, float] = {
                key: math.ceil(_GRADES * (one.rate / rates[0])) for key, one in results.items()
            }
            ideal = sum(rate / math.log2(rank + 2) for rank, rate in enumerate(rates))
            sure = {
                key: one.rate / rates[0] * one.clicks / (one.clicks + _CLICKS_BY_CHANCE)
                for key, one in results.items()
            }
            questions.append(JudgedQuery(str(number), query, grades, ideal, context, sure))
    return questions


def training_groups(
    log: Log, questions: Sequence[JudgedQuery], found: Sequence[Group]
) -> list[Group]:
    """A result with half of its query's best rate is relevant.

    Another is irrelevant only if it was probably seen: often enough, or above a click.
    """
    groups = []
    for question, group in zip(questions, found, strict=True):
        results = log[question.text, question.context]
        lowest_click = max(shown.position for shown in results.values() if shown.clicks)
        labels = {}
        for at, key in enumerate(group.text_ids):
            if shown := results.get(key):
                is_relevant = question.grades[key] >= _GRADES / 2
                if is_relevant or shown.looks >= 0.5 or shown.position < lowest_click:
                    labels[at] = int(is_relevant)
        if len(set(labels.values())) == 2:
            groups.append(dataclasses.replace(group.only(list(labels)), labels=[*labels.values()]))
    return groups


def _results(rows: Iterable[LabelledRow]) -> Iterator[LabelledRow]:
    """UBI has an event for a result's showing and another for each click: make them one row."""
    merged: dict[tuple[str, str], LabelledRow] = {}
    for row in rows:
        if EVENT not in row.data or not row.identifier(["request_id"]):
            yield row
            continue
        key = row.filled(["request_id"]), row.filled(columns.TEXT_ID)
        shown, click = sorted((merged.get(key, row), row), key=lambda own: own.data["clicked"])
        known = {name: value for name, value in click.data.items() if value not in (None, "")}
        merged[key] = LabelledRow({**shown.data, **known}, shown.where)
    yield from merged.values()


def _counts(row: LabelledRow) -> tuple[float, int, int]:
    if not row.names(columns.CLICKED):
        row.need(columns.CLICKED)
    clicks = row.count(columns.CLICKED, default=0)
    position = row.number(columns.POSITION)
    return position, clicks, max(1, row.count(columns.IMPRESSIONS, default=1))
