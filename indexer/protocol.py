"""What both backends do. tests/indexer/test_contract.py holds them to it."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any, Protocol

from rerank.errors import InputError
from rerank.indexer.records import Record
from rerank.indexer.vectors import Encoding, QuestionEncoder, TextEncoder, Vector

# Every key must match; a key matches if any of its values does.
Filters = Mapping[str, Sequence[str]]
OnRefused = Callable[[Record, str], None]
Check = Callable[[], None]  # raises if the lock was lost

OWN_FIELDS = ("title", "text")
_HITS_PER_NEAREST = 4


@dataclass(frozen=True)
class Wanted:
    question: str
    depth: int
    filters: Filters
    encode: QuestionEncoder
    wider: bool  # loose matches, in place of BM25's
    # A vector field of the user's, and the question's vector for it.
    near: tuple[str, list[float]] | None = None

    @property
    def nearest(self) -> int:
        """How many of the nearest vectors join BM25's hits."""
        return -(-self.depth // _HITS_PER_NEAREST)


@dataclass
class Retrieved:
    hits: list[dict[str, Any]]  # in Elasticsearch's shape: BM25's, best first, and then the others
    fields: list[str]  # the paths in `_source` that hold the text
    notices: list[str]
    matched: int  # how many are BM25's
    encoding: Encoding | None = None  # if the index has vectors, and the question got one
    vectors: Sequence[Vector | None] = ()  # then one for each hit

    def followed_by(self, other: "Retrieved") -> "Retrieved":
        hits, both = self.hits + other.hits, [*self.vectors, *other.vectors]
        order = _distinct(hits)
        encoding = self.encoding and other.encoding
        vectors = [both[at] for at in order] if encoding else []
        return replace(self, hits=[hits[at] for at in order], encoding=encoding, vectors=vectors)


class Writer(Protocol):
    stamp: dict[str, Any]

    def write(self, records: Sequence[Record], repeated: Collection[str]) -> None:
        """Add or update records with distinct ids. `repeated`: those this load has had before."""

    def remove(self, ids: Collection[str]) -> None:
        """Remove records, with their sentences. Call `flush` first."""

    def remember(self, sources: str) -> None:
        """Keep this text for `Index.sources`."""

    def flush(self) -> None:
        """Return once every refusal of what was written has been reported."""

    def commit(self) -> None:
        """Make the writes searchable. Without it, a replacement is thrown away."""


class Index(Protocol):
    name: str

    def search(self, wanted: Wanted) -> Retrieved: ...

    def stamp(self) -> dict[str, Any] | None:
        """Return None if there is no index yet."""

    def locked(self, on_wait: Callable[[], None], *, syncs: bool) -> AbstractContextManager[Check]:
        """Hold it around `writer`. A server admits at once any load that does not sync files."""

    def writer(
        self,
        new: dict[str, Any],
        *,
        replace: bool,
        on_refused: OnRefused,
        encoder: TextEncoder | None,
    ) -> AbstractContextManager[Writer]:
        """`new` is the stamp to use if an index has to be made."""

    def sources(self) -> str: ...

    def remove(self, ids: Collection[str]) -> set[str]:
        """Remove records, with their sentences. Return the ids that were there."""

    def records(self) -> Iterator[Record]: ...

    def find(self, *, ids: Collection[str] = (), terms: Collection[str] = ()) -> Iterator[Record]:
        """Yield the records that have one of these ids, or else of these filter terms."""

    def without_origin(self) -> Iterator[Record]:
        """Yield at least those of them whose metadata has a `document`."""

    def sample(self, count: int) -> list[Record]:
        """Return records from all over the index, and the same ones each time."""

    def frequencies(self, words: Sequence[str]) -> dict[str, int]:
        """Count the candidates that have each word, and under "" all. Stop words are left out."""

    def info(self) -> dict[str, Any]: ...

    def delete(self) -> None: ...


def best_first(hits: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return sorted(hits, key=_rank)


def own_retrieved(
    hits: list[dict[str, Any]],
    matched: int,
    notices: list[str],
    encoding: Encoding | None,
    vectors: Sequence[Vector | None],
) -> Retrieved:
    """The first `matched` hits are BM25's. The others may repeat them."""
    order = sorted(_distinct(hits), key=lambda at: (at >= matched, *_rank(hits[at])))
    kept = [vectors[at] for at in order] if encoding else []
    return Retrieved([hits[at] for at in order], list(OWN_FIELDS), notices, matched, encoding, kept)


def _distinct(hits: list[dict[str, Any]]) -> list[int]:
    first: dict[tuple[str, ...], int] = {}
    for at, hit in enumerate(hits):
        # In an embedded index, a record may have the id of another's sentence.
        document = str(hit.get("_source", {}).get("document"))
        first.setdefault((hit.get("_index", ""), hit["_id"], document), at)
    return list(first.values())


def _rank(hit: dict[str, Any]) -> tuple[float, str]:
    """Break ties by id: an engine's own order changes with merges and replicas."""
    return -hit["_score"], hit["_id"]


def check_own(wanted: Wanted) -> None:
    if wanted.near:
        raise InputError(
            "vector_field is for an index that another system keeps in Elasticsearch. One that "
            "rerank made has its own vectors: leave the setting out, and index with --vectors."
        )


def ignored_fields(name: str, fields: Sequence[str]) -> list[str]:
    if not fields or set(fields) == set(OWN_FIELDS):
        return []
    return [f"rerank made the index {name!r} and searches its title and text: field is ignored."]
