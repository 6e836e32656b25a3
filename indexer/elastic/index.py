"""An index in Elasticsearch: one that rerank made, or any other, which is only read."""

import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import quote

from elasticsearch import ApiError, AuthorizationException, BadRequestError, Elasticsearch
from elasticsearch.helpers import scan

from rerank.errors import IndexNotFoundError, InputError
from rerank.fields import values_at
from rerank.indexer import analysis
from rerank.indexer.elastic import faults, lock, mapping
from rerank.indexer.elastic.aliases import Generations
from rerank.indexer.elastic.client import address
from rerank.indexer.elastic.searching import ReplacedError, Search, completed, frequencies
from rerank.indexer.elastic.writer import ElasticWriter, in_parts, refresh, remove_records
from rerank.indexer.protocol import Check, Retrieved, Wanted, ignored_fields
from rerank.indexer.records import ORIGIN, SOURCE_KEYS, WHOLE_TEXT, Record
from rerank.indexer.stamp import facts_of
from rerank.indexer.values import as_text

_MAPPING_CACHE_SECONDS = 30
# A search that is running when a swap deletes the old index fails with any of these.
_CAUGHT_IN_A_SWAP = (400, 404, 500)
_RECORD_KEYS = [*SOURCE_KEYS, WHOLE_TEXT, ORIGIN]
_SCROLL_TIME = "1h"  # a reader may encode thousands of sentences between two pages
_ONE_PER_RECORD = {"bool": {"must_not": [{"term": {mapping.LATER: {"value": True}}}]}}


@dataclass
class _CachedFields:
    mapped: mapping.MappedFields | None = None
    expires: float = 0.0


class ElasticIndex:
    def __init__(self, client: Elasticsearch, name: str, fields: Sequence[str] = ()) -> None:
        if not name.strip():
            raise InputError("The index name is empty. Give one with --index.")
        self.name = name
        self.client = client
        self._fields = list(fields)
        self._cache = _CachedFields()

    def through(self, client: Elasticsearch) -> "ElasticIndex":
        """The same index under other credentials, with no request to learn its fields again."""
        other = ElasticIndex(client, self.name, self._fields)
        other._cache = self._cache
        return other

    def search(self, wanted: Wanted) -> Retrieved:
        with faults.explained(self.client, self.name):
            for fields in (self._known_fields, self._mapped_fields):
                # The mapping may have changed, and a message that lists fields must come from
                # what this client may see, so the last attempt's error is the one to raise.
                try:
                    return self._search(fields(), wanted)
                except (InputError, ReplacedError, ApiError) as error:
                    if isinstance(error, ApiError) and error.status_code not in _CAUGHT_IN_A_SWAP:
                        raise
            return self._search(replace(self._mapped_fields(), indices=()), wanted)

    def stamp(self) -> dict[str, Any] | None:
        with faults.explained(self.client, self.name):
            return Generations(self.client, self.name).stamp()

    def locked(self, on_wait: Callable[[], None], *, syncs: bool) -> AbstractContextManager[Check]:
        self.stamp()  # which refuses a name that is not ours to write to
        return lock.locked(self.client, self.name, on_wait) if syncs else nullcontext(lambda: None)

    def sources(self) -> str:
        with faults.explained(self.client, self.name):
            first, *others = mapping.fetch(self.client, self.name).values()
        return "" if others else first["mappings"].get("_meta", {}).get(mapping.SOURCES, "")

    def writer(self, new: dict[str, Any], **options: Any) -> AbstractContextManager[ElasticWriter]:
        self._cache.mapped = None
        with faults.explained(self.client, self.name):
            return closing(ElasticWriter(self.client, self.name, new, **options))

    def remove(self, ids: Collection[str]) -> set[str]:
        with faults.explained(self.client, self.name):
            self._live()
            refresh(self.client, self.name)
            found = remove_records(self.client, self.name, ids)
            refresh(self.client, self.name)
        return found

    def records(self) -> Iterator[Record]:
        return self._records({"match_all": {}})

    def find(self, *, ids: Collection[str] = (), terms: Collection[str] = ()) -> Iterator[Record]:
        with faults.explained(self.client, self.name):
            is_own = self._known_fields().own_format
        field = ("document" if is_own else "_id") if ids else mapping.FILTERS
        for some in in_parts(ids or terms):
            yield from self._records({"terms": {field: some}})

    def without_origin(self) -> Iterator[Record]:
        with faults.explained(self.client, self.name):
            refresh(self.client, self.name)  # a sync starts here, and must see every write
            named: dict[str, Any] = {"regexp": {mapping.FILTERS: analysis.ANY_DOCUMENT}}
            try:
                self._count(named)
            except BadRequestError:  # the cluster forbids expensive queries
                named = {"exists": {"field": mapping.FILTERS}}
        known = {"term": {mapping.FILTERS: analysis.HAS_ORIGIN}}
        return self._records({"bool": {"filter": [named], "must_not": [known]}})

    def sample(self, count: int) -> list[Record]:
        shuffled = {"function_score": {"random_score": {"seed": 0, "field": "_seq_no"}}}
        return list(self._records(shuffled, count))

    def frequencies(self, words: Sequence[str]) -> dict[str, int]:
        with faults.explained(self.client, self.name):
            return frequencies(self.client, self.name, self._known_fields(), self._fields, words)

    def _records(self, among: dict[str, Any], best: int = 0) -> Iterator[Record]:
        """Yield them all, or so many of the best."""
        with faults.explained(self.client, self.name):
            mapped = self._known_fields()
            paths = [] if mapped.own_format else mapped.source_paths(self.name, self._fields)
            body = {
                "query": {"bool": {"must": [among], "filter": [_ONE_PER_RECORD]}},
                "_source": mapped.without_vectors() if paths else {"includes": _RECORD_KEYS},
            }
            for hit in (
                self.client.search(index=self.name, body=body | {"size": best})["hits"]["hits"]
                if best
                else scan(self.client, body, _SCROLL_TIME, index=self.name)
            ):
                if mapped.own_format:
                    yield Record.from_source(completed(hit)["_source"])
                    continue
                source = hit.get("_source", {})
                text = as_text([values_at(source, path) for path in paths])
                metadata = {key: value for key, value in source.items() if key not in paths}
                yield Record(hit["_id"], "", text, metadata)

    def info(self) -> dict[str, Any]:
        with faults.explained(self.client, self.name):
            mapped = self._mapped_fields()
            total = self._count({"match_all": {}})
            info = {
                "index": self.name,
                "backend": "elasticsearch",
                "location": address(self.client),
                "records": self._count(_ONE_PER_RECORD) if mapped.own_format else total,
                "candidates": total,
            }
        if mapped.own_format:
            return info | facts_of(mapped.own_format)
        return info | {"read_only": True, "fields": mapped.types}

    def delete(self) -> None:
        with faults.explained(self.client, self.name):
            self.client.indices.delete(index=self._live())
            Generations(self.client, self.name).sweep()
        self._cache.mapped = None

    def _live(self) -> str:
        if live := Generations(self.client, self.name).live():
            return live
        raise IndexNotFoundError(
            f"There is no index named {self.name!r} at {address(self.client)}. Check --index."
        )

    def _count(self, query: dict[str, Any]) -> int:
        return int(faults.complete(self.client.count(index=self.name, query=query))["count"])

    def _known_fields(self) -> mapping.MappedFields:
        is_fresh = time.monotonic() < self._cache.expires
        return (self._cache.mapped if is_fresh else None) or self._mapped_fields()

    def _mapped_fields(self) -> mapping.MappedFields:
        try:
            indices = mapping.fetch(self.client, self.name)
        except AuthorizationException:  # a key with only the read privilege
            # The client's own method sends `fields` in a body, which OpenSearch ignores.
            capabilities = self.client.perform_request(
                "GET",
                f"/{quote(self.name, ',*:')}/_field_caps",
                params={"fields": "*"},
                headers={"accept": "application/json"},
            )
            mapped = mapping.MappedFields.from_field_caps(capabilities["fields"])
        else:
            mapped = mapping.MappedFields.from_mappings(self.name, indices)
        self._cache.mapped, self._cache.expires = mapped, time.monotonic() + _MAPPING_CACHE_SECONDS
        return mapped

    def _search(self, mapped: mapping.MappedFields, wanted: Wanted) -> Retrieved:
        search = Search(self.client, self.name, mapped, wanted)
        if not mapped.own_format:
            return search.foreign(self._fields)
        found = search.own(mapped.own_format)
        found.notices[:0] = ignored_fields(self.name, self._fields)
        return found
