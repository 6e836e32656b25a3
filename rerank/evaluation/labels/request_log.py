"""The service's request log, joined with clicks into results that were shown."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from rerank.errors import InputError
from rerank.evaluation.labels import columns
from rerank.evaluation.labels.columns import LabelledRow, read_labelled_rows

REQUEST_ID = ("request_id", "x_opaque_id", "x_rerank_id")


def shown_rows(log: Path, clicks: Path, notices: list[str]) -> Iterator[LabelledRow]:
    """Yield a row for each result that was shown, as a click log has them."""
    clicked: dict[tuple[str, str], dict[str, object]] = {}
    for row in read_labelled_rows(clicks):
        if row.count(columns.CLICKED, default=1):
            clicked[row.filled(REQUEST_ID), row.filled(columns.TEXT_ID)] = dict(row.data)
    searches, with_a_click, matched = Counter[str](), Counter[str](), set()
    for row in read_labelled_rows(log):
        if not row.has(columns.QUERY) or not (ids := row.texts(["ids"])):
            continue  # a search with no words, or with no results
        if row.names(["from"]) and not row.has(["from"]):
            continue  # a page after a cursor, whose positions are unknown
        request, arm = row.filled(REQUEST_ID), row.identifier(["arm"])
        matched |= (own := {(request, key) for key in ids} & clicked.keys())
        searches[arm] += 1
        with_a_click[arm] += bool(own)
        for position, key in enumerate(ids, 1 + row.count(["from"], default=0)):
            result = {"doc_id": key, "position": position, "clicked": int((request, key) in own)}
            yield LabelledRow({**row.data, **result}, row.where)
    if not matched:
        raise InputError(
            f"No click in {clicks} is on a result that {log} shows. A click's request_id must be "
            "the X-Opaque-Id that its search sent, or the X-Rerank-Id that it got back."
        )
    if lost := len(clicked) - len(matched):
        notices.append(f"{lost:,} click(s) are on no result of the log, and were left out.")
    if len(searches) > 1:
        rates = (f"{arm} {with_a_click[arm] / n:.1%} of {n:,}" for arm, n in searches.items())
        notices.append(f"Searches with a click, by arm: {'; '.join(rates)}.")
