"""What went wrong on a server: whether to try again, and what to tell the user."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import elasticsearch
from elasticsearch import ApiError, Elasticsearch, TransportError
from elasticsearch.helpers import ScanError

from rerank.errors import BackendError, IndexNotFoundError
from rerank.indexer.elastic.client import address

T = TypeVar("T")

BUSY = (429, 502, 503, 504)
# Seconds between attempts. A load waits long enough for a node to restart; a question does not.
WRITE_PAUSES: Sequence[float] = (0.25, 0.5, 1, 2, 4, 8, 15, 15, 15)
_READ_PAUSES: Sequence[float] = (0.05, 0.2)


class PartialReplyError(BackendError):
    """Some shards failed or ran out of time, or some writes were put off."""


def cause(error: Any) -> str:
    """Read the `error` object of a reply or of a bulk item."""
    if not isinstance(error, dict):
        return str(error)[:500]
    root = (error.get("root_cause") or [error])[0]
    text = f"{root.get('type')}: {root.get('reason')}"
    while isinstance(error.get("caused_by"), dict):
        error = error["caused_by"]
    deepest = str(error.get("reason"))
    return (text if deepest in text else f"{text} ({deepest})")[:500]


def cause_of(error: ApiError) -> str:
    return cause(
        error.body.get("error", error.body) if isinstance(error.body, dict) else error.body
    )


def blocked(name: str, why: str) -> BackendError:
    full = "disk" in why or "read-only-allow-delete" in why or "allow delete" in why
    remedy = (
        "Its disk is full: free some space, and the server lifts the block"
        if full
        else "Lift the block in the index's or the cluster's settings"
    )
    return BackendError(f"The server has blocked the index {name!r} ({why}). {remedy}.")


def _is_passing(error: Exception) -> bool:
    if isinstance(error, ApiError):
        why = cause_of(error)
        if "cluster_block" in why:
            return error.status_code == 503  # no elected master, or still recovering
        # A shard that goes away in mid-search, by a swap or with its node, gives these.
        lost_shard = "search_phase_execution" in error.message and error.status_code != 400
        return lost_shard or error.status_code in BUSY
    if isinstance(error, elasticsearch.SSLError):
        return False
    return isinstance(
        error, elasticsearch.ConnectionError | elasticsearch.ConnectionTimeout | PartialReplyError
    )


def retried(request: Callable[[], T], *, patient: bool = True) -> T:
    """Send a request that is safe to repeat, until it works or the pauses run out."""
    for pause in WRITE_PAUSES if patient else _READ_PAUSES:
        try:
            return request()
        except (ApiError, TransportError, PartialReplyError) as error:
            waited_enough = not patient and isinstance(error, elasticsearch.ConnectionTimeout)
            if waited_enough or not _is_passing(error):
                raise
        time.sleep(pause)
    return request()


def complete(response: Any) -> Any:
    """Refuse a 200 that is missing some shards' results."""
    shards = response.get("_shards", {})
    if shards.get("failed"):
        failures = shards.get("failures") or [{"reason": "no reason given"}]
        raise PartialReplyError(
            f"{shards['failed']} of {shards['total']} shards failed, so the results would be "
            f"incomplete ({cause(failures[0].get('reason'))}). Check the cluster's health."
        )
    if response.get("timed_out"):
        raise PartialReplyError(
            "The server timed out, so the results would be incomplete. "
            "Try again, or raise its search.default_search_timeout."
        )
    return response


@contextmanager
def explained(client: Elasticsearch, name: str) -> Iterator[None]:
    """Turn the client's errors into ours. The original stays in `__cause__`."""
    try:
        yield
    except ApiError as error:
        raise _refusal(error, address(client), name) from error
    except TransportError as error:
        raise BackendError(_no_reply(error, address(client))) from error
    except ScanError as error:
        raise BackendError(f"{error} Check the cluster's health, then try again.") from error


def _refusal(error: ApiError, server: str, name: str) -> BackendError:
    status, why = error.status_code, cause_of(error)
    unsupported = isinstance(error, elasticsearch.UnsupportedProductError) or status == 406
    if unsupported or "media_type_header" in why + error.message:  # only a caller's own client
        message = (
            f"{server} and the client that was passed do not accept each other's version. "
            "Pass the URL in its place, which works with Elasticsearch 8 and 9 and OpenSearch."
        )
    elif "cluster_block" in why and status != 503:
        return blocked(name, why)
    elif status == 401:
        message = (
            f"{server} did not accept the credentials (401). Check RERANK_ES_API_KEY, or "
            "RERANK_ES_USERNAME and RERANK_ES_PASSWORD."
        )
    elif status == 403:
        message = (
            f"{server} does not allow this on {name!r} (403, {why}). Searching needs the read "
            f"privilege; loading also needs write and manage, on {name}*."
        )
    elif "index_not_found" in why:
        return IndexNotFoundError(
            f"There is no index named {name!r} at {server}. Check --index, or create it with: "
            f"rerank index FILE --index {name} --es URL"
        )
    elif status in BUSY:
        message = f"{server} is overloaded or unavailable ({status}, {why}). Try again later."
    else:
        message = f"{server} refused a request for {name!r} ({status}, {why})."
    return BackendError(message)


def _no_reply(error: TransportError, server: str) -> str:
    if isinstance(error, elasticsearch.ConnectionTimeout):
        return f"{server} did not answer in time. Check its load, or raise RERANK_ES_TIMEOUT."
    if isinstance(error, elasticsearch.SSLError):
        return insecure(server, error.message)
    if isinstance(error, elasticsearch.SerializationError):
        return f"{server} did not answer in JSON. Check that the URL is Elasticsearch's."
    return unreachable(server)


def insecure(server: str, why: str) -> str:
    return (
        f"No secure connection to {server} ({why}). For a private certificate set "
        "RERANK_ES_CA_CERTS or RERANK_ES_FINGERPRINT; for a server without TLS use http://."
    )


def unreachable(server: str) -> str:
    return (
        f"Cannot reach Elasticsearch at {server}. Check that it is running, and that the host, "
        "the port and http or https are right."
    )
