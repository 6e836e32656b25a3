"""Reading a caller's hits, in any of their shapes, and writing copies back in the same shape."""

import contextlib
import copy
import itertools
import math
import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from rerank.errors import InputError
from rerank.fields import (
    JOINED_NAMES,
    JOINED_TEXT_NAMES,
    JOINED_TITLE_NAMES,
    TITLE_NAMES,
    USUAL_NAMES,
    folded,
    key_named,
    leaves,
    link_of,
    listed,
    usual_paths,
    values_at,
)
from rerank.limits import MAX_HITS, MAX_TEXT_CHARACTERS

try:
    from rerank.ranking._shortcuts import plain_hits
except ImportError:  # no compiler built it
    plain_hits = None  # type: ignore[assignment]

Field = str | Sequence[str] | Callable[[Any], Any] | None

_LARGEST_SCORE = 1e100  # whose square is still finite
_MAX_DEPTH = 32
_HITS_SAMPLED = 20


class ReadHit(NamedTuple):
    hit: Any
    id: Any
    text: str  # empty if the hit has none
    first_stage_score: float | None


class Description(NamedTuple):
    title: str
    source: str
    metadata: dict[str, Any]


def described(hit: Any) -> Description:
    """A hit's metadata is what it has under that name, or else all of its fields."""
    fields = _containers(_as_mapping(hit) or {})[0]
    metadata = own if isinstance(own := fields.get("metadata"), dict) else dict(fields)
    both = {
        key: value for key, value in (*metadata.items(), *fields.items()) if isinstance(value, str)
    }
    title = key_named([key for key in both if isinstance(key, str)], TITLE_NAMES)
    return Description(both[title] if title else "", source_of(metadata) or link_of(both), metadata)


def source_of(metadata: Mapping[str, Any]) -> str:
    """Return the link to a passage, or else the name of its file."""
    found = (link_of(metadata), metadata.get("source"), metadata.get("document"))
    return next((" ".join(one.split()) for one in found if one and isinstance(one, str)), "")


def read_hits(hits: Any, field: Field) -> list[ReadHit]:
    hits, paths = _as_list(hits), _paths(field)
    titles = len(JOINED_TITLE_NAMES) if field is None else 0
    if not callable(field) and (plain := read_plain_hits(hits, paths, titles)):
        return plain
    candidates: list[ReadHit] = []
    mappings, field_found = [], False
    for hit in hits:
        mapping = _as_mapping(hit)
        if callable(field):
            values = _scalars(field(hit))
        elif mapping is None:
            values = [hit] if isinstance(hit, str) else []
        else:
            values = _usual_values(mapping) if field is None else _field_values(mapping, paths)
            mappings.append(mapping)
            field_found = field_found or bool(values)
        text = _joined(values, len(candidates))
        if mapping is None:
            candidates.append(ReadHit(hit, None, text, None))
        else:
            identifier = mapping.get("_id", mapping.get("id"))
            candidates.append(ReadHit(hit, identifier, text, _score(mapping)))
    if not (callable(field) or field_found or any(candidate.text for candidate in candidates)):
        _refuse_unreadable(hits, mappings, paths)
    return candidates


def read_plain_hits(hits: list[Any], paths: Sequence[str], titles: int = 0) -> list[ReadHit] | None:
    """Return None unless each is a string, or has its texts as distinct strings at its top level.

    :param titles: how many of the first paths do not make a text by themselves.
    """
    if plain_hits is None or "." in "".join(paths):
        return None
    limits = MAX_TEXT_CHARACTERS, _LARGEST_SCORE
    return plain_hits(tuple(hits), tuple(paths), titles, *limits, ReadHit)


def with_score(hit: Any, score: float) -> Any:
    """Return a copy of the hit whose `_score` is `score`. A string has nowhere to hold one."""
    if _is_dsl_hit(hit):
        duplicate = copy.deepcopy(hit)
        duplicate.meta.score = score
        return duplicate
    if isinstance(hit, Mapping):
        return {**copy.deepcopy(dict(hit)), "_score": score}
    return hit


def _as_list(hits: Any) -> list[Any]:
    if type(hits) is list and len(hits) <= MAX_HITS:
        return hits
    body = getattr(hits, "body", hits)  # the client's response object
    if isinstance(body, Mapping):
        hits = body.get("hits")
        if isinstance(hits, Mapping):
            hits = hits.get("hits", [])  # `filter_path` drops an empty list
        if not isinstance(hits, Sequence):
            raise InputError(
                f"`hits` is a mapping with the keys {listed(list(map(repr, body)))}, not a "
                "search response. Pass a whole search response, or a list of hits."
            )
    if isinstance(hits, str | bytes) or not isinstance(hits, Iterable):
        raise InputError(
            f"`hits` must be a list of hits or a search response, not {type(hits).__name__}. "
            "For one text, pass [text]."
        )
    hits = list(itertools.islice(hits, MAX_HITS + 1))
    if len(hits) > MAX_HITS:
        raise InputError(f"One call takes at most {MAX_HITS:,} hits. Split them over several.")
    return hits


def _paths(field: Field) -> Sequence[str]:
    if field is None or callable(field):
        return JOINED_NAMES
    paths = [field] if isinstance(field, str) else field
    if not (isinstance(paths, Sequence) and paths and all(isinstance(p, str) for p in paths)):
        raise InputError(f"`field` must be a dotted path, a list of them or a callable: {field!r}.")
    return paths


def _is_dsl_hit(hit: Any) -> bool:
    return hasattr(type(hit), "to_dict") and hasattr(getattr(hit, "meta", None), "to_dict")


def _as_mapping(hit: Any) -> Mapping[str, Any] | None:
    if type(hit) in (dict, str) or not _is_dsl_hit(hit):
        return hit if isinstance(hit, dict | Mapping) else None
    meta = hit.meta.to_dict()
    return {"_id": meta.get("id"), "_score": meta.get("score"), "_source": hit.to_dict()}


def _containers(hit: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    inner = [
        hit[key] for key in ("_source", "fields") if key in hit and isinstance(hit[key], Mapping)
    ]
    return [*inner, hit]


def _field_values(hit: Mapping[str, Any], paths: Sequence[str]) -> list[Any]:
    containers = _containers(hit)
    values: list[Any] = []
    for path in paths:
        for container in containers:
            inside = values_at(container, path) if path in container or "." in path else []
            if inside and (found := [item for value in inside for item in _scalars(value)]):
                values += found
                break
    return values


def _usual_values(hit: Mapping[str, Any]) -> list[Any]:
    if any(map(_is_text, text := _field_values(hit, JOINED_TEXT_NAMES))):
        return _field_values(hit, JOINED_TITLE_NAMES) + text
    keys = (key for container in _containers(hit) for key in container if isinstance(key, str))
    usual = (key for key in keys if folded(key) in USUAL_NAMES)
    filled = [key for key in usual if any(map(_is_text, _field_values(hit, [key])))]
    return _field_values(hit, usual_paths(filled))


def _scalars(value: Any, depth: int = 0) -> list[Any]:
    """Flatten lists. An object is not text, so that naming one is reported as a wrong field."""
    if isinstance(value, str):
        return [value]
    if isinstance(value, Mapping) or depth > _MAX_DEPTH:
        return []
    if isinstance(value, list | tuple):
        return [leaf for item in value for leaf in _scalars(item, depth + 1)] or [None]
    return [value]


def _joined(values: list[Any], position: int) -> str:
    parts = [str(value) for value in values if isinstance(value, str) or _is_number(value)]
    text = " ".join(filter(None, parts))
    if len(text) > MAX_TEXT_CHARACTERS:
        raise InputError(
            f"Hit {position} has {len(text):,} characters, and the limit is "
            f"{MAX_TEXT_CHARACTERS:,}. Split it into passages."
        )
    return "" if text.isspace() else text


def _is_text(value: Any) -> bool:
    return bool(value) and not value.isspace() if isinstance(value, str) else _is_number(value)


def _is_number(value: Any) -> bool:
    return type(value) is float or (isinstance(value, numbers.Real) and not isinstance(value, bool))


def _score_key(hit: Mapping[str, Any]) -> str:
    return "score" if "_score" not in hit and _is_number(hit.get("score")) else "_score"


def _score(hit: Mapping[str, Any]) -> float | None:
    score: Any = hit.get(_score_key(hit))
    if isinstance(score, str):  # as a CSV file or a careless client leaves it
        with contextlib.suppress(ValueError):
            score = float(score)
    if not _is_number(score) or not abs(score) < math.inf:
        return None
    exact = score if isinstance(score, int) else float(score)  # NumPy would narrow the limit
    return float(max(-_LARGEST_SCORE, min(exact, _LARGEST_SCORE)))


def _refuse_unreadable(hits: list[Any], mappings: list[Any], paths: Sequence[str]) -> None:
    """No hit has a text. That is an error unless they are empty strings, or placeholders."""
    if mappings:
        found = (leaves(inner) for hit in mappings[:_HITS_SAMPLED] for inner in _containers(hit))
        present = dict.fromkeys(path for pairs in found for path, _ in pairs)
        names = listed([path for path in present if not path.startswith(("_", "fields."))])
        raise InputError(
            f"No hit has text in {', '.join(paths)}. The fields there are: {names}. "
            "Name the one to read with `field`."
        )
    if hits and not any(hit is None or isinstance(hit, str | numbers.Number) for hit in hits):
        raise InputError(
            f"Hits of type {type(hits[0]).__name__} cannot be read. Pass strings or mappings, "
            "or a `field` such as `lambda hit: hit.text`."
        )
