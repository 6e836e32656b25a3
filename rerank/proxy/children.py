"""The children that a `nested` query matched. Their siblings are no part of the hit's text."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rerank.proxy.query_text import SCORING_PARTS, find_question, scores_by_vectors

_NAME = "rerank-children-"
_CHILDREN_READ = 20  # of each hit: those that match best


class Children:
    """`queries` ask for the matching children as inner hits, with the fields in `names`."""

    def __init__(self, query: Any, wanted: Sequence[str], searched: Sequence[str]) -> None:
        self.names: set[str] = set()
        self.queries: list[Any] = []
        self._wanted, self._count = set(wanted), 0
        # A field that was named, and not searched, goes with any clause on its path.
        self._unsearched = self._wanted.difference(searched)
        self._marked(query, self.queries, set())

    def _marked(self, node: Any, found: list[Any], claimed: set[str]) -> Any:
        """Copy a query, with our inner hits. `found` gets its outermost `nested` clauses."""
        if isinstance(node, list):
            return [self._marked(item, found, claimed) for item in node]
        if not isinstance(node, dict) or len(node) != 1:
            return node
        [(kind, spec)] = node.items()
        if not isinstance(spec, dict):
            return node
        if kind != "nested":
            parts = spec.keys() & SCORING_PARTS.get(kind, ())
            return {kind: spec | {part: self._marked(spec[part], found, claimed) for part in parts}}
        searched, deeper = find_question(node), set[str]()
        if not (searched.text or scores_by_vectors(node)):
            return node
        inner = self._marked(spec.get("query"), [], deeper)
        prefix = f"{spec.get('path')}."
        names = self._wanted.intersection(searched.fields)
        names |= {name for name in self._unsearched if name.startswith(prefix)}
        if not names | deeper:
            return node
        self._count += 1
        inner_hits = {
            "name": f"{_NAME}{self._count}",
            "size": _CHILDREN_READ,
            "_source": False,
            "fields": [{"field": name} for name in sorted(names - deeper)],
        }
        claimed |= names | deeper
        self.names |= claimed
        found.append({kind: spec | {"query": inner, "inner_hits": inner_hits}})
        return found[-1]


def fields_of_children(hit: Mapping[str, Any]) -> list[Any]:
    """Return each matching child's `fields`, in the document's order."""
    children = sorted(_descendants(hit), key=lambda child: _place(child.get("_nested")))
    return [child.get("fields", {}) for child in children]


def _descendants(hit: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    for name, result in hit.get("inner_hits", {}).items():
        for child in result["hits"]["hits"] if name.startswith(_NAME) else ():
            yield child
            yield from _descendants(child)


def _place(nested: Any) -> list[tuple[str, int]]:
    return [(nested["field"], nested["offset"]), *_place(nested.get("_nested"))] if nested else []
