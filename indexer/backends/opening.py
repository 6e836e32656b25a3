"""Choosing a backend. Only the chosen one is imported."""

from typing import TYPE_CHECKING

from rerank.indexer.backends.protocol import Index
from rerank.settings import Settings

if TYPE_CHECKING:
    from elasticsearch import Elasticsearch


def open_index(settings: Settings, client: "Elasticsearch | None" = None) -> Index:
    """Touches neither the disk nor the network: the index need not exist yet."""
    if client is None and not settings.uses_elasticsearch:
        from rerank.indexer.backends.embedded import EmbeddedIndex

        return EmbeddedIndex(settings.home_folder, settings.index, settings.field)

    from rerank.indexer.backends.client import connect
    from rerank.indexer.backends.elastic import ElasticIndex

    return ElasticIndex(
        connect(settings) if client is None else client, settings.index, settings.field
    )
