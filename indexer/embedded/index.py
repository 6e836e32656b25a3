"""The embedded index: tantivy, on disk, with no server."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from tantivy import Occur, Query

from rerank.errors import BackendError
from rerank.forking import Lock
from rerank.indexer import analysis
from rerank.indexer.embedded import searching
from rerank.indexer.embedded.folder import IndexFolder, data_files
from rerank.indexer.embedded.snapshot import Snapshot, records_from, schema
from rerank.indexer.embedded.writer import EmbeddedWriter, saved_sources
from rerank.indexer.protocol import Check, OnRefused, Retrieved, Wanted, check_own, ignored_fields
from rerank.indexer.records import Record
from rerank.indexer.stamp import check_encoding, facts_of
from rerank.indexer.vectors import Encoding, TextEncoder

_OPEN_ATTEMPTS = 20


class EmbeddedIndex:
    def __init__(self, home: Path, name: str, fields: Sequence[str] = ()) -> None:
        self.name = name
        self._folder = IndexFolder(home, name)
        self._notices = ignored_fields(name, fields)
        self._opening = Lock()
        self._snapshot: Snapshot | None = None

    def search(self, wanted: Wanted) -> Retrieved:
        check_own(wanted)
        with self._folder.explained():
            found = searching.search(self._latest(), wanted)
        found.notices[:0] = self._notices
        return found

    def stamp(self) -> dict[str, Any] | None:
        with self._folder.explained():
            return self._folder.stamp()

    @contextmanager
    def locked(self, on_wait: Callable[[], None], *, syncs: bool) -> Iterator[Check]:
        with ExitStack() as stack:
            # Not around the yield: an error of the caller's is no sign of a damaged index.
            with self._folder.explained():
                stack.enter_context(self._folder.locked())
            stack.callback(setattr, self, "_snapshot", None)  # or it holds the old files' space
            yield lambda: None

    @contextmanager
    def writer(
        self,
        new: dict[str, Any],
        *,
        replace: bool,
        on_refused: OnRefused,
        encoder: TextEncoder | None,
    ) -> Iterator[EmbeddedWriter]:
        with ExitStack() as stack:
            with self._folder.explained():
                encoding, stamp, base, earlier = Encoding.of(new), new, None, None
                if not replace and self._folder.exists():  # an update keeps the format it finds
                    base, stamp = self._folder.current()
                    check_encoding(self.name, stamp, encoding)
                elif encoding and Encoding.of(self._folder.stamp() or {}) == encoding:
                    with suppress(BackendError, OSError, ValueError):  # a damaged one is replaced
                        earlier = self._latest().vectors
                writer = EmbeddedWriter(self._folder, stamp, base, encoder=encoder, earlier=earlier)
                stack.callback(writer.close)
            yield writer

    def sources(self) -> str:
        with self._folder.explained():
            return saved_sources(self._folder.current()[0])

    def remove(self, ids: Collection[str]) -> set[str]:
        with self._folder.explained():
            self._folder.require()
            with self.locked(lambda: None, syncs=False):
                now, found = self._latest(), {record.id for record in self.find(ids=ids)}
                if found:
                    with closing(EmbeddedWriter(self._folder, now.stamp, now.generation)) as writer:
                        writer.remove(found)
                        writer.commit()
        return found

    def records(self, among: Query | None = None) -> Iterator[Record]:
        with self._folder.explained():
            yield from self._latest().records(among)

    def find(self, *, ids: Collection[str] = (), terms: Collection[str] = ()) -> Iterator[Record]:
        field = "document" if ids else "filters"
        return self.records(Query.term_set_query(schema(), field, list(ids or terms)))

    def without_origin(self) -> Iterator[Record]:
        named = Query.regex_query(schema(), "filters", analysis.ANY_DOCUMENT)
        known = Query.term_query(schema(), "filters", analysis.HAS_ORIGIN, "basic")
        return self.records(Query.boolean_query([(Occur.Must, named), (Occur.MustNot, known)]))

    def sample(self, count: int) -> list[Record]:
        with self._folder.explained():
            return self._latest().sample(count)

    def frequencies(self, words: Sequence[str]) -> dict[str, int]:
        with self._folder.explained():
            return searching.frequencies(self._latest(), words)

    def info(self) -> dict[str, Any]:
        with self._folder.explained():
            snapshot, size = self._latest(), 0
            with suppress(FileNotFoundError):  # a swap may take the files away
                for path in data_files(snapshot.generation):
                    size += path.stat().st_size
            return {
                "index": self.name,
                "backend": "embedded",
                "location": str(self._folder.path),
                "records": snapshot.count(records_from(0)),
                "candidates": snapshot.searcher.num_docs,
                "bytes": size,
                **facts_of(snapshot.stamp),
            }

    def delete(self) -> None:
        with self._folder.explained():
            self._folder.delete()
        self._snapshot = None

    def _latest(self) -> Snapshot:
        """Return a view of the latest commit, by whichever process made it."""
        for _ in range(_OPEN_ATTEMPTS):
            generation, stamp = self._folder.current()
            try:
                with self._opening:
                    if not (snapshot := self._snapshot) or snapshot.generation != generation:
                        snapshot = self._snapshot = Snapshot(generation, stamp)
                    return snapshot
            except (OSError, ValueError):
                if self._folder.current()[0] == generation:  # otherwise a swap took it away
                    raise
        raise BackendError(f"The index {self.name!r} changes too often to be read.")
