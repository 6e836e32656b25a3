"""One sync at a time on a server, from whichever machine.

The lock is a hidden index, since only one request can create it. Its holder keeps rewriting a
document there. A lock whose document stands still has lost its holder, and is deleted.
"""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from elasticsearch import ApiError, BadRequestError, Elasticsearch, NotFoundError, TransportError

from rerank.errors import BackendError
from rerank.indexer.elastic import faults

_BEAT_SECONDS, _LEASE_SECONDS, _POLL_SECONDS = 2.0, 15.0, 0.2
_HIDDEN_INDEX: dict[str, Any] = {"settings": {"hidden": True}, "mappings": {"enabled": False}}


@contextmanager
def locked(
    client: Elasticsearch, name: str, on_wait: Callable[[], None]
) -> Iterator[Callable[[], None]]:
    """Yield a function that raises if the lock was lost, as it is by a process that was paused."""
    index = f"{name}-lock-rerank"
    own, done = f"{index}-{os.urandom(6).hex()}", threading.Event()

    def beat() -> None:
        try:  # through an alias that only this holder's index has
            client.index(index=own, id="beat", document={"at": time.time()}, require_alias=True)
        except NotFoundError:
            raise BackendError(
                f"Another load took over the index {name!r}, as this one stood still. Run it again."
            ) from None

    def keep_beating() -> None:
        while not done.wait(_BEAT_SECONDS):
            with suppress(ApiError, TransportError, BackendError):
                beat()

    def check() -> None:
        with faults.explained(client, name):
            faults.retried(beat)

    with faults.explained(client, name):
        _acquire(client, index, own, on_wait)
    threading.Thread(target=keep_beating, daemon=True).start()
    try:
        yield check
    finally:
        done.set()
        with suppress(ApiError, TransportError):  # then it expires
            if client.indices.exists_alias(index=index, name=own):
                client.indices.delete(index=index)


def _acquire(client: Elasticsearch, index: str, own: str, on_wait: Callable[[], None]) -> None:
    last: Any = ()
    since = time.monotonic()
    while True:
        try:
            client.indices.create(index=index, aliases={own: {}}, **_HIDDEN_INDEX)
            return
        except BadRequestError as error:
            if "already_exists" not in error.message:
                raise
        if client.indices.exists_alias(index=index, name=own):
            return  # the client has repeated a request that got no reply
        if last == ():
            on_wait()
        time.sleep(_POLL_SECONDS)
        reply = client.options(ignore_status=(404, 503)).get(index=index, id="beat")
        if (now := reply.get("_source")) != last:
            last, since = now, time.monotonic()
        elif time.monotonic() - since > _LEASE_SECONDS:
            client.options(ignore_status=404).indices.delete(index=index)
            since = time.monotonic()
