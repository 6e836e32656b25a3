"""What both backends do. tests/indexer/test_contract.py holds them to it."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Protocol

from rerank.indexer.records import Record

# Every key must match; a key matches if any of its values does.
Filters = Mapping[str, Sequence[str]]
OnRefused = Callable[[Record, str], None]

OWN_FIELDS = ("title", "text")


@dataclass
class Retrieved:
    hits: list[dict[str, Any]]  # in Elasticsearch's shape, best first
    fields: list[str]  # the paths in `_source` that hold the text
    notices: list[str]


class Writer(Protocol):
    def write(self, records: Sequence[Record], repeated: Collection[str]) -> None:
        """Add or update records with distinct ids. `repeated`: those this load has had before."""

    def flush(self) -> None:
        """Return once every refusal of what was written has been reported."""

    def commit(self) -> None:
        """Make the writes searchable. Without it, a replacement is thrown away."""


class Index(Protocol):
    name: str

    def search(self, query: str, *, depth: int, filters: Filters) -> Retrieved: ...

    def writer(
        self, *, replace: bool, split: bool, on_refused: OnRefused
    ) -> AbstractContextManager[Writer]: ...

    def remove(self, ids: Collection[str]) -> set[str]:
        """Remove records, with their sentences. Return the ids that were there."""

    def records(self) -> Iterator[Record]: ...

    def info(self) -> dict[str, Any]: ...

    def delete(self) -> None: ...


def best_first(hits: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Break ties by id: an engine's own order changes with merges and replicas."""
    return sorted(hits, key=lambda hit: (-hit["_score"], hit["_id"]))


def ignored_fields(name: str, fields: Sequence[str]) -> list[str]:
    if not fields or set(fields) == set(OWN_FIELDS):
        return []
    return [f"rerank made the index {name!r} and searches its title and text: field is ignored."]
