"""The mapping that rerank creates, and how it reads one that it did not."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from elasticsearch import Elasticsearch, SerializationError

from rerank.errors import InputError
from rerank.fields import listed
from rerank.indexer import analysis
from rerank.indexer.protocol import Filters
from rerank.indexer.records import WHOLE_TEXT, StoredFields
from rerank.indexer.stamp import FORMATS, format_of, stamp_of
from rerank.text.chinese import HAN, has_han

CHINESE = "rerank_chinese"
FILTERS = "rerank_filters"
LATER = "rerank_later"  # true on every sentence of a record but the first

# The server's `english` analyser, with accents and full-width forms folded. No plugin is needed.
SETTINGS = {
    "analysis": {
        "filter": {"rerank_possessives": {"type": "stemmer", "language": "possessive_english"}},
        "analyzer": {
            "rerank": {
                "type": "custom",
                "tokenizer": "standard",
                "filter": [
                    "rerank_possessives",
                    "lowercase",
                    "asciifolding",
                    "stop",
                    "porter_stem",
                ],
            }
        },
    }
}

_HAN_WORD = re.compile(f"[{HAN}]+")
_TEXT_TYPES = {"text", "match_only_text", "search_as_you_type", "annotated_text"}
_STRING_TYPES = _TEXT_TYPES | {"keyword", "wildcard", "constant_keyword"}
_VECTOR_TYPES = {"dense_vector", "sparse_vector", "knn_vector", "rank_vectors"}
_FLAT_TYPES = {"flattened", "flat_object"}
_LISTED_FIELDS = 50


def own_mapping(stamp: dict[str, Any]) -> dict[str, Any]:
    return {
        "_meta": {"rerank": stamp},
        "dynamic": "false",
        "properties": {
            # rerank searches `text` alone, so the title and the Chinese words are copied into it.
            "text": {"type": "text", "analyzer": "rerank"},
            "title": {"type": "text", "analyzer": "rerank", "copy_to": "text"},
            CHINESE: {"type": "text", "index": False, "copy_to": "text"},
            FILTERS: {"type": "keyword", "doc_values": False},
            LATER: {"type": "boolean"},
            "document": {"type": "keyword"},
            "start": {"type": "integer"},
            "end": {"type": "integer"},
            "metadata": {"type": "object", "enabled": False},
            WHOLE_TEXT: {"type": "object", "enabled": False},
        },
    }


def spelled(segmented: str) -> str:
    """Spell each Chinese word in ASCII, or the server's tokenizer would cut it into characters."""
    return _HAN_WORD.sub(lambda word: _spelling(word[0]), segmented)


def chinese_words(source: StoredFields) -> str:
    if not (has_han(source["text"]) or has_han(source["title"])):
        return ""
    return " ".join(map(_spelling, _HAN_WORD.findall(analysis.searchable(source))))


def _spelling(word: str) -> str:
    return f"z{word.encode('utf-16-be').hex()}0"  # no stemmer touches a word that ends in a digit


def fetch(client: Elasticsearch, name: str) -> dict[str, Any]:
    """Return the mapping of each concrete index behind a name."""
    indices = client.indices.get_mapping(index=name, allow_no_indices=False).body
    if not isinstance(indices, dict) or not all(isinstance(x, dict) for x in indices.values()):
        raise SerializationError("not a mapping")  # such as a gateway's login page
    return indices


@dataclass
class MappedFields:
    """The fields of an index, or of all those behind an alias or a pattern."""

    types: dict[str, str] = field(default_factory=dict)
    # For a field that is not in `_source` itself, the fields that it is filled from.
    origins: dict[str, list[str]] = field(default_factory=dict)
    own_format: dict[str, Any] | None = None  # None for an index that rerank did not create

    @classmethod
    def from_mappings(cls, name: str, indices: Mapping[str, Any]) -> "MappedFields":
        mapped = cls()
        all_stamped = all(map(stamp_of, indices.values()))
        for index in indices.values():
            mapped.own_format = format_of(name, stamp_of(index)) if all_stamped else None
            for path, spec in _walk(index.get("mappings", {}), ""):
                mapped.types[path] = spec.get("type", "object")
                if "path" in spec:  # an alias
                    mapped.origins[path] = [spec["path"]]
                targets = spec.get("copy_to", [])
                for target in [targets] if isinstance(targets, str) else targets:
                    mapped.origins.setdefault(target, []).append(path)
        return mapped

    @classmethod
    def from_field_caps(cls, fields: Mapping[str, Any]) -> "MappedFields":
        """These do not show the stamp, so one of format 1's own fields stands for it."""
        types = {path: next(iter(kinds)) for path, kinds in fields.items() if path[0] != "_"}
        return cls(types, own_format=FORMATS[0] if FILTERS in types else None)

    def source_paths(self, name: str, fields: Sequence[str]) -> list[str]:
        """Check the fields to search, and return where their text is in `_source`."""
        wrong = [path for path in fields if self._type(path) not in _STRING_TYPES]
        if wrong or not fields:
            opening = (
                f"The index {name!r} has no text field {wrong[0]!r}."
                if wrong
                else f"rerank did not create the index {name!r}, so name the fields to search."
            )
            strings = [path for path in self.types if self._type(path) in _STRING_TYPES]
            strings.sort(key=lambda path: self._type(path) not in _TEXT_TYPES)
            raise InputError(
                f"{opening} Give --field one or more of: {listed(strings, _LISTED_FIELDS)}."
            )
        paths = []
        for path in fields:
            parent = path.rpartition(".")[0]
            paths += self.origins.get(
                path, [parent if self._type(parent) in _STRING_TYPES else path]
            )
        return list(dict.fromkeys(paths))

    def without_vectors(self) -> dict[str, Any]:
        return {"excludes": [path for path, kind in self.types.items() if kind in _VECTOR_TYPES]}

    def match(self, path: str, query: str) -> dict[str, Any]:
        return self._nested(path, {"match": {path: {"query": query}}})

    def filters(self, name: str, filters: Filters) -> list[dict[str, Any]]:
        return [self._nested(path, self._one_of(name, path, filters[path])) for path in filters]

    def _one_of(self, name: str, path: str, values: Sequence[str]) -> dict[str, Any]:
        inside_flat = any(self.types.get(outer) in _FLAT_TYPES for outer in _parents(path))
        if path not in self.types and path != "_id" and not inside_flat:
            raise InputError(
                f"The index {name!r} has no field {path!r} to filter on. "
                f"It has: {listed(list(self.types), _LISTED_FIELDS)}."
            )
        if self._type(path) not in _TEXT_TYPES:
            return {"terms": {path: list(values)}}
        for inner, kind in self.types.items():
            if kind == "keyword" and inner.rpartition(".")[0] == path:
                return {"terms": {inner: list(values)}}
        return {"bool": {"should": [{"match_phrase": {path: {"query": v}}} for v in values]}}

    def _type(self, path: str) -> str | None:
        kind = self.types.get(path)
        return self.types.get(self.origins[path][0]) if kind == "alias" else kind

    def _nested(self, path: str, query: dict[str, Any]) -> dict[str, Any]:
        for outer in _parents(path):
            if self.types.get(outer) == "nested":
                query = {"nested": {"path": outer, "query": query, "score_mode": "max"}}
        return query


def _walk(spec: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Mapping[str, Any]]]:
    for name, inner in {**spec.get("properties", {}), **spec.get("fields", {})}.items():
        yield prefix + name, inner
        yield from _walk(inner, f"{prefix}{name}.")


def _parents(path: str) -> Iterator[str]:
    while path := path.rpartition(".")[0]:
        yield path
