"""One generation of an embedded index, open for reading."""

import functools
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

import orjson
import tantivy
from tantivy import Occur, Query

from rerank.indexer.embedded.analyser import TOKENIZER, analyser
from rerank.indexer.embedded.folder import NO_ACCESS, data_files, error_number
from rerank.indexer.embedded.vector_files import VectorFiles
from rerank.indexer.records import Record
from rerank.indexer.vectors import Encoding

Found = list[tuple[float, tantivy.DocAddress]]

_RECORDS_PER_PAGE = 10_000
_RUNS_SAMPLED = 50


@functools.cache
def schema(version: int = 2) -> tantivy.Schema:
    """A later format only appends fields, so its queries suit an earlier one's index."""
    builder = tantivy.SchemaBuilder()
    builder.add_text_field("words", tokenizer_name=TOKENIZER, index_option="freq")
    builder.add_text_field("document", tokenizer_name="raw", index_option="basic")
    builder.add_text_field("filters", tokenizer_name="raw", index_option="basic")
    builder.add_bytes_field("stored", stored=True)  # JSON: [id, source]
    # Only on a record's first candidate: it counts records, and orders an export.
    builder.add_integer_field("position", fast=True)
    if version > 1:
        builder.add_text_field("characters", tokenizer_name="whitespace", index_option="basic")
        builder.add_integer_field("key", indexed=True, fast=True)  # of its vector
    return builder.build()


def open_index(generation: Path, create: int | None = None) -> tantivy.Index:
    """`create` is the format of an index that does not exist yet."""
    path = str(generation)
    index = tantivy.Index(schema(create), path) if create else tantivy.Index.open(path)
    index.register_tokenizer(TOKENIZER, analyser())
    index.config_reader("manual")
    return index


def records_from(position: int) -> Query:
    return Query.range_query(schema(), "position", tantivy.FieldType.Integer, position)


def next_position(searcher: tantivy.Searcher) -> int:
    last = searcher.search(records_from(0), 1, order_by_field="position").hits
    return int(last[0][0]) + 1 if last else 0


class Snapshot:
    def __init__(self, generation: Path, stamp: dict[str, Any]) -> None:
        self.generation, self.stamp = generation, stamp
        self.encoding = Encoding.of(stamp)
        self.vectors = VectorFiles(generation)
        self.searcher = _searcher(generation)  # last: it fails if a swap took any files away

    def search(self, query: Query, limit: int) -> Found:
        return self.searcher.search(query, limit, count=False).hits

    def count(self, query: Query) -> int:
        return cast(Any, self.searcher.search(query, 1)).count

    def keys(self, found: Found) -> list[int]:
        return cast(list[int], self.searcher.fast_field_values("key", [at for _, at in found]))

    def stored(self, address: tantivy.DocAddress) -> Any:
        return orjson.loads(self.searcher.doc(address)["stored"][0])

    def sample(self, count: int) -> list[Record]:
        """Take runs of records from evenly spaced positions."""
        runs = 1 if self.count(records_from(0)) <= count else _RUNS_SAMPLED
        end = next_position(self.searcher)
        pages = (self._page(records_from(end * run // runs), count // runs) for run in range(runs))
        return [self._record(address) for address in dict(itertools.chain(*pages)).values()]

    def records(self, among: Query | None = None) -> Iterator[Record]:
        position, only = 0, [(Occur.Must, among)] if among else []
        while page := self._page(
            Query.boolean_query([(Occur.Must, records_from(position)), *only]), _RECORDS_PER_PAGE
        ):
            yield from (self._record(address) for _, address in page)
            position = page[-1][0] + 1

    def _page(self, query: Query, size: int) -> list[tuple[int, tantivy.DocAddress]]:
        order = tantivy.Order.Asc
        return self.searcher.search(query, size, False, "position", order=order).hits

    def _record(self, address: tantivy.DocAddress) -> Record:
        return Record.from_source(self.stored(address)[1])


def _searcher(generation: Path) -> tantivy.Searcher:
    try:
        return open_index(generation).searcher()
    except ValueError as error:
        if error_number(error) not in NO_ACCESS:
            raise
    import tempfile

    # Even to read, tantivy writes a lock file. For a read-only index it gets a folder of links,
    # which can go at once, as a searcher has mapped all its files.
    with tempfile.TemporaryDirectory() as links:
        for file in data_files(generation):
            Path(links, file.name).symlink_to(file)
        return open_index(Path(links)).searcher()
