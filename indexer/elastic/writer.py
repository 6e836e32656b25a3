"""Loading into Elasticsearch."""

import itertools
from collections.abc import Collection, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import orjson
from elasticsearch import ApiError, Elasticsearch, TransportError
from elasticsearch.helpers import scan

from rerank.errors import BackendError, IndexNotFoundError
from rerank.indexer import analysis
from rerank.indexer.elastic import bulk, faults, mapping
from rerank.indexer.elastic.aliases import Generations, staging_alias
from rerank.indexer.protocol import OnRefused
from rerank.indexer.records import ORIGIN, SENTENCE_MARK, Record, StoredFields, candidates
from rerank.indexer.stamp import check_encoding
from rerank.indexer.vectors import Encoding, TextEncoder, Vector, key_of, text_of

Sources = dict[str, dict[str, StoredFields]]  # by a record's id, and then by a candidate's

_VALUES_PER_REQUEST = 5_000


def in_parts(values: Iterable[Any]) -> Iterator[list[Any]]:
    """A server limits the values of one `terms` query."""
    rest = iter(values)
    return iter(lambda: list(itertools.islice(rest, _VALUES_PER_REQUEST)), [])


def stored_candidates(client: Elasticsearch, alias: str, ids: Collection[str]) -> dict[str, str]:
    """Map each candidate of these records, as of the last refresh, to its record."""
    query = {"query": {"terms": {"document": list(ids)}}, "_source": {"includes": ["document"]}}
    hits = faults.retried(lambda: list(scan(client, query, index=alias))) if ids else []
    return {hit["_id"]: hit["_source"]["document"] for hit in hits}


def deletions(stored: dict[str, str], keys: Iterable[str]) -> list[bulk.Action]:
    return [bulk.Action(stored[key], _line({"delete": {"_id": key}})) for key in keys]


def remove_records(client: Elasticsearch, alias: str, ids: Collection[str]) -> set[str]:
    """Return the ids that were there at the last refresh."""
    found = set[str]()
    for some in in_parts(ids):
        stored = stored_candidates(client, alias, some)
        # A record's first candidate goes last, as a sync finds the others by it.
        firsts = {key for key, own in stored.items() if key in (own, f"{own}{SENTENCE_MARK}1")}
        for step in (stored.keys() - firsts, firsts):
            for record_id, why in bulk.send(client, alias, deletions(stored, step)).items():
                raise BackendError(f"Cannot remove {record_id!r}: {why}.")
        found.update(stored.values())
    return found


def _line(value: Any) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_APPEND_NEWLINE)


def refresh(client: Elasticsearch, alias: str) -> None:
    faults.retried(lambda: faults.complete(client.indices.refresh(index=alias)))


class ElasticWriter:
    """Keeps one batch in flight while the next is read, so that batches stay in order."""

    def __init__(
        self,
        client: Elasticsearch,
        name: str,
        new: dict[str, Any],
        *,
        replace: bool,
        on_refused: OnRefused,
        encoder: TextEncoder | None,
    ) -> None:
        self._client, self._name = client, name
        self._on_refused = on_refused
        self._generations = Generations(client, name)
        self._in_flight: tuple[Sequence[Record], Future[dict[str, str]]] | None = None
        self._acknowledged = 0
        live, encoding = self._generations.stamp(), Encoding.of(new)
        self._encoder = encoder
        self._has_earlier_vectors = bool(live and Encoding.of(live) == encoding)
        self._staged = replace
        self._fresh = replace or not live
        # Sentences are the only candidates that an update does not overwrite by id.
        self._may_leave_stale = False
        if replace:
            self._generations.sweep()
            self.stamp = self._generations.create(new, staged=True)
        else:
            self.stamp = live or self._generations.create(new, staged=False)
            check_encoding(name, self.stamp, encoding)
        self._concrete: str = self.stamp["index"]
        self._alias = staging_alias(self._concrete) if replace else name
        if not self._fresh:
            refresh(client, name)
            sentences = client.count(index=name, query={"exists": {"field": "start"}})
            self._may_leave_stale |= faults.complete(sentences)["count"] > 0

    def write(self, records: Sequence[Record], repeated: Collection[str]) -> None:
        sources = {record.id: dict(candidates(record)) for record in records}
        self._add_fields(records, sources)
        self.flush()
        self._may_leave_stale |= any(record.split for record in records)
        stale = []
        if self._may_leave_stale:
            with self._explained():
                if repeated:
                    refresh(self._client, self._alias)
                if repeated or not self._fresh:
                    records = self._without_clashes(records, sources)
                ids = {record.id for record in records}
                written = {identifier for record_id in ids for identifier in sources[record_id]}
                updated = ids.intersection(repeated) if self._fresh else ids
                stored = stored_candidates(self._client, self._alias, updated)
                stale = deletions(stored, stored.keys() - written)
        steps = self._steps(records, sources, stale)
        self._in_flight = records, bulk.in_background(partial(self._send, steps))

    def remember(self, sources: str) -> None:
        with self._explained():
            meta = mapping.fetch(self._client, self._concrete)[self._concrete]["mappings"]["_meta"]
            if meta.get(mapping.SOURCES, "") != sources:
                meta = meta | {mapping.SOURCES: sources}
                self._client.indices.put_mapping(index=self._concrete, meta=meta)

    def remove(self, ids: Collection[str]) -> None:
        with self._explained():
            if self._staged:  # a live index would show the new records beside the old
                refresh(self._client, self._alias)
            remove_records(self._client, self._alias, ids)

    def flush(self) -> None:
        if self._in_flight is None:
            return
        (records, outcome), self._in_flight = self._in_flight, None
        with self._explained():
            refused = outcome.result()
        self._acknowledged += len(records) - len(refused)
        for record in records if refused else ():
            if record.id in refused:
                self._on_refused(record, refused[record.id])

    def commit(self) -> None:
        self.flush()
        with self._explained():
            refresh(self._client, self._alias)
            if self._staged:
                faults.retried(lambda: self._generations.swap(self._concrete))
                self._staged = False
            elif faults.retried(self._generations.live) != self._concrete:
                raise self._generations.overtaken()

    def close(self) -> None:
        if self._staged:
            with suppress(ApiError, TransportError):  # the next replacement clears what is left
                self._generations.sweep(only=self._concrete)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Add what a failure means for the records."""
        try:
            with faults.explained(self._client, self._name):
                yield
        except IndexNotFoundError as error:
            raise self._generations.overtaken() from error.__cause__
        except BackendError as error:
            outcome = (
                "The replacement was not completed."
                if self._staged
                else f"At least {self._acknowledged:,} records were stored, and loading the same "
                "input again is safe."
            )
            raise BackendError(f"{error} {outcome}") from error.__cause__

    def _add_fields(self, records: Sequence[Record], sources: Sources) -> None:
        for record in records:
            terms = analysis.filter_terms(record)
            for number, source in enumerate(sources[record.id].values()):
                source |= mapping.own_terms(source, self.stamp)
                if terms:
                    source[mapping.FILTERS] = terms
                if number:
                    source[mapping.LATER] = True
        if self._encoder:
            every = [source for own in sources.values() for source in own.values()]
            keys = list(map(key_of, texts := list(map(text_of, every))))
            with self._explained():
                vectors = self._earlier_vectors(keys)
            new = {key: text for key, text in zip(keys, texts, strict=True) if key not in vectors}
            vectors |= self._encoder.vectors(new)
            for source, key in zip(every, keys, strict=True):
                source |= mapping.vector_fields(self.stamp, key, vectors[key])

    def _earlier_vectors(self, keys: list[int]) -> dict[int, Vector]:
        if not self._has_earlier_vectors:
            return {}
        options = {"collapse": {"field": mapping.KEY}, "stored_fields": [mapping.VECTOR]}
        hits = self._having(self._name, mapping.KEY, keys, **options)
        found = ((hit["fields"][mapping.KEY][0], mapping.vector_of(hit)) for hit in hits)
        return {key: vector for key, vector in found if vector is not None}

    def _without_clashes(self, records: Sequence[Record], sources: Sources) -> list[Record]:
        """Refuse a record that would overwrite another's candidate: "a#s1" is a sentence of "a"."""
        owners = {id_: key for key, own in sources.items() for id_ in own if SENTENCE_MARK in id_}
        causes = {
            owners[hit["_id"]]: f"the id {hit['_id']!r} is taken by the record {other!r}, as "
            f"ids that end in {SENTENCE_MARK} and a number name sentences; give one another id"
            for hit in self._having(self._alias, "_id", list(owners), source=["document"])
            if (other := hit.get("_source", {}).get("document", hit["_id"])) != owners[hit["_id"]]
        }
        for record in records:
            if record.id in causes:
                self._on_refused(record, causes[record.id])
        return [record for record in records if record.id not in causes]

    def _having(self, index: str, field: str, values: list[Any], **options: Any) -> Iterator[Any]:
        for some in in_parts(values):
            query = {"terms": {field: some}}
            search = partial(
                self._client.search, index=index, query=query, size=len(some), **options
            )
            yield from faults.complete(faults.retried(search))["hits"]["hits"]

    def _steps(
        self, records: Sequence[Record], sources: Sources, stale: list[bulk.Action]
    ) -> list[list[bulk.Action]]:
        """Order the writes so that, wherever a kill ends them, the next sync sees what is missing.

        It finds a record by its first candidate, and takes a file for whole by its last record.
        """
        firsts, later, closing = list[bulk.Action](), list[bulk.Action](), list[bulk.Action]()
        for record in records:
            for number, (identifier, source) in enumerate(sources[record.id].items()):
                head = _line({"index": {"_id": identifier}})
                if not number and self._may_leave_stale and record.origin and record.origin.is_last:
                    closing.append(bulk.Action(record.id, head + _line(source)))
                    source[ORIGIN] = list(record.origin._replace(is_last=False))
                (later if number else firsts).append(bulk.Action(record.id, head + _line(source)))
        return [firsts, later, stale, closing]

    def _send(self, steps: list[list[bulk.Action]]) -> dict[str, str]:
        refused: dict[str, str] = {}
        for step in steps:  # a record whose update was refused keeps what it had
            wanted = [action for action in step if action.record_id not in refused]
            refused |= bulk.send(self._client, self._alias, wanted)
        return refused
