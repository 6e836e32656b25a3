"""Getting each hit's text from the server, and hiding that from the caller.

`_source` is the cheap way. The `fields` option is the sure one: it does not depend on the caller's
`_source` filter, and the server resolves patterns, multi-fields and aliases for it. It fails on
an index of our format 1, where `text` is a `copy_to` target, so in ours `_source` is always read.
Where our `fields` would show in the reply in ways that cannot be undone, a lookup brings the text.
"""

import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rerank.fields import USUAL_NAMES, leaves, usual_paths
from rerank.indexer.protocol import OWN_FIELDS
from rerank.indexer.stamp import is_stamped_name
from rerank.limits import MAX_FIELDS
from rerank.proxy.children import Children, fields_of_children
from rerank.proxy.filter_path import matches
from rerank.proxy.wire import Search, column

_SOURCE_OPTIONS = {"_source", "_source_includes", "_source_excludes", "stored_fields"}
# The first three land in a hit's `fields` beside ours, and the others inherit our `fields`.
_MIXED_WITH_OURS = {"docvalue_fields", "stored_fields", "script_fields", "top_hits", "inner_hits"}

_is_stamped = functools.lru_cache(is_stamped_name)  # as it is asked for every hit


class TextFields:
    """The fields that were `named`; or else those that the query `searched`; or the usual ones.

    :param query: all that scores the hits.
    :param weighed: paths in `_source` that the ranking reads beside the text.
    :param by_index: the fields of those indexes that have their own, in a search over several.
    """

    def __init__(
        self,
        named: Sequence[str],
        searched: Sequence[str],
        search: Search,
        query: Any,
        weighed: Sequence[str],
        by_index: Mapping[str, Sequence[str]],
    ) -> None:
        parameters, body = search
        self._general, self._by_index = (
            list(named or searched or USUAL_NAMES)[:MAX_FIELDS],
            by_index,
        )
        self.names = list(dict.fromkeys(itertools.chain(*by_index.values(), self._general)))
        del self.names[MAX_FIELDS:]
        self._is_usual = not (named or searched)
        self._own_names = named or OWN_FIELDS
        self._is_filtered = bool(_SOURCE_OPTIONS & {*parameters, *body})
        self.children = Children(query, self.names, searched)
        self._whole = [name for name in self.names if name not in self.children.names]
        self.weighed = list(weighed) if self._is_filtered else []
        is_plain = not (self.children.names or any("." in n or "*" in n for n in self.names))
        self.from_source = is_plain and not self._is_filtered
        self.by_lookup = bool(
            self.children.names or self.weighed or _MIXED_WITH_OURS & {*parameters, *_keys(body)}
        )
        self.looked_up: dict[tuple[str, str], dict[str, Any]] = {}  # hits, by index and id
        self._their_fields = body.get("fields", [])
        # Everything of the caller's that lands in a hit's `fields`.
        self._theirs = _names([body.get("collapse"), *self._their_fields])

    def to_request(self) -> dict[str, Any]:
        if self.from_source or self.by_lookup:
            return {}
        asked = _names(self._their_fields)
        ours = [{"field": name} for name in self.names if name not in asked]
        return {"fields": ours + self._their_fields}

    def are_in_source(self, hits: list[dict[str, Any]]) -> bool:
        """A name that no hit of an index has may be an alias there, or a `copy_to` target."""
        return all(
            any(name in hit.get("_source", ()) for hit in hits if hit.get("_index", "") == index)
            for index in itertools.filterfalse(_is_stamped, set(column(hits, "_index", "")))
            for name in self._by_index.get(index, self._general)
        )

    def plain_names(self, index: str) -> Sequence[str] | None:
        """Return the keys of `_source` that hold the text in this index, if it is so simple."""
        names = self._by_index.get(index) or (
            self._own_names if _is_stamped(index) else self._general
        )
        is_plain = not any("*" in name or name.startswith("_") for name in names)
        return names if self.from_source and is_plain else None

    def to_look_up(self, hits: list[dict[str, Any]]) -> dict[str, Any]:
        """Return a lookup's options for the fields that the wider search did not bring."""
        paths, options = self.weighed, dict[str, Any]()
        if self._is_filtered and any(map(_is_ours, hits)):
            own = itertools.chain(self._own_names, *self._by_index.values())
            paths = [*own, *paths, *(f"metadata.{path}" for path in paths)]
        if paths:
            options["_source"] = {"includes": paths}
        if self.by_lookup and not self.from_source and not all(map(_is_ours, hits)):
            options["fields"] = [{"field": name} for name in self._whole]
        return options

    def text(self, hit: Mapping[str, Any]) -> list[str]:
        source, index = hit.get("_source", {}), hit.get("_index", "")
        own = self._by_index.get(index)
        names, found = own or self._general, self.looked_up.get((index, hit.get("_id", "")), {})
        if _is_stamped(index):
            texts = _matching(own or self._own_names, found.get("_source", source))
        elif self.from_source:
            texts = []
            for value in map(source.get, names):
                texts += [value] if type(value) is str else [text for _, text in _strings(value)]
        else:
            fields = (found if self.by_lookup else hit).get("fields", {})
            whole = [name for name in names if name in self._whole]
            texts = _matching(_usual(fields) if self._is_usual and not own else whole, fields)
            for child in fields_of_children(found):
                texts += _matching(names, child)
        return list(dict.fromkeys(texts))  # a multi-field repeats its parent's text

    def hide(self, hit: dict[str, Any]) -> None:
        if self.from_source or self.by_lookup:
            return
        for key in hit.keys() & {"fields", "ignored_field_values"}:
            hit[key] = self._without_ours(hit[key], "")
            if not hit[key]:
                del hit[key]

    def _without_ours(self, fields: dict[str, Any], prefix: str) -> dict[str, Any]:
        kept = {}
        for key, values in fields.items():
            path = prefix + key
            if any(matches(name, path) for name in self._theirs):
                kept[key] = values
            elif values and isinstance(values, list) and all(type(v) is dict for v in values):
                inner = (self._without_ours(value, f"{path}.") for value in values)
                if left := list(filter(None, inner)):
                    kept[key] = left
            elif not any(matches(name, path) for name in self.names):
                kept[key] = values
        return kept


def _is_ours(hit: Mapping[str, Any]) -> bool:
    return _is_stamped(hit.get("_index", ""))


def _usual(fields: Mapping[str, Any]) -> Sequence[str]:
    return usual_paths([path for path, text in _strings(fields) if text.strip()])


def _matching(names: Sequence[str], fields: Mapping[str, Any]) -> list[str]:
    found = sorted(_strings(fields), key=lambda pair: pair[0])
    return [text for name in names for path, text in found if matches(name, path)]


def _keys(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from value
    for item in value.values() if isinstance(value, dict) else value:
        if isinstance(item, dict | list):
            yield from _keys(item)


def _names(listed: list[Any]) -> list[str]:
    names = (item.get("field") if isinstance(item, dict) else item for item in listed)
    return [name for name in names if isinstance(name, str)]


def _strings(fields: Any) -> list[tuple[str, str]]:
    """Elasticsearch groups the fields of a nested document in an object, under its path."""
    return [(path, value) for path, value in leaves(fields) if isinstance(value, str)]
