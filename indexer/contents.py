"""What an index holds: a passage's neighbours, and a description for those who search it."""

import re
import textwrap
from collections import Counter, defaultdict
from contextlib import suppress
from typing import Any

from rerank.errors import BackendError, InputError
from rerank.fields import TITLE_NAMES, key_named
from rerank.indexer import analysis
from rerank.indexer.holdings import source_path
from rerank.indexer.protocol import Index
from rerank.indexer.readers.rows import PassageData
from rerank.indexer.records import SENTENCE_MARK, Record
from rerank.indexer.sources import public_names

_MOST_NEIGHBOURS = 100  # on each side
_SAMPLE = 1_000
_KEYS, _VALUES, _TITLES, _SOURCES = 30, 10, 8, 20
_LONGEST_VALUE, _TITLE_WIDTH = 100, 60
_NOT_FILTERS = (*PassageData.PLACE_KEYS, "url", "link")


def with_neighbours(index: Index, identifier: str, before: int, after: int) -> list[Record]:
    """A sentence's id gives its record. A row has no neighbours."""
    if max(before, after) > _MOST_NEIGHBOURS:
        raise InputError(f"before and after must be at most {_MOST_NEIGHBOURS}.")
    ids = [identifier, re.sub(rf"{SENTENCE_MARK}\d+$", "", identifier)]
    if not (record := max(index.find(ids=ids), key=lambda one: len(one.id), default=None)):
        raise InputError(f"No record has the id {identifier!r}. Take an id from a recent search.")
    if (origin := record.origin) and origin.kind == "passage":
        numbers = range(origin.number - before, origin.number + after + 1)
        found = index.find(terms=[analysis.passage_term(origin, number) for number in numbers])
        own = [one for one in found if one.origin and one.origin.version == origin.version]
        return sorted(own, key=lambda one: one.origin or origin) or [record]
    name = record.metadata.get("document")
    if origin or not isinstance(name, str):
        return [record]
    # Earlier releases did not number passages, and an export does not keep the numbers.
    found = index.find(terms=[analysis.filter_term("document", name)])
    own = sorted((one for one in found if source_path(one) == source_path(record)), key=_place)
    at = next((at for at, one in enumerate(own) if one.id == record.id), None)
    return [record] if at is None else own[max(0, at - before) : at + after + 1]


def _place(record: Record) -> list[int]:
    places = (record.metadata.get(key) for key in ("page", "line"))
    return [place if isinstance(place, int) else 0 for place in places]


def description(index: Index) -> dict[str, Any]:
    """All but the counts and the sources is from a sample."""
    total, sample = index.info()["records"], index.sample(_SAMPLE)
    values: dict[str, Counter[str]] = defaultdict(Counter)
    for record in sample:
        for key, value in analysis.filter_pairs(record):
            if key not in _NOT_FILTERS and 0 < len(value) <= _LONGEST_VALUE:
                values[key][value] += 1
    keys = sorted(values, key=lambda key: -values[key].total())[:_KEYS]
    titles = list(dict.fromkeys(record.title for record in sample if record.title))
    titles = titles or list(dict.fromkeys(filter(None, map(_in_place_of_title, sample))))
    titles = [title for title in titles if title[-1] in "?？؟"] or titles
    return {
        "index": index.name,
        "records": total,
        "documents": len(values["document"]) or None if total <= _SAMPLE else None,
        "sources": _source_names(index),
        "filters": {key: [value for value, _ in values[key].most_common(_VALUES)] for key in keys},
        "titles": titles[:: max(1, len(titles) // _TITLES)][:_TITLES],
    }


def _in_place_of_title(record: Record) -> str:
    title = record.metadata.get(key_named(list(record.metadata), TITLE_NAMES) or "")
    words = title if isinstance(title, str) else record.text
    return next(iter(textwrap.wrap(words[:200], _TITLE_WIDTH)), "").strip()


def _source_names(index: Index) -> list[str]:
    with suppress(BackendError):  # credentials that may only read do not show them
        return public_names(index.sources())[:_SOURCES]
    return []
