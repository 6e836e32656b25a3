"""Loading a file with nothing but tantivy, or the client's bulk helper."""

import functools
import json
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tantivy
from elasticsearch.helpers import bulk

from rerank.indexer.elastic.client import connect
from rerank.settings import Settings

CleanUp = Callable[[], object]


def loader(**options: Any) -> Callable[[str], CleanUp]:
    settings = Settings(**options)
    return functools.partial(_with_bulk if settings.es else _with_tantivy, settings)


def _with_tantivy(settings: Settings, file: str) -> CleanUp:
    schema, folder = tantivy.SchemaBuilder(), tempfile.TemporaryDirectory(dir=settings.home)
    schema.add_text_field("id", stored=True, tokenizer_name="raw", index_option="basic")
    schema.add_text_field("text", stored=True, tokenizer_name="en_stem", index_option="freq")
    writer = tantivy.Index(schema.build(), folder.name).writer()
    with Path(file).open(encoding="utf-8") as lines:
        for row in map(json.loads, lines):
            writer.add_document(tantivy.Document(**row))
    writer.commit()
    writer.wait_merging_threads()
    return folder.cleanup


def _with_bulk(settings: Settings, file: str) -> CleanUp:
    client, index = connect(settings), f"{settings.index}-bare"
    text = {"type": "text", "analyzer": "english"}
    client.indices.create(index=index, mappings={"properties": {"text": text}})
    with Path(file).open(encoding="utf-8") as lines:
        bulk(client, ({"_id": row.pop("id"), **row} for row in map(json.loads, lines)), index=index)
    client.indices.refresh(index=index)
    return lambda: client.indices.delete(index=index)
