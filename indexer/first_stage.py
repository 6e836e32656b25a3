"""BM25 retrieval from the backend that the settings choose. Only that backend is imported."""

import copy
from collections.abc import Mapping, Set
from typing import TYPE_CHECKING, Any

from rerank.errors import InputError
from rerank.indexer.analysis import filter_value
from rerank.indexer.limits import MAX_FILTER_VALUES
from rerank.indexer.protocol import Filters, Index, Retrieved, Wanted
from rerank.indexer.values import plain
from rerank.indexer.vectors import QuestionEncoder
from rerank.limits import check_count
from rerank.settings import MAX_DEPTH, Settings

if TYPE_CHECKING:
    from elasticsearch import Elasticsearch


class FirstStage:
    """Creating one touches neither the disk nor the network: the index need not exist yet."""

    index: Index

    def __init__(self, settings: Settings, client: "Elasticsearch | None" = None) -> None:
        self._depth = settings.depth
        if client is None and not settings.uses_elasticsearch:
            from rerank.indexer.embedded.index import EmbeddedIndex

            self.index = EmbeddedIndex(settings.home_folder, settings.index, settings.field)
        else:
            from rerank.indexer.elastic.client import connect
            from rerank.indexer.elastic.index import ElasticIndex

            client = connect(settings) if client is None else client
            self.index = ElasticIndex(client, settings.index, settings.field)

    def through(self, client: "Elasticsearch") -> "FirstStage":
        """The same index on a server, under another client's credentials."""
        twin = copy.copy(self)
        twin.index = self.index.through(client)  # type: ignore[attr-defined]
        return twin

    def retrieve(
        self,
        question: str,
        *,
        depth: int | None = None,
        filters: Mapping[str, Any] | None = None,
        encode: QuestionEncoder = lambda _: None,
        wider: bool = False,
        near: tuple[str, list[float]] | None = None,
    ) -> Retrieved:
        """Rank the result's `.hits` with `field=` its `.fields`."""
        if not isinstance(question, str) or not question.strip():
            raise InputError("The question is empty, or not a string. Pass the text to search for.")
        depth = self._depth if depth is None else depth
        check_count("depth", depth, least=0)
        if not 1 <= depth <= MAX_DEPTH:
            raise InputError(f"depth must be from 1 to {MAX_DEPTH:,}, not {depth}.")
        found = self.index.search(
            Wanted(question, int(depth), _as_filters(filters or {}), encode, wider, near)
        )
        if wider:  # a relaxed query's scores order its hits, but are not BM25's for the question
            found.hits = [hit | {"_score": 0.0} for hit in found.hits]
        return found


def _as_filters(filters: Mapping[str, Any]) -> Filters:
    if not isinstance(filters, Mapping):
        raise InputError('filters must be a mapping, such as {"product": ["kettle", "toaster"]}.')
    result = {}
    for key, given in filters.items():
        try:  # as metadata was made plain, so that a date or a UUID finds itself
            values = plain(list(given) if isinstance(given, Set) else given)
        except InputError:
            values = None
        values = values if isinstance(values, list) else [values]
        if not all(isinstance(value, str | int | float) for value in values):
            raise InputError(
                f"The filter on {key!r} must be a string, a number, a boolean or a list of them. "
                "Write a nested key with dots."
            )
        result[plain(str(key))] = own = [filter_value(value) for value in values]
        if key == "folder":  # a shell completes a folder's name with a slash
            own += [value.rstrip("/") for value in own if value.endswith("/")]
    if sum(len(values) or 1 for values in result.values()) > MAX_FILTER_VALUES:
        raise InputError(f"One question takes at most {MAX_FILTER_VALUES} filter values.")
    return result
