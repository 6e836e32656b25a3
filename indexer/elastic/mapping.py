"""The mapping that rerank creates, and how it reads one that it did not."""

import base64
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from elasticsearch import Elasticsearch, SerializationError

from rerank.errors import InputError
from rerank.fields import BOOST, listed
from rerank.indexer import analysis, word_forms
from rerank.indexer.protocol import Filters
from rerank.indexer.records import WHOLE_TEXT, StoredFields
from rerank.indexer.stamp import FORMATS, checked, new_stamp, stamp_of
from rerank.indexer.vectors import Vector
from rerank.text.chinese import HAN, has_han
from rerank.text.markup import MARKUP, is_markup, without_markup
from rerank.text.unicode import INVISIBLE

CHINESE = "rerank_chinese"
FILTERS = "rerank_filters"
LATER = "rerank_later"  # true on every sentence of a record but the first
CODES = "rerank_codes"
FORMS = "rerank_forms"  # then "_de" and so on, so that field caps show the stemmed languages
SEARCHED = "rerank_search"  # all of a candidate's terms. Format 1 copied them into `text`
KEY, VECTOR, SEARCHED_VECTOR = "rerank_key", "rerank_vector", "rerank_knn"
SOURCES = "rerank_sources"  # in `_meta`
HIDDEN_VECTORS = (
    "The index's vectors were not used. Learning which encoder made them needs the privilege "
    "view_index_metadata."
)

# The server's `english` analyser, with accents and full-width forms folded. No plugin is needed.
_ANALYSER = {
    "type": "custom",
    "char_filter": ["rerank_invisible"],
    "tokenizer": "standard",
    "filter": ["rerank_possessives", "lowercase", "asciifolding", "stop", "porter_stem"],
}
SETTINGS = {
    "analysis": {
        "char_filter": {
            "rerank_markup": {
                "type": "pattern_replace",
                "pattern": f"(?=[<&])(?:{MARKUP.pattern})",  # Java would try all of it everywhere
                "replacement": " ",
            },
            "rerank_invisible": {
                "type": "pattern_replace",
                "pattern": f"[{INVISIBLE}]",
                "replacement": "",
            },
        },
        "filter": {"rerank_possessives": {"type": "stemmer", "language": "possessive_english"}},
        "analyzer": {
            "rerank": _ANALYSER,
            "rerank_without_markup": _ANALYSER
            | {"char_filter": ["rerank_markup", "rerank_invisible"]},
        },
    }
}

# Elasticsearch's and OpenSearch's: the name of the vector's size, and the other options.
_KNN_FIELDS: dict[str, tuple[str, dict[str, Any]]] = {
    "dense_vector": ("dims", {"element_type": "byte", "index": True, "similarity": "cosine"}),
    "knn_vector": (
        "dimension",
        {
            "data_type": "byte",
            "method": {"name": "hnsw", "engine": "lucene", "space_type": "cosinesimil"},
        },
    ),
}
_HAN_WORD = re.compile(f"[{HAN}]+")
_TAG_SIGNS = str.maketrans("<>&", "   ")
_TEXT_TYPES = {"text", "match_only_text", "search_as_you_type", "annotated_text", "semantic_text"}
_STRING_TYPES = _TEXT_TYPES | {"keyword", "wildcard", "constant_keyword"}
_VECTOR_TYPES = {"dense_vector", "sparse_vector", "knn_vector", "rank_vectors"}
_FLAT_TYPES = {"flattened", "flat_object"}
_LISTED_FIELDS = 50


def own_mapping(stamp: dict[str, Any], kind: str, *, hide_vectors: bool) -> dict[str, Any]:
    """`kind` is the type of field in which this server searches vectors, if any."""
    terms = {"type": "text", "index": False, "copy_to": SEARCHED}
    mapping: dict[str, Any] = {
        "_meta": {"rerank": stamp},
        "dynamic": "false",
        "properties": {
            "text": {"type": "text", "analyzer": "rerank", "copy_to": SEARCHED},
            "title": {"type": "text", "analyzer": "rerank", "copy_to": SEARCHED},
            **dict.fromkeys([CHINESE, CODES, _forms_field(stamp)], terms),
            SEARCHED: {
                "type": "text",
                "analyzer": "rerank_without_markup",
                "search_analyzer": "rerank",
            },
            FILTERS: {"type": "keyword", "doc_values": False},
            LATER: {"type": "boolean"},
            "document": {"type": "keyword"},
            "start": {"type": "integer"},
            "end": {"type": "integer"},
            "metadata": {"type": "object", "enabled": False},
            WHOLE_TEXT: {"type": "object", "enabled": False},
        },
    }
    fields = mapping["properties"]
    if "vectors" in stamp:
        if hide_vectors:  # so that no search shows them, whoever sends it
            mapping["_source"] = {"excludes": [KEY, VECTOR, SEARCHED_VECTOR]}
        fields |= {KEY: {"type": "long"}, VECTOR: {"type": "binary", "store": True}}
    if kind:
        size, options = _KNN_FIELDS[kind]
        fields[SEARCHED_VECTOR] = {"type": kind, size: stamp["vectors"]["dimension"], **options}
    return mapping


def _forms_field(stamp: Mapping[str, Any]) -> str:
    return "_".join([FORMS, *stamp["stems"]])


def vector_fields(stamp: Mapping[str, Any], key: int, vector: Vector) -> dict[str, Any]:
    fields = {KEY: key, VECTOR: base64.b64encode(vector.tobytes()).decode()}
    return fields | {SEARCHED_VECTOR: vector.tolist()} if stamp.get("vector_search") else fields


def vector_of(hit: Mapping[str, Any]) -> Vector | None:
    """A document that another program wrote or updated has none."""
    stored = hit.get("fields", {}).get(VECTOR)
    return np.frombuffer(base64.b64decode(stored[0]), np.int8) if stored else None


def spelled(segmented: str) -> str:
    """Spell each Chinese word in ASCII, or the server's tokenizer would cut it into characters."""
    return _HAN_WORD.sub(lambda word: word_forms.spelling(word[0]), segmented)


def own_terms(source: StoredFields, stamp: Mapping[str, Any]) -> dict[str, str]:
    """Return the fields for terms that the server's analyser would not find by itself."""
    fields, version = [source["title"], source["text"]], stamp["format"]
    whole = "\n".join(map(without_markup, fields) if version > 1 else fields)
    words = analysis.with_terms(analysis.as_read(whole) if version > 2 else whole, 1)
    terms = {}
    if has_han(words):
        terms[CHINESE] = " ".join(map(word_forms.spelling, _HAN_WORD.findall(words)))
    if version > 1:
        # The analyser drops all that looks like a tag, even in "the <table> element".
        plain = (text for text in fields if not is_markup(text))
        tags = [tag[0].translate(_TAG_SIGNS) for text in plain for tag in MARKUP.finditer(text)]
        if codes := analysis.codes(words) + tags:
            terms[CODES] = " ".join(codes)
    if forms := analysis.forms(whole, stamp):
        terms[_forms_field(stamp)] = " ".join(forms)
    return terms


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
    # For an alias or a `copy_to` target, the fields that it is filled from.
    origins: dict[str, list[str]] = field(default_factory=dict)
    own_format: dict[str, Any] | None = None  # None for an index that rerank did not create
    indices: Collection[str] = ()  # their concrete names, where those are known

    @classmethod
    def from_mappings(cls, name: str, indices: Mapping[str, Any]) -> "MappedFields":
        mapped, stamps = cls(indices=set(indices)), list(map(stamp_of, indices.values()))
        if stamps and all(stamps):
            first, *others = (checked(name, stamp) for stamp in stamps)
            # Indexes that differ are searched without vectors. A later format only adds terms.
            stems = sorted({code for stamp in stamps for code in stamp.get("stems", ())})
            is_same = all(own == first for own in others)
            mapped.own_format = first if is_same else new_stamp(None, stems)
        for index in indices.values():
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
        """These do not show the stamp, so the fields that each format brought stand for it."""
        types = {path: next(iter(kinds)) for path, kinds in fields.items() if path[0] != "_"}
        forms = [path.split("_")[2:] for path in types if path.startswith(FORMS)]
        stems = sorted({code for own in forms for code in own})
        own_format = new_stamp(None, stems) if forms else FORMATS[CODES in types]
        own_format = own_format | {"hidden_vectors": VECTOR in types}
        return cls(types, own_format=own_format if FILTERS in types else None)

    def source_paths(self, name: str, fields: Sequence[str]) -> list[str]:
        """Check the fields to search, and return where their text is in `_source`."""
        fields = [_boosted(field)[0] for field in fields]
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
            if self.types[path] == "alias":
                path = self.origins[path][0]
            parent = path.rpartition(".")[0]
            path = parent if self._type(parent) in _STRING_TYPES else path  # a multi-field
            paths += [path, *self.origins.get(path, [])]
        return list(dict.fromkeys(paths))

    def own_match(self, query: str, **options: Any) -> dict[str, Any]:
        """Search indexes of ours. Behind one name they may be of both formats."""
        names = [SEARCHED] if SEARCHED in self.types else []
        if not names or "text" in self.origins or not self.indices:  # field caps do not tell
            names.append("text")
        matches = [{"match": {name: {"query": query, **options}}} for name in names]
        return matches[0] if len(matches) == 1 else {"dis_max": {"queries": matches}}

    def without_vectors(self) -> dict[str, Any]:
        return {"excludes": [path for path, kind in self.types.items() if kind in _VECTOR_TYPES]}

    def match(self, field: str, query: str, **options: Any) -> dict[str, Any]:
        path, boost = _boosted(field)
        return self._nested(path, {"match": {path: {"query": query, **boost, **options}}})

    def knn(
        self, name: str, path: str, vector: list[float], k: int, candidates: int, allowed: list[Any]
    ) -> dict[str, Any]:
        if (kind := self.types.get(path)) not in _KNN_FIELDS:
            present = [own for own, kind in self.types.items() if kind in _KNN_FIELDS]
            raise InputError(
                f"The index {name!r} has no dense_vector or knn_vector field {path!r}. "
                f"It has: {listed(present)}."
            )
        knn: dict[str, Any] = {"k": k} | (
            {"filter": {"bool": {"filter": allowed}}} if allowed else {}
        )
        if kind == "knn_vector":
            knn = {path: knn | {"vector": vector, "method_parameters": {"ef_search": candidates}}}
        else:
            knn |= {"field": path, "query_vector": vector, "num_candidates": candidates}
        return self._nested(path, {"knn": knn})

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


def _boosted(field: str) -> tuple[str, dict[str, float]]:
    """Read "name^3" as Elasticsearch does."""
    found = BOOST.search(field)
    return (field[: found.start()], {"boost": float(found[1])}) if found else (field, {})


def _walk(spec: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Mapping[str, Any]]]:
    for name, inner in {**spec.get("properties", {}), **spec.get("fields", {})}.items():
        yield prefix + name, inner
        yield from _walk(inner, f"{prefix}{name}.")


def _parents(path: str) -> Iterator[str]:
    while path := path.rpartition(".")[0]:
        yield path
