"""The service's request log, joined with clicks into results that were shown."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from rerank.errors import InputError
from rerank.evaluation.labels import columns
from rerank.evaluation.labels.columns import LabelledRow, read_labelled_rows
from rerank.fields import listed

_CLICKS_ID = ("search_id", "x_rerank_id", "request_id", "opaque_id", "x_opaque_id", "query_id")
_LOGGED_IDS = ("search_id", "opaque_id", "request_id")


def shown_rows(log: Path, clicks: Path, index: str, notices: list[str]) -> Iterator[LabelledRow]:
    """Yield a row for each result that was shown, as a click log has them."""
    clicked = set()
    for row in read_labelled_rows(clicks):
        if row.count(columns.CLICKED, default=1):
            clicked.add((row.filled(_CLICKS_ID), row.filled(columns.TEXT_ID)))
    searches, with_a_click, matched = Counter[str](), Counter[str](), set()
    for row, names in _searches(log, index):
        ids, arm = row.texts(["ids"]), row.identifier(["arm"])
        matched |= (own := clicked.intersection(itertools.product(names, ids)))
        searches[arm] += 1
        with_a_click[arm] += bool(own)
        for position, key in enumerate(ids, 1 + row.count(["from"], default=0)):
            is_clicked = any((name, key) in own for name in names)
            result = {"doc_id": key, "position": position, "clicked": int(is_clicked)}
            yield LabelledRow({**row.data, **result}, row.where)
    if not matched:
        raise InputError(
            f"No click in {clicks} is on a result that {log} shows. Give each click the request_id "
            "that its reply had in X-Rerank-Id. An X-Opaque-Id serves only if one request sent it."
        )
    if lost := len(clicked - matched):
        notices.append(
            f"{lost:,} click(s) are on no result of one known search, and were left out."
        )
    if len(searches) > 1:
        rates = (f"{arm} {with_a_click[arm] / n:.1%} of {n:,}" for arm, n in searches.items())
        notices.append(f"Searches with a click, by arm: {'; '.join(rates)}.")


def _searches(log: Path, index: str) -> Iterator[tuple[LabelledRow, list[str]]]:
    """Yield the index's searches, each with those of its ids that no other request had."""
    rows = list(read_labelled_rows(log))
    times = defaultdict(set)
    for row in rows:
        for name in _LOGGED_IDS:
            times[row.identifier([name])].add(row.identifier(["time"]))
    indexes = sorted({row.identifier(["index"]) for row in rows})
    if len(indexes) > 1 and index not in indexes:
        raise InputError(f"{log} has searches of {listed(indexes)}. Name one of them as --index.")
    for row in rows:
        if len(indexes) > 1 and row.identifier(["index"]) != index:
            continue
        if not (row.has(columns.QUERY) and row.texts(["ids"])):
            continue  # a search with no words, or with no results
        if row.names(["from"]) and not row.has(["from"]):
            continue  # a page after a cursor, whose positions are unknown
        given = filter(None, (row.identifier([name]) for name in _LOGGED_IDS))
        if names := [name for name in given if len(times[name]) == 1]:
            yield row, names
