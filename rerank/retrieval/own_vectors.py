"""`ask` on an index of the user's with a vector field: its nearest hits, and similarities."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from elasticsearch import BadRequestError

from rerank.errors import BackendError, ConfigError
from rerank.fields import leaves, values_at
from rerank.indexer.elastic.index import ElasticIndex
from rerank.indexer.first_stage import FirstStage, as_filters
from rerank.indexer.protocol import Retrieved
from rerank.retrieval.cluster_requests import OwnSearches, Search, finished
from rerank.retrieval.vector_field import VectorField

_SPARE_CANDIDATES = 100  # the search is approximate
_HITS_PER_NEAREST = 4


class OwnVectors:
    def __init__(self, field: VectorField, first_stage: FirstStage) -> None:
        """The first stage has just searched, so it knows its index's fields."""
        index = first_stage.index
        mapped = index._cache.mapped if isinstance(index, ElasticIndex) else None
        if not isinstance(index, ElasticIndex) or not mapped or mapped.own_format:
            raise ConfigError(
                "vector_field is for an index that another system keeps in Elasticsearch. One that "
                "rerank made has its own vectors: leave the setting out, and index with --vectors."
            )
        if mapped.types.get(field.path) != "dense_vector":
            present = [path for path, kind in mapped.types.items() if kind == "dense_vector"]
            raise ConfigError(
                f"The index {index.name!r} has no dense_vector field {field.path!r}. "
                f"It has: {', '.join(present) or 'none'}."
            )
        self._field, self._index, self._mapped = field, index, mapped
        self._cluster = OwnSearches(index._client, index.name)

    def with_nearest(
        self, found: Retrieved, question: str, depth: int, filters: Mapping[str, Any] | None
    ) -> Retrieved:
        """As a filter, kNN picks the hits and leaves their scores to BM25."""
        mapped, count = self._mapped, -(-depth // _HITS_PER_NEAREST)
        allowed = mapped.filters(self._index.name, as_filters(filters or {}))
        vector = self._field.question_vector(question)
        knn = self._field.nearest(vector, count, count + _SPARE_CANDIDATES, allowed)
        words = [mapped.match(field, question[:1000]) for field in self._index._fields]
        query = {"bool": {"filter": mapped._nested(knn["field"], {"knn": knn}), "should": words}}
        body = {"query": query, "size": count, "_source": mapped.without_vectors()}
        nearest = finished(self._run(body))
        return found.followed_by(Retrieved(nearest or [], [], [], 0))

    def with_similarities(self, found: Retrieved, question: str) -> Retrieved:
        def texts(hit: Any) -> list[str]:
            parts = (leaves(values_at(hit.get("_source"), path)) for path in found.fields)
            texts = (" ".join(own for _, own in part if isinstance(own, str)) for part in parts)
            return list(filter(None, texts))

        asked = self._cluster, self._run, found.hits
        if not found.hits:
            return found
        finished(self._field.check(*asked, texts))
        vector = self._field.question_vector(question)
        similarities = finished(self._field.similarities(*asked, vector))
        return dataclasses.replace(found, similarities=similarities)

    async def _run(self, body: dict[str, Any]) -> list[Any] | None:
        try:
            return (await self._cluster.send({0: Search({}, body)}))[0]["hits"]["hits"]
        except BackendError as error:
            if not isinstance(error.__cause__, BadRequestError):
                raise
            return None
