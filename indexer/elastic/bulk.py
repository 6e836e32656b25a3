"""Bulk requests that lose nothing.

The client's helper retries only 429s. It cannot split a request that is too large, wait for a
server to come back, or tell a busy server from a full disk, which is also a 429.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from functools import partial
from threading import Thread
from typing import Any, NamedTuple, TypeVar

from elasticsearch import ApiError, Elasticsearch

from rerank.errors import BackendError, IndexNotFoundError
from rerank.indexer.elastic import faults

T = TypeVar("T")

_BYTES_PER_REQUEST = 8_000_000
_ACTIONS_PER_REQUEST = 5_000
# A shard gives each request one thread, so a large batch goes in several at once.
_REQUESTS_AT_ONCE, _LEAST_ACTIONS_TO_SHARE = 3, 250
# One status per item keeps their positions, and saves parsing the rest.
_REPLY_FIELDS = ("items.*.status", "items.*.error")


class Action(NamedTuple):
    record_id: str
    lines: bytes


def send(client: Elasticsearch, alias: str, actions: Sequence[Action]) -> dict[str, str]:
    """Return the cause for each record that the server refused. Other failures raise.

    The actions must be for different documents, as they may arrive in any order.
    """
    refused: dict[str, str] = {}
    size = max(_LEAST_ACTIONS_TO_SHARE, -(-len(actions) // _REQUESTS_AT_ONCE))
    parts = [
        in_background(partial(_send_part, client, alias, actions[start : start + size], refused))
        for start in range(0, len(actions), size)
    ]
    wait(parts)  # so that nothing is still being written when a failure is reported
    for part in parts:
        part.result()
    return refused


def in_background(work: Callable[[], T]) -> Future[T]:
    """A daemon, unlike an executor's thread, does not make Ctrl-C wait out the retries."""
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    Thread(target=run, daemon=True).start()
    return outcome


def _send_part(
    client: Elasticsearch, alias: str, actions: Sequence[Action], refused: dict[str, str]
) -> None:
    """Halve what is too large for one request, by our limits or by the server's."""
    size, middle = sum(len(action.lines) for action in actions), len(actions) // 2
    if not middle or (size <= _BYTES_PER_REQUEST and len(actions) <= _ACTIONS_PER_REQUEST):
        try:
            return faults.retried(partial(_attempt, client, alias, list(actions), refused))
        except ApiError as error:
            if error.status_code != 413:
                raise
    if middle:
        _send_part(client, alias, actions[:middle], refused)
        _send_part(client, alias, actions[middle:], refused)
    else:
        refused[actions[0].record_id] = (
            "it is larger than the server or its proxy accepts (413); "
            "split it, or raise http.max_content_length"
        )


def _attempt(
    client: Elasticsearch, alias: str, pending: list[Action], refused: dict[str, str]
) -> None:
    """If the server puts some actions off, leave only those in `pending`, for the next attempt."""
    body: Any = b"".join(action.lines for action in pending)
    # require_alias: a write to a deleted index must not create a new one with no mapping.
    reply = client.bulk(index=alias, operations=body, require_alias=True, filter_path=_REPLY_FIELDS)
    again, last_cause = [], ""
    for action, item in zip(pending, reply["items"], strict=True):
        [outcome] = item.values()
        if "error" not in outcome:
            continue
        status, why = outcome["status"], faults.cause(outcome["error"])
        if "cluster_block" in why and status != 503:
            raise faults.blocked(alias, why)
        if "index_not_found" in why:
            raise IndexNotFoundError(f"The index {alias!r} was deleted during the load.")
        if status in (401, 403):
            raise BackendError(
                f"The server does not allow writes to {alias!r} ({status}, {why}). "
                "Use credentials with the write privilege."
            )
        if status == 429 or status >= 500:
            again.append(action)
            last_cause = why
        else:
            refused[action.record_id] = f"the server refused it ({why})"
    if again:
        pending[:] = again
        raise faults.PartialReplyError(
            f"The server keeps putting off writes to {alias!r} ({last_cause}). "
            "Check the cluster's load and health, then load the same records again."
        )
