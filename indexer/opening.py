"""Choosing a backend. Only the chosen one is imported."""

from typing import TYPE_CHECKING

from rerank.indexer.protocol import Index
from rerank.settings import Settings

if TYPE_CHECKING:
    from elasticsearch import Elasticsearch


def open_index(settings: Settings, client: "Elasticsearch | None" = None) -> Index:
    """Touches neither the disk nor the network: the index need not exist yet."""
    if client is None and not settings.uses_elasticsearch:
        from rerank.indexer.embedded.index import EmbeddedIndex

        return EmbeddedIndex(settings.home_folder, settings.index, settings.field)

    from rerank.indexer.elastic.client import connect
    from rerank.indexer.elastic.index import ElasticIndex

    return ElasticIndex(
        connect(settings) if client is None else client, settings.index, settings.field
    )
