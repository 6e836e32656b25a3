"""From a caller's search to those that are sent, or to the reason for leaving it alone.

Nothing here sends a request or changes its arguments.
"""

import contextlib
import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import unquote

from rerank.fields import without_boosts
from rerank.indexer.elastic.mapping import VECTOR
from rerank.limits import MAX_DOCUMENTS, MAX_QUERY_CHARACTERS
from rerank.proxy.boosts import Unboosted, unboosted
from rerank.proxy.cursors import from_the_top, is_by_score, our_cursor
from rerank.proxy.hit_text import TextFields
from rerank.proxy.query_text import (
    FUSING_RETRIEVERS,
    QueryText,
    find_query_text,
    find_query_vector,
    first_stage_of,
    whole_query,
)
from rerank.proxy.windows import needs_its_size, with_own_k
from rerank.proxy.wire import RefusedError, Search
from rerank.ranking.candidates import FirstStageKind
from rerank.settings import MAX_DEPTH, Settings

OWN_PARAMETERS = {  # each with its type and description, for OpenAPI
    "rerank_query": ("string", "The question. By default, the text of the query."),
    "rerank_field": ("string", "The fields to read, with commas between."),
    "rerank_depth": ("integer", "How many hits to re-rank. 0 turns re-ranking off."),
    "rerank_weight": ("number", "The cluster's weight in the order. 0 is the model alone."),
    "rerank_explain": ("boolean", "Give each hit `_rerank`: its relevance, and its score's parts."),
    "rerank_min_relevance": ("number", "Leave out hits whose relevance is below this."),
}
OWN_HEADERS = {name: f"x-{name.replace('_', '-')}" for name in OWN_PARAMETERS}

_OTHER_FORMATS = ("yaml", "cbor", "smile")
# These are applied to the re-ranked page, and not by the server.
_APPLIED_HERE = ("from", "size", "filter_path", "pretty")
_WHERE_TO_SEARCH = (
    "expand_wildcards",
    "ignore_unavailable",
    "pit",
    "preference",
    "routing",
    "runtime_mappings",
    "search_type",
)


class LeaveAloneError(Exception):
    """The search cannot be re-ranked. The argument is the reason that its header gives."""


@dataclass(frozen=True)
class Plan:
    text: str
    fields: TextFields
    depth: int
    page: slice
    after: list[Any] | None  # a cursor of ours, from which the page is counted
    search: Search  # the caller's, less what is applied here
    first_stage: FirstStageKind
    weight: float | None
    unboosted: Unboosted | None  # its query without the boosts, if it has some that are to be kept
    query_vector: list[float] | None  # the search's own, for the vector field that is set
    window: int | None = None  # the most hits that the cluster may be asked for
    explain: bool = False
    min_relevance: float | None = None

    def wider_search(self) -> Search:
        size = self.depth + self.page.stop if self.after else max(self.depth, self.page.stop)
        size = min(size, self.window or size)
        window = {"from": 0, "size": size}
        return self.search._replace(body=self.search.body | window | self.fields.to_request())

    def with_fields_option(self) -> "Plan":
        """Return a plan that asks for the text through `fields`, and not in `_source`."""
        fields = copy.copy(self.fields)
        fields.from_source = False
        return replace(self, fields=fields)

    def lookup(self, hits: list[dict[str, Any]], *, vectors: bool) -> Search | None:
        """Return a search for what the wider search could not bring: text, vectors, text scores."""
        hits = [hit for hit in hits[: self.depth] if "_index" in hit and "_id" in hit]
        options = self.fields.to_look_up(hits)
        if not (hits and (options or vectors or self.unboosted)):
            return None
        indexes, ids = (sorted({hit[key] for hit in hits}) for key in ("_index", "_id"))
        clauses: dict[str, Any] = {
            "filter": [{"terms": {"_index": indexes}}, {"ids": {"values": ids}}]
        }
        should = [{"bool": {"filter": [query]}} for query in self.fields.children.queries]
        if should := should + ([self.unboosted.query] if self.unboosted else []):
            clauses["should"] = should
        size = min(len(indexes) * len(ids), MAX_DEPTH)
        body = {"query": {"bool": clauses}, "size": size, "_source": False} | options
        if vectors:
            body["stored_fields"] = [VECTOR]
        return self.in_the_same_place(body)

    def in_the_same_place(self, body: dict[str, Any]) -> Search:
        parameters, where = (
            {name: given[name] for name in _WHERE_TO_SEARCH if name in given}
            for given in self.search
        )
        return Search(parameters, body | where)

    def with_looked_up(self, hits: list[dict[str, Any]]) -> "Plan":
        fields = copy.copy(self.fields)
        fields.looked_up = {(hit["_index"], hit["_id"]): hit for hit in hits}
        return replace(self, fields=fields)

    def looked_up(self, hit: Mapping[str, Any]) -> dict[str, Any]:
        return self.fields.looked_up.get((hit.get("_index", ""), hit.get("_id", "")), {})


def plan_search(
    parameters: Mapping[str, str],
    body: dict[str, Any] | None,
    settings: Settings,
    weighed: Sequence[str] = (),
) -> Plan:
    """`body` is None if the search, or the reply that it wants, is not JSON.

    :param weighed: paths in `_source` that the ranking needs, whatever the caller filters out.
    """
    depth, explain = _depth(parameters, settings.depth), _explain(parameters)
    weight = _fraction("rerank_weight", parameters, settings.first_stage_weight)
    least = _fraction("rerank_min_relevance", parameters, None)
    if body is None:
        raise LeaveAloneError("not-json")
    if not isinstance(body.get("fields", []), list):
        raise LeaveAloneError("invalid")
    start, size = _count("from", parameters, body, 0), _count("size", parameters, body, 10)
    found, standard = question_of(parameters, body), _retriever(body, "standard")
    window, after = _window(body, start, size), our_cursor(parameters, body)
    depth = depth if window is None else min(depth, window)
    body = from_the_top(body) if after else body
    reasons = {
        "disabled": depth == 0,
        "scroll": "scroll" in parameters,
        "sort": not is_by_score(parameters, body) or standard.get("sort"),
        "search-after": "search_after" in body or "search_after" in standard or (after and start),
        "rescore": body.get("rescore"),
        "no-hits": size == 0,
        "no-query-text": not found.text.strip(),
        "query-too-long": len(found.text) > MAX_QUERY_CHARACTERS,
        "past-depth": start >= depth and not least,  # a cut-off leaves no hit there
    }
    for reason, applies in reasons.items():
        if applies:
            raise LeaveAloneError(reason)
    named = [name.strip() for name in parameters.get("rerank_field", "").split(",") if name.strip()]
    kept = {k: v for k, v in parameters.items() if k not in (*OWN_PARAMETERS, *_APPLIED_HERE)}
    first_stage = first_stage_of(body)
    search = Search(kept, body if needs_its_size(body) else with_own_k(body, size))
    named, query = without_boosts(named or settings.field), _scoring(parameters, search.body)
    fields = TextFields(named, found.fields, search, query, weighed)
    # Beside kNN, the query's scores are only a part of the hits', so its boosts cannot be sized.
    keeps_boosts = first_stage == "bm25" and "q" not in parameters and weight != 0
    plain = unboosted((standard or body).get("query")) if keeps_boosts else None
    return Plan(
        text=found.text,
        fields=fields,
        depth=depth,
        page=slice(start, start + size),
        after=after,
        search=search,
        first_stage=first_stage,
        weight=weight,
        unboosted=plain,
        query_vector=find_query_vector(body, settings.vector_field),
        window=window and max(window, size),  # the cluster is to refuse what it would have
        explain=explain,
        min_relevance=least,
    )


def own_parameters(parameters: Mapping[str, str], headers: Mapping[str, str]) -> dict[str, str]:
    """Add those of ours that came as headers, which is all that some clients can send."""
    given = ((name, headers.get(header)) for name, header in OWN_HEADERS.items())
    return {name: unquote(value) for name, value in given if value is not None} | dict(parameters)


def _fraction(name: str, parameters: Mapping[str, str], default: float | None) -> float | None:
    if (given := parameters.get(name)) is None:
        return default
    with contextlib.suppress(ValueError):
        if 0 <= float(given) <= 1:
            return float(given)
    raise RefusedError(422, f"{name} must be from 0 to 1, not {given[:20]!r}.")


def _explain(parameters: Mapping[str, str]) -> bool:
    given = parameters.get("rerank_explain", "false")
    if given.lower() not in ("", "true", "false"):  # the cluster too reads a bare name as true
        raise RefusedError(422, f"rerank_explain must be true or false, not {given[:20]!r}.")
    return given.lower() != "false"


def _depth(parameters: Mapping[str, str], default: int) -> int:
    for name in parameters:
        if name.startswith("rerank_") and name not in OWN_PARAMETERS:
            raise RefusedError(400, f"{name} is unknown. Use {', '.join(OWN_PARAMETERS)}.")
    given, most = parameters.get("rerank_depth", str(default)), max(default, MAX_DOCUMENTS)
    if not (_is_count(given) and int(given) <= most):
        raise RefusedError(422, f"rerank_depth must be from 0 to {most:,}, not {given[:20]!r}.")
    return int(given)


def is_all_json(parameters: Mapping[str, str], headers: Mapping[str, str], raw: bytes) -> bool:
    """Whether the request's body, and the reply that it wants, are JSON."""
    wanted = parameters.get("format") or headers.get("accept", "")
    if "source" in parameters or any(name in wanted for name in _OTHER_FORMATS):
        return False
    return not raw or "json" in headers.get("content-type", "")


def _count(name: str, parameters: Mapping[str, str], body: dict[str, Any], default: int) -> int:
    given = str(parameters.get(name, body.get(name, default)))
    if not _is_count(given):
        raise LeaveAloneError("invalid")
    return int(given)


def _is_count(text: str) -> bool:
    return text.isascii() and text.isdigit() and len(text) < 10


def question_of(parameters: Mapping[str, str], body: dict[str, Any]) -> QueryText:
    found = find_query_text(_scoring(parameters, body))
    return found._replace(text=parameters.get("rerank_query", found.text))


def offset_of(parameters: Mapping[str, str], body: dict[str, Any]) -> int | None:
    """Return how many hits come before the cluster's own page, if that can be known."""
    given = str(parameters.get("from", body.get("from", 0)))
    is_known = "search_after" not in body or our_cursor(parameters, body)
    return int(given) if is_known and _is_count(given) else None


def _scoring(parameters: Mapping[str, str], body: dict[str, Any]) -> Any:
    if "q" in parameters:
        return {"query_string": {"query": parameters["q"], "default_field": parameters.get("df")}}
    return whole_query(body)


def _retriever(body: dict[str, Any], *kinds: str) -> dict[str, Any]:
    """Return the options of the search's retriever, if it is of one of these kinds."""
    given = body.get("retriever")
    found = (given.get(kind) for kind in kinds) if isinstance(given, dict) else ()
    return next((options for options in found if isinstance(options, dict)), {})


def _window(body: dict[str, Any], start: int, size: int) -> int | None:
    """A search that fuses lists has no hits beyond its window, or has other hits in a wider one."""
    if needs_its_size(body):
        if start or body.get("sort"):  # a cursor too would lead beyond the first page
            raise LeaveAloneError("past-depth" if start else "sort")
        return size or None
    fusing = _retriever(body, *FUSING_RETRIEVERS)
    return _count("rank_window_size", {}, fusing, 10) if fusing else None
