"""Exports of OpenSearch's Search Relevance Workbench and User Behavior Insights (UBI)."""

from collections.abc import Iterator
from typing import Any

from rerank.fields import folded, values_at
from rerank.indexer.readers import Row

EVENT = "_ubi_event"  # marks a row that was one
_EVENT_KEYS = {"action_name", "event_attributes"}
_CLICKED = {"impression": 0, "click": 1, "click_through": 1}
_EVENT_COLUMNS = {
    "query": "user_query",
    "request_id": "query_id",
    "doc_id": "event_attributes.object.object_id",
    "position": "event_attributes.position.ordinal",
}


def flat_rows(row: Row) -> Iterator[Row]:
    """Yield such a record's judgements, click or search under our own columns, or else itself."""
    data, where = row
    if _is_objects(data.get("judgmentRatings")):
        for number, judged in enumerate(data["judgmentRatings"], 1):
            yield from flat_rows(Row(judged, f"{where}, query {number}"))
    elif _is_objects(data.get("ratings")) and "query" in data:
        for number, rating in enumerate(data["ratings"], 1):
            yield Row({"query": data["query"], **rating}, f"{where}, rating {number}")
    elif data.keys() & _EVENT_KEYS and data.keys().isdisjoint(("query", "doc_id", "text")):
        event = {name: next(iter(values_at(data, at)), None) for name, at in _EVENT_COLUMNS.items()}
        clicked = _CLICKED.get(folded(str(data.get("action_name"))).strip("."))
        if clicked is not None and event["doc_id"] is not None:
            yield Row(data | event | {"clicked": clicked, EVENT: True}, where)
    elif "user_query" in data and "query_id" in data:  # its `query` is the search's whole body
        search = {"query": data["user_query"], "ids": data.get("query_response_hit_ids")}
        yield Row(data | search | {"request_id": data["query_id"]}, where)
    else:
        yield row


def _is_objects(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)
