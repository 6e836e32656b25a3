"""Loading into Elasticsearch."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from threading import Thread

import orjson
from elasticsearch import ApiError, Elasticsearch, TransportError
from elasticsearch.helpers import scan

from rerank.errors import BackendError, IndexNotFoundError
from rerank.indexer import analysis
from rerank.indexer.elastic import bulk, faults, mapping
from rerank.indexer.elastic.aliases import Generations, staging_alias
from rerank.indexer.protocol import OnRefused
from rerank.indexer.records import Record, candidates


def stored_candidates(client: Elasticsearch, alias: str, ids: Collection[str]) -> dict[str, str]:
    """Map each candidate of these records, as of the last refresh, to its record."""
    query = {"query": {"terms": {"document": list(ids)}}, "_source": {"includes": ["document"]}}
    return {hit["_id"]: hit["_source"]["document"] for hit in scan(client, query, index=alias)}


def deletions(stored: Iterable[tuple[str, str]]) -> list[bulk.Action]:
    return [
        bulk.Action(record_id, orjson.dumps({"delete": {"_id": identifier}}) + b"\n")
        for identifier, record_id in stored
    ]


def refresh(client: Elasticsearch, alias: str) -> None:
    faults.retried(lambda: faults.complete(client.indices.refresh(index=alias)))


class ElasticWriter:
    """Keeps one batch in flight while the next is read, so that batches stay in order."""

    def __init__(
        self, client: Elasticsearch, name: str, *, replace: bool, split: bool, on_refused: OnRefused
    ) -> None:
        self._client, self._name = client, name
        self._split, self._on_refused = split, on_refused
        self._generations = Generations(client, name)
        self._in_flight: tuple[Sequence[Record], Future[dict[str, str]]] | None = None
        self._acknowledged = 0
        live = self._generations.live()
        self._staged = replace
        self._fresh = replace or not live
        # Sentences are the only candidates that an update does not overwrite by id.
        self._may_leave_stale = split
        if replace:
            self._generations.sweep()
            self._concrete = self._generations.create(staged=True)
            self._alias = staging_alias(self._concrete)
        else:
            self._concrete, self._alias = live or self._generations.create(staged=False), name
        if not self._fresh:
            refresh(client, name)
            sentences = client.count(index=name, query={"exists": {"field": "start"}})
            self._may_leave_stale |= faults.complete(sentences)["count"] > 0

    def write(self, records: Sequence[Record], repeated: Collection[str]) -> None:
        actions, written = [], set()
        for record in records:
            terms = analysis.filter_terms(record.metadata)
            for number, (identifier, source) in enumerate(candidates(record, split=self._split)):
                if words := mapping.chinese_words(source):
                    source[mapping.CHINESE] = words
                if terms:
                    source[mapping.FILTERS] = terms
                if number:
                    source[mapping.LATER] = True
                order = orjson.dumps({"index": {"_id": identifier}})
                actions.append(bulk.Action(record.id, b"%b\n%b\n" % (order, orjson.dumps(source))))
                written.add(identifier)
        self.flush()
        stale = []
        if self._may_leave_stale:
            with self._explained():
                if repeated:
                    refresh(self._client, self._alias)
                ids = repeated if self._fresh else [record.id for record in records]
                stale = self._stale(ids, written)
        self._in_flight = records, Future()
        # A daemon, unlike an executor's thread, does not make Ctrl-C wait out the retries.
        Thread(target=self._send, args=(actions, stale, self._in_flight[1]), daemon=True).start()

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

    def _stale(self, ids: Collection[str], written: set[str]) -> list[bulk.Action]:
        if not ids:
            return []
        stored = faults.retried(lambda: stored_candidates(self._client, self._alias, ids))
        return deletions(item for item in stored.items() if item[0] not in written)

    def _send(
        self, actions: list[bulk.Action], stale: list[bulk.Action], outcome: Future[dict[str, str]]
    ) -> None:
        try:
            refused = bulk.send(self._client, self._alias, actions)
            # Afterwards, so that a record whose update was refused keeps what it had.
            replaced = (deletion for deletion in stale if deletion.record_id not in refused)
            outcome.set_result(refused | bulk.send(self._client, self._alias, replaced))
        except BaseException as error:
            outcome.set_exception(error)
