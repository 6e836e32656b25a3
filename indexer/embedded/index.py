"""The embedded index: tantivy, on disk, with no server."""

import functools
import os
import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import orjson
import tantivy
from tantivy import Occur, Query

from rerank.errors import BackendError
from rerank.indexer import analysis
from rerank.indexer.embedded.analyser import analyser, any_word
from rerank.indexer.embedded.folder import NO_ACCESS, IndexFolder, data_files, error_number
from rerank.indexer.protocol import (
    OWN_FIELDS,
    Filters,
    OnRefused,
    Retrieved,
    best_first,
    ignored_fields,
)
from rerank.indexer.records import WHOLE_TEXT, Record, candidates, own_hit
from rerank.indexer.stamp import ANALYSER

_WRITER_THREADS = min(4, os.cpu_count() or 1)
# A full buffer becomes a segment. Much less than this, and merging those doubles a load's work.
_WRITER_BYTES = 24_000_000 * _WRITER_THREADS
# tantivy queues this many documents for its threads, however long they are.
_QUEUE_DOCUMENTS = 10_000
_QUEUE_BYTES = 32_000_000
_ENGINE = tantivy.__version__  # type: ignore[attr-defined]
_RECORDS_PER_PAGE = 10_000
_OPEN_ATTEMPTS = 20


@functools.cache
def _schema() -> tantivy.Schema:
    builder = tantivy.SchemaBuilder()
    builder.add_text_field("words", tokenizer_name=ANALYSER, index_option="freq")
    builder.add_text_field("document", tokenizer_name="raw", index_option="basic")
    builder.add_text_field("filters", tokenizer_name="raw", index_option="basic")
    builder.add_bytes_field("stored", stored=True)  # JSON: [id, source]
    # Only on a record's first candidate: it counts records, and orders an export.
    builder.add_integer_field("position", fast=True)
    return builder.build()


def _open(generation: Path, *, create: bool = False) -> tantivy.Index:
    path = str(generation)
    index = tantivy.Index(_schema(), path) if create else tantivy.Index.open(path)
    index.register_tokenizer(ANALYSER, analyser())
    index.config_reader("manual")
    return index


def _reader(generation: Path) -> tantivy.Searcher:
    try:
        return _open(generation).searcher()
    except ValueError as error:
        if error_number(error) not in NO_ACCESS:
            raise
    import tempfile

    # Even to read, tantivy writes a lock file. For a read-only index it gets a folder of links,
    # which can go at once, as a searcher has mapped all its files.
    with tempfile.TemporaryDirectory() as links:
        for file in data_files(generation):
            Path(links, file.name).symlink_to(file)
        return _open(Path(links)).searcher()


def _records_from(position: int) -> Query:
    return Query.range_query(_schema(), "position", tantivy.FieldType.Integer, position)


def _stored(searcher: tantivy.Searcher, address: tantivy.DocAddress) -> Any:
    return orjson.loads(searcher.doc(address)["stored"][0])


class EmbeddedIndex:
    def __init__(self, home: Path, name: str, fields: Sequence[str] = ()) -> None:
        self.name = name
        self._folder = IndexFolder(home, name)
        self._notices = ignored_fields(name, fields)
        self._opening = threading.Lock()
        self._snapshot: tuple[Path, tantivy.Searcher] | None = None

    def search(self, query: str, *, depth: int, filters: Filters) -> Retrieved:
        query, notices = analysis.searchable_query(query)
        wanted = any_word(_schema(), query)
        for key, values in filters.items():
            terms = [analysis.filter_term(key, value) for value in values]
            unscored = Query.const_score_query(Query.term_set_query(_schema(), "filters", terms), 0)
            wanted = Query.boolean_query([(Occur.Must, wanted), (Occur.Must, unscored)])
        hits = []
        with self._folder.explained():
            searcher = self._searcher()
            for score, address in searcher.search(wanted, depth, count=False).hits:
                identifier, source = _stored(searcher, address)
                source.pop(WHOLE_TEXT, None)
                hits.append(own_hit(identifier, score, source))
        return Retrieved(best_first(hits), list(OWN_FIELDS), self._notices + notices)

    @contextmanager
    def writer(self, *, replace: bool, split: bool, on_refused: OnRefused) -> Iterator["_Writer"]:
        with ExitStack() as stack:
            # Not around the yield: an error of the caller's is no sign of a damaged index.
            with self._folder.explained():
                stack.enter_context(self._folder.locked())
                writer = _Writer(
                    self._folder, fresh=replace or not self._folder.exists(), split=split
                )
                stack.callback(writer.close)
            yield writer

    def remove(self, ids: Collection[str]) -> set[str]:
        with self._folder.explained():
            self._folder.require()
            with self.writer(replace=False, split=False, on_refused=lambda *_: None) as writer:
                searcher = self._searcher()
                found = {
                    identifier
                    for identifier in ids
                    if searcher.search(Query.term_query(_schema(), "document", identifier), 1).hits
                }
                if found:
                    writer.remove(found)
                    writer.commit()
        return found

    def records(self) -> Iterator[Record]:
        with self._folder.explained():
            searcher = self._searcher()
            position = 0
            while page := searcher.search(
                _records_from(position),
                _RECORDS_PER_PAGE,
                count=False,
                order_by_field="position",
                order=tantivy.Order.Asc,
            ).hits:
                for _, address in page:
                    yield Record.from_source(_stored(searcher, address)[1])
                position = page[-1][0] + 1

    def info(self) -> dict[str, Any]:
        with self._folder.explained():
            searcher = self._searcher()
            counted: Any = searcher.search(_records_from(0), 1)
            stamp, size = self._folder.format(), 0
            with suppress(FileNotFoundError):  # a swap may take the files away
                for path in data_files(self._folder.current()):
                    size += path.stat().st_size
        return {
            "index": self.name,
            "backend": "embedded",
            "location": str(self._folder.path),
            "records": counted.count,
            "candidates": searcher.num_docs,
            "bytes": size,
            **stamp,
        }

    def delete(self) -> None:
        with self._folder.explained():
            self._folder.delete()
        self._snapshot = None

    def _searcher(self) -> tantivy.Searcher:
        """Return a view of the latest commit, by whichever process made it."""
        for _ in range(_OPEN_ATTEMPTS):
            generation = self._folder.current()
            try:
                with self._opening:
                    if self._snapshot is None or self._snapshot[0] != generation:
                        self._snapshot = generation, _reader(generation)
                    return self._snapshot[1]
            except (OSError, ValueError):
                if self._folder.current() == generation:  # otherwise a swap took it away
                    raise
        raise BackendError(f"The index {self.name!r} changes too often to be read.")


class _Writer:
    """One transaction: readers see none of it until `commit`."""

    def __init__(self, folder: IndexFolder, *, fresh: bool, split: bool) -> None:
        self._folder, self._fresh, self._split = folder, fresh, split
        self._generation = folder.new_generation(_ENGINE, base=None if fresh else folder.current())
        index = _open(self._generation, create=fresh)
        last = index.searcher().search(_records_from(0), 1, order_by_field="position").hits
        self._position = last[0][0] + 1 if last else 0
        self._writer = index.writer(_WRITER_BYTES, _WRITER_THREADS)
        self._queued_documents = self._queued_bytes = 0

    def write(self, records: Sequence[Record], repeated: Collection[str]) -> None:
        with self._folder.explained():
            self.remove(repeated if self._fresh else [record.id for record in records])
            for record in records:
                self._add(record)

    def remove(self, ids: Collection[str]) -> None:
        if ids:  # one query per batch: tantivy holds every pending delete in memory
            query = Query.term_set_query(_schema(), "document", list(ids))
            self._writer.delete_documents_by_query(query)

    def flush(self) -> None:
        """tantivy refuses no record, so there is nothing to wait for."""

    def commit(self) -> None:
        with self._folder.explained():
            self._writer.commit()
            self._finish_merges()
            self._folder.publish(self._generation)

    def close(self) -> None:
        self._finish_merges()
        del self._writer  # frees its buffers, even while a traceback holds this object

    def _finish_merges(self) -> None:
        # A merge that fails loses nothing, and a writer that has finished raises RuntimeError.
        with suppress(ValueError, RuntimeError):
            self._writer.wait_merging_threads()

    def _add(self, record: Record) -> None:
        terms = analysis.filter_terms(record.metadata) if record.metadata else ()
        for number, candidate in enumerate(candidates(record, split=self._split)):
            stored = orjson.dumps(candidate)
            document = tantivy.Document()
            document.add_text("words", analysis.searchable(candidate[1]))
            document.add_text("document", record.id)
            document.add_bytes("stored", stored)
            for term in terms:
                document.add_text("filters", term)
            if number == 0:
                document.add_integer("position", self._position)
            self._writer.add_document(document)
            self._bound_queue(len(stored))
        self._position += 1

    def _bound_queue(self, added_bytes: int) -> None:
        """Only tantivy's own commit waits for its queue. No reader sees this generation yet."""
        self._queued_documents += 1
        self._queued_bytes += added_bytes
        if self._queued_bytes > _QUEUE_BYTES:
            self._writer.commit()
        elif self._queued_documents < _QUEUE_DOCUMENTS:
            return
        self._queued_documents = self._queued_bytes = 0
