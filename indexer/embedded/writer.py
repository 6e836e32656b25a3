"""Loading into an embedded index."""

import itertools
import json
from collections.abc import Collection, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import orjson
import tantivy
from tantivy import Query

from rerank.indexer import analysis
from rerank.indexer.embedded.folder import IndexFolder
from rerank.indexer.embedded.snapshot import Snapshot, next_position, open_index, schema
from rerank.indexer.embedded.vector_files import VectorFiles
from rerank.indexer.records import Record, StoredFields, candidates
from rerank.indexer.vectors import TextEncoder, key_of, text_of
from rerank.limits import usable_cores

_WRITER_THREADS = min(4, usable_cores())
# A full buffer becomes a segment. Much less than this, and merging those doubles a load's work.
_WRITER_BYTES = 24_000_000 * _WRITER_THREADS
# tantivy queues this many documents for its threads, however long they are.
_QUEUE_DOCUMENTS = 10_000
_QUEUE_BYTES = 32_000_000
_ENGINE = tantivy.__version__  # type: ignore[attr-defined]
_RECORDS_PER_COPY = 1_000
_WASTE_TOLERATED = 100  # candidates
_SOURCES = "sources.json"


def saved_sources(generation: Path) -> str:
    return (generation / _SOURCES).read_text("ascii") if (generation / _SOURCES).exists() else ""


class EmbeddedWriter:
    """One transaction: readers see none of it until `commit`.

    :param base: the generation to update. With none, the index starts empty.
    :param earlier: vectors of the same encoding, which need not be made again.
    """

    def __init__(
        self,
        folder: IndexFolder,
        stamp: dict[str, Any],
        base: Path | None,
        *,
        encoder: TextEncoder | None = None,
        earlier: VectorFiles | None = None,
    ) -> None:
        self._folder, self.stamp, self._fresh = folder, stamp, not base
        self._encoder, self._earlier = encoder, earlier
        self._generation = folder.new_generation(stamp | {"engine": _ENGINE}, base=base)
        self._vectors = VectorFiles(self._generation)
        index = open_index(self._generation, None if base else stamp["format"])
        self._position = next_position(index.searcher())
        self._writer = index.writer(_WRITER_BYTES, _WRITER_THREADS)
        self._queued_documents = self._queued_bytes = 0

    def write(self, records: Sequence[Record], repeated: Collection[str]) -> None:
        texts: dict[int, str] = {}
        with self._folder.explained():
            self.remove(repeated if self._fresh else [record.id for record in records])
            for record in records:
                self._add(record, texts)
            missing = texts.keys() - self._vectors.get(texts).keys()
            vectors = self._earlier.get(missing) if self._earlier else {}
        if self._encoder:
            vectors |= self._encoder.vectors({key: texts[key] for key in missing - vectors.keys()})
        with self._folder.explained():
            self._vectors.add(vectors)

    def remove(self, ids: Collection[str]) -> None:
        if ids:  # one query per batch: tantivy holds every pending delete in memory
            query = Query.term_set_query(schema(), "document", list(ids))
            with self._folder.explained():
                self._writer.delete_documents_by_query(query)

    def remember(self, sources: str) -> None:
        with self._folder.explained():
            (path := self._generation / _SOURCES).unlink(missing_ok=True)  # it may be a hard link
            path.write_text(sources, "ascii")

    def flush(self) -> None:
        """tantivy refuses no record, so there is nothing to wait for."""

    def commit(self) -> None:
        with self._folder.explained():
            self._vectors.flush()
            self._writer.commit()
            self._finish_merges()
            if self._is_mostly_waste():
                self._commit_a_copy()
            else:
                self._folder.publish(self._generation)

    def close(self) -> None:
        self._finish_merges()
        del self._writer  # frees its buffers, even while a traceback holds this object

    def _is_mostly_waste(self) -> bool:
        segments = json.loads((self._generation / "meta.json").read_bytes())["segments"]
        stored = sum(segment["max_doc"] for segment in segments)
        deleted = sum((own["deletes"] or {}).get("num_deleted_docs", 0) for own in segments)
        return max(stored, len(self._vectors)) > 2 * (stored - deleted) + _WASTE_TOLERATED

    def _commit_a_copy(self) -> None:
        """tantivy gives deleted records' space back only when new ones happen to cause a merge."""
        records = Snapshot(self._generation, self.stamp).records()
        with closing(EmbeddedWriter(self._folder, self.stamp, None, earlier=self._vectors)) as copy:
            while some := list(itertools.islice(records, _RECORDS_PER_COPY)):
                copy.write(some, ())
            copy.remember(saved_sources(self._generation))
            copy.commit()

    def _finish_merges(self) -> None:
        # A merge that fails loses nothing, and a writer that has finished raises RuntimeError.
        with suppress(ValueError, RuntimeError):
            self._writer.wait_merging_threads()

    def _add(self, record: Record, texts: dict[int, str]) -> None:
        """Also put in `texts`, by key, those that need a vector."""
        terms = analysis.filter_terms(record)
        for number, candidate in enumerate(candidates(record)):
            stored, document = orjson.dumps(candidate), self._searchable(candidate[1])
            document.add_text("document", record.id)
            document.add_bytes("stored", stored)
            for term in terms:
                document.add_text("filters", term)
            if number == 0:
                document.add_integer("position", self._position)
            if "vectors" in self.stamp:
                key = key_of(text := text_of(candidate[1]))
                texts[key] = text
                document.add_integer("key", key)
            self._writer.add_document(document)
            self._bound_queue(len(stored))
        self._position += 1

    def _searchable(self, source: StoredFields) -> tantivy.Document:
        document, version = tantivy.Document(), self.stamp["format"]
        document.add_text("words", words := analysis.searchable(source, self.stamp))
        if version > 1 and (characters := analysis.han_characters(words)):
            document.add_text("characters", characters)
        return document

    def _bound_queue(self, added_bytes: int) -> None:
        """Only tantivy's own commit waits for its queue. No reader sees this generation yet."""
        self._queued_documents += 1
        self._queued_bytes += added_bytes
        if self._queued_bytes > _QUEUE_BYTES:
            self._writer.commit()
        elif self._queued_documents < _QUEUE_DOCUMENTS:
            return
        self._queued_documents = self._queued_bytes = 0
