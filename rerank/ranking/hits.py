"""Reading a caller's hits, in any of their shapes, and writing copies back in the same shape."""

import copy
import math
import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from rerank.errors import InputError
from rerank.limits import MAX_HITS, MAX_TEXT_CHARACTERS

Field = str | Sequence[str] | Callable[[Any], Any] | None

USUAL_FIELDS = ("title", "question", "text", "answer", "content", "body")
_LARGEST_SCORE = 1e100  # whose square is still finite
_MAX_DEPTH = 32
_FIELDS_NAMED = 20


class Candidate(NamedTuple):
    hit: Any
    id: Any
    text: str  # empty if the hit has none
    first_stage_score: float | None


def read_hits(hits: Any, field: Field) -> list[Candidate]:
    listed = _listed(hits)
    paths = _paths(field)
    candidates = []
    mappings = []
    field_found = False
    for hit in listed:
        if not callable(field) and (simple := _simple(hit, paths)):
            candidates.append(simple)
            continue
        plain = _plain(hit)
        is_mapping = type(plain) is dict or isinstance(plain, Mapping)
        if callable(field):
            values = _leaves(field(hit))
        elif is_mapping:
            values = _field_values(plain, paths)
            mappings.append(plain)
            field_found = field_found or bool(values)
        else:
            values = [hit] if isinstance(hit, str) else []
        text = _joined(values, len(candidates))
        if is_mapping:
            candidates.append(
                Candidate(hit, plain.get("_id", plain.get("id")), text, _score(plain))
            )
        else:
            candidates.append(Candidate(hit, None, text, None))
    if mappings and not field_found and not any(candidate.text for candidate in candidates):
        raise InputError(_no_field_message(mappings, paths))
    if listed and not mappings and not callable(field) and not any(c.text for c in candidates):
        _refuse_unknown_objects(listed)
    return candidates


def _simple(hit: Any, paths: Sequence[str]) -> Candidate | None:
    """Read the commonest shape, a dict with strings in top-level fields, at a third of the cost."""
    if type(hit) is not dict or "fields" in hit:
        return None
    source, score, parts = hit.get("_source", hit), hit.get("_score"), []
    if type(source) is not dict or type(score) is not float or not abs(score) < _LARGEST_SCORE:
        return None
    for path in paths:
        if type(value := source.get(path)) is str:
            if value:
                parts.append(value)
        elif value is not None or path in hit or "." in path:
            return None
    text = " ".join(parts)
    if not 0 < len(text) <= MAX_TEXT_CHARACTERS or text.isspace():
        return None
    return Candidate(hit, hit.get("_id", hit.get("id")), text, score)


def with_score(hit: Any, score: float) -> Any:
    """Return a copy of the hit whose `_score` is `score`. A string has nowhere to hold one."""
    if _is_dsl_hit(hit):
        duplicate = copy.deepcopy(hit)
        duplicate.meta.score = score
        return duplicate
    if isinstance(hit, Mapping):
        return {**copy.deepcopy(dict(hit)), "_score": score}
    return hit


def _listed(hits: Any) -> list[Any]:
    body = getattr(hits, "body", hits)  # the client's response object
    if isinstance(body, Mapping):
        hits = body.get("hits")
        if isinstance(hits, Mapping):
            hits = hits.get("hits", [])  # `filter_path` drops an empty list
        if not isinstance(hits, Sequence):
            raise InputError(
                f"`hits` is a mapping with the keys {list(body)[:_FIELDS_NAMED]}, not a search "
                "response. Pass a whole search response, or a list of hits."
            )
    if isinstance(hits, str | bytes) or not isinstance(hits, Iterable):
        raise InputError(
            f"`hits` must be a list of hits or a search response, not {type(hits).__name__}. "
            "For one text, pass [text]."
        )
    listed = [hit for hit, _ in zip(hits, range(MAX_HITS + 1), strict=False)]
    if len(listed) > MAX_HITS:
        raise InputError(f"One call takes at most {MAX_HITS:,} hits. Split them over several.")
    return listed


def _paths(field: Field) -> Sequence[str]:
    if field is None or callable(field):
        return USUAL_FIELDS
    paths = [field] if isinstance(field, str) else field
    if not (isinstance(paths, Sequence) and paths and all(isinstance(p, str) for p in paths)):
        raise InputError(f"`field` must be a dotted path, a list of them or a callable: {field!r}.")
    return paths


def _is_dsl_hit(hit: Any) -> bool:
    return hasattr(type(hit), "to_dict") and hasattr(getattr(hit, "meta", None), "to_dict")


def _plain(hit: Any) -> Any:
    if type(hit) in (dict, str) or not _is_dsl_hit(hit):
        return hit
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
            if (path in container or "." in path) and (found := _at_path(container, path)):
                values += found
                break
    return values


def _at_path(value: Any, path: str, depth: int = 0) -> list[Any]:
    """A dot may step into an object, or into each of a list of them, or be part of a key."""
    if depth > _MAX_DEPTH:
        return []
    if type(value) is dict or isinstance(value, Mapping):
        if path in value:
            return _leaves(value[path])
        steps = ((path[:at], path[at + 1 :]) for at, mark in enumerate(path) if mark == ".")
        inner = [(value[key], rest) for key, rest in steps if key in value]
    else:
        inner = [(item, path) for item in value] if isinstance(value, list | tuple) else []
    return [leaf for item, rest in inner for leaf in _at_path(item, rest, depth + 1)]


def _leaves(value: Any, depth: int = 0) -> list[Any]:
    """Flatten lists. An object is not text, so that naming one is reported as a wrong field."""
    if isinstance(value, str):
        return [value]
    if isinstance(value, Mapping) or depth > _MAX_DEPTH:
        return []
    if isinstance(value, list | tuple):
        return [leaf for item in value for leaf in _leaves(item, depth + 1)] or [None]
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


def _is_number(value: Any) -> bool:
    return type(value) is float or (isinstance(value, numbers.Real) and not isinstance(value, bool))


def _score(hit: Mapping[str, Any]) -> float | None:
    score = hit.get("_score")
    if not _is_number(score) or not abs(score) < math.inf:  # type: ignore[arg-type]
        return None
    return float(max(-_LARGEST_SCORE, min(score, _LARGEST_SCORE)))  # type: ignore[type-var, arg-type]


def _refuse_unknown_objects(hits: list[Any]) -> None:
    if not any(hit is None or isinstance(hit, str | numbers.Number) for hit in hits):
        raise InputError(
            f"Hits of type {type(hits[0]).__name__} cannot be read. Pass strings or mappings, "
            "or a `field` such as `lambda hit: hit.text`."
        )


def _no_field_message(hits: list[Mapping[str, Any]], paths: Sequence[str]) -> str:
    present = dict.fromkeys(
        path
        for hit in hits[:_FIELDS_NAMED]
        for container in _containers(hit)
        for path in _leaf_paths(container)
        if not path.startswith(("_", "fields."))
    )
    return (
        f"No hit has text in {', '.join(paths)}. The fields there are: "
        f"{', '.join(list(present)[:_FIELDS_NAMED]) or 'none'}. Name the one to read with `field`."
    )


def _leaf_paths(value: Any, prefix: str = "") -> list[str]:
    if isinstance(value, list) and value and isinstance(value[0], Mapping):
        value = value[0]
    if not isinstance(value, Mapping) or prefix.count(".") > _MAX_DEPTH:
        return [prefix.removesuffix(".")]
    return [path for key, item in value.items() for path in _leaf_paths(item, f"{prefix}{key}.")]
