"""From a caller's search to those that are sent, or to the reason for leaving it alone.

Nothing here sends a request or changes its arguments.
"""

import contextlib
import copy
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, get_args
from urllib.parse import unquote

from rerank.fields import leaves, without_boosts
from rerank.indexer.elastic.mapping import VECTOR
from rerank.limits import MAX_DOCUMENTS, MAX_QUERY_CHARACTERS
from rerank.proxy.boosts import QueryParts, query_parts
from rerank.proxy.cursors import from_the_top, is_by_score, our_cursor
from rerank.proxy.hit_text import TextFields
from rerank.proxy.query_text import (
    FUSING_RETRIEVERS,
    Question,
    find_query_vector,
    find_question,
    first_stage_of,
    whole_query,
)
from rerank.proxy.windows import Version, needs_its_size, with_own_k
from rerank.proxy.wire import RefusedError, Search
from rerank.ranking.candidates import FirstStageKind, checked_language
from rerank.settings import MAX_DEPTH, Settings, field_names

OWN_PARAMETERS = {  # each with its type and description, for OpenAPI
    "rerank_query": ("string", "The question. By default, the text of the query."),
    "rerank_field": ("string", "The fields to read, with commas between."),
    "rerank_depth": ("integer", "How many hits to re-rank. 0 turns re-ranking off."),
    "rerank_weight": ("number", "The cluster's weight in the order. 0 is the model alone."),
    "rerank_first_stage": ("string", "What scores the hits: bm25, vector or hybrid."),
    "rerank_language": ("string", "The language of the question and the hits, such as de."),
    "rerank_explain": ("boolean", "Give each hit `_rerank`: its relevance, and its score's parts."),
    "rerank_min_relevance": ("number", "Leave out hits whose relevance is below this."),
}
OWN_HEADERS = {name: f"x-{name.replace('_', '-')}" for name in OWN_PARAMETERS}

_OTHER_FORMATS = ("yaml", "cbor", "smile")
_RERANKING_RETRIEVERS = {"text_similarity_reranker", "rescorer"}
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
class Target:
    """What is known of the indexes that a search is run on, and of their cluster."""

    name: str
    fields: Mapping[str, Sequence[str]] = field(default_factory=dict)  # where indexes differ
    version: Version | None = (9,)  # None if the caller may not ask for it
    has_pipeline: bool = False  # a search pipeline that would treat a wider search differently


@dataclass(frozen=True)
class Plan:
    question: Question
    settings: Settings  # of the indexes searched, with what the caller's parameters change
    searched: str
    fields: TextFields
    depth: int
    page: slice
    after: list[Any] | None  # a cursor of ours, from which the page is counted
    search: Search  # the caller's, less what is applied here
    first_stage: FirstStageKind
    parts: QueryParts | None  # of its query, if it has boosts that are to be kept
    query_vector: list[float] | None  # the search's own, for the vector field that is set
    window: int | None = None  # the most hits that the cluster may be asked for
    explain: bool = False
    min_relevance: float | None = None

    @property
    def text(self) -> str:
        return self.question.text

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
        options = self.fields.to_look_up(hits)
        if not (options or vectors or self.parts):
            return None
        should = [{"bool": {"filter": [query]}} for query in self.fields.children.queries]
        should += [self.parts.text] if self.parts else []
        return self.among(hits, should, options | ({"stored_fields": [VECTOR]} if vectors else {}))

    def among(self, hits: list[Any], should: list[Any], options: dict[str, Any]) -> Search | None:
        """Return a search for just these hits, scored by `should`."""
        if not (keys := [(h["_index"], h["_id"]) for h in hits if "_index" in h and "_id" in h]):
            return None
        indexes, ids = (sorted(set(column)) for column in zip(*keys, strict=True))
        only = [{"terms": {"_index": indexes}}, {"ids": {"values": ids}}]
        query, size = {"bool": {"filter": only, "should": should}}, len(indexes) * len(ids)
        body = {"query": query, "size": min(size, MAX_DEPTH), "_source": False}
        return self.in_the_same_place(body | options)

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
    target: Target | None = None,
) -> Plan:
    """`body` is None if the search, or the reply that it wants, is not JSON.

    :param weighed: paths in `_source` that the ranking needs, whatever the caller filters out.
    """
    target, settings = target or Target(settings.index), _overridden(settings, parameters)
    depth, explain = _depth(parameters, settings.depth), _explain(parameters)
    least = _fraction("rerank_min_relevance", parameters)
    if body is None:
        raise LeaveAloneError("not-json")
    if not isinstance(body.get("fields", []), list):
        raise LeaveAloneError("invalid")
    start, size = _count("from", parameters, body, 0), _count("size", parameters, body, 10)
    by_index = {} if "rerank_field" in parameters else target.fields
    by_index = {index: without_boosts(fields) for index, fields in by_index.items()}
    named, standard = without_boosts(settings.field), _retriever(body, "standard")
    found = question_of(parameters, body, [*named, *itertools.chain(*by_index.values())])
    is_sized = needs_its_size(body, target.version)
    window, after = _window(body, start, size, is_sized), our_cursor(parameters, body)
    depth = depth if window is None else min(depth, window)
    body = from_the_top(body) if after else body
    first_stage, weight = settings.first_stage or first_stage_of(body), settings.first_stage_weight
    # Beside kNN, the query's scores are only a part of the hits', so its boosts cannot be sized.
    keeps_boosts = first_stage == "bm25" and weight != 0
    query = (standard or body).get("query") if keeps_boosts and "q" not in parameters else None
    parts = query_parts(query, found)
    retrievers = {step for path, _ in leaves(body.get("retriever")) for step in path.split(".")}
    plugins = {path.partition(".")[0] for path, _ in leaves(body.get("ext"))}
    reasons = {
        "disabled": depth == 0
        or settings.model == "none"
        or (weight == 1 and not (explain or least)),
        "scroll": "scroll" in parameters,
        "sort": not is_by_score(parameters, body) or standard.get("sort"),
        "search-after": "search_after" in body or "search_after" in standard or (after and start),
        "rescore": body.get("rescore") or body.get("rank") or retrievers & _RERANKING_RETRIEVERS,
        # `ext` speaks to plugins, which re-rank the hits or send them to a language model.
        "pipeline": target.has_pipeline or plugins - {"", "ubi"},
        "no-hits": size == 0,
        "no-query-text": not found.text.strip(),
        "own-order": keeps_boosts and (not found.scores or (parts and parts.mode == "unknown")),
        "needs-rerank_query": found.is_ambiguous,
        "query-too-long": len(found.text) > MAX_QUERY_CHARACTERS,
        "past-depth": start >= depth and not least,  # a cut-off leaves no hit there
    }
    for reason, applies in reasons.items():
        if applies:
            raise LeaveAloneError(reason)
    kept = {k: v for k, v in parameters.items() if k not in (*OWN_PARAMETERS, *_APPLIED_HERE)}
    search = Search(kept, body if is_sized else with_own_k(body, size, target.version))
    scoring = _scoring(parameters, search.body)
    return Plan(
        question=found,
        settings=settings,
        searched=target.name,
        fields=TextFields(named, found.fields, search, scoring, weighed, by_index),
        depth=depth,
        page=slice(start, start + size),
        after=after,
        search=search,
        first_stage=first_stage,
        parts=parts,
        query_vector=find_query_vector(body, settings.vector_field),
        window=window and max(window, size),  # the cluster is to refuse what it would have
        explain=explain,
        min_relevance=least,
    )


def own_parameters(parameters: Mapping[str, str], headers: Mapping[str, str]) -> dict[str, str]:
    """Add those of ours that came as headers, which is all that some clients can send."""
    given = ((name, headers.get(header)) for name, header in OWN_HEADERS.items())
    return {name: unquote(value) for name, value in given if value is not None} | dict(parameters)


def _overridden(settings: Settings, parameters: Mapping[str, str]) -> Settings:
    if (kind := parameters.get("rerank_first_stage")) not in (None, *get_args(FirstStageKind)):
        message = f"rerank_first_stage must be bm25, vector or hybrid, not {str(kind)[:20]!r}."
        raise RefusedError(422, message)
    language = parameters.get("rerank_language") or None
    given: dict[str, Any] = {
        "first_stage": kind,
        "first_stage_weight": _fraction("rerank_weight", parameters),
        "language": language and checked_language(language),
        "field": field_names(parameters.get("rerank_field", "")) or None,
    }
    given = {name: value for name, value in given.items() if value is not None}
    return replace(settings, **given) if given else settings


def _fraction(name: str, parameters: Mapping[str, str]) -> float | None:
    if (given := parameters.get(name)) is None:
        return None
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


def question_of(
    parameters: Mapping[str, str], body: dict[str, Any], named: Sequence[str]
) -> Question:
    return find_question(_scoring(parameters, body), named, parameters.get("rerank_query"))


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


def _window(body: dict[str, Any], start: int, size: int, is_sized: bool) -> int | None:
    """A search that fuses lists has no hits beyond its window, or has other hits in a wider one."""
    if is_sized:
        if start or body.get("sort"):  # a cursor too would lead beyond the first page
            raise LeaveAloneError("past-depth" if start else "sort")
        return size or None
    fusing = _retriever(body, *FUSING_RETRIEVERS)
    return _count("rank_window_size", {}, fusing, 10) if fusing else None
