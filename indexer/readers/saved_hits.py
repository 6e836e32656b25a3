"""Hits that were saved to a file, whole: unlike rows, they keep `_score` and their envelope."""

import re
from typing import IO, Any

from rerank.errors import InputError
from rerank.indexer.limits import MAX_NESTING, MAX_SAVED_HITS_CHARACTERS
from rerank.indexer.readers.decoding import DecodedText, peekable
from rerank.indexer.readers.json_stream import DECODER
from rerank.indexer.readers.rows import InputFile
from rerank.indexer.values import plain

_NOT_BLANK = re.compile(r"\S")


def read_saved_hits(stream: IO[bytes], name: str) -> list[Any]:
    """Read a search response, a JSON array, or JSON Lines."""
    text = DecodedText(peekable(stream), InputFile(name))
    values = _values(text.whole(MAX_SAVED_HITS_CHARACTERS), name)
    value = values[0] if len(values) == 1 else values
    if isinstance(value, dict) and "hits" in value:
        value = value["hits"].get("hits", []) if isinstance(value["hits"], dict) else value["hits"]
    elif isinstance(value, dict) and "error" in value and "status" in value:
        raise InputError(f"{name} holds a server's error, not hits: {str(value['error'])[:300]}")
    try:
        return [plain(hit) for hit in (value if isinstance(value, list) else [value])]
    except InputError as error:
        raise InputError(f"A hit in {name} cannot be read: {error}.") from None


def _values(text: str, name: str) -> list[Any]:
    values, at = [], 0
    try:
        while start := _NOT_BLANK.search(text, at):
            value, at = DECODER.raw_decode(text, start.start())
            values.append(value)
    except RecursionError:
        raise InputError(f"{name} is nested deeper than the limit of {MAX_NESTING}.") from None
    except ValueError as error:
        raise InputError(
            f"{name} is not valid JSON ({error}). Give a search response, an array or JSON Lines."
        ) from None
    return values
