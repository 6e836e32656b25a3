"""The stamp that marks an index as rerank's own, and says which format it has.

An embedded index keeps it in its manifest, and one on a server in its mapping's `_meta`.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from rerank.errors import BackendError, InputError
from rerank.indexer.vectors import Encoding

# Every format that this code reads and updates. A new index gets the last. Any change to what a
# text's terms are needs a new one.
FORMATS: list[dict[str, Any]] = [
    # jieba's search mode on Simplified Han runs; for all else lower case, accents folded, English
    # stop words and English stems.
    {"format": 1, "analyser": "english-jieba-1"},
    # Also whole codes, and kana. It may have vectors.
    {"format": 2, "analyser": "english-jieba-2"},
    # Also words with a soft hyphen, radicals in place of characters, and spaced-out Chinese.
    {"format": 3, "analyser": "english-jieba-3"},
    # Also `word_forms`, for the languages in the stamp's `stems`, and each record's folders.
    {"format": 4, "analyser": "english-jieba-4"},
]

_OF_THE_CONTENT = ("format", "analyser", "stems", "vectors", "vector_search")
_NAME = re.compile(r"[^\W_][\w.+@-]*")
_NAME_BYTES = 200  # leaves room, within 255, for the suffixes that both backends add
_CONCRETE_NAME = re.compile(r".+-rerank-[0-9a-f]{12}")


def is_known(stamp: Mapping[str, Any]) -> bool:
    return {key: stamp.get(key) for key in ("format", "analyser")} in FORMATS


def checked(name: str, stamp: Mapping[str, Any]) -> dict[str, Any]:
    """Return what a stamp says of the index's content. Refuse a format that is not known."""
    if not is_known(stamp):
        known = " or ".join(f"{one['format']} and {one['analyser']!r}" for one in FORMATS)
        raise BackendError(
            f"The index {name!r} has format {stamp.get('format')} and analyser "
            f"{stamp.get('analyser')!r}; this rerank reads format {known}. "
            "Upgrade rerank, or use another index name."
        )
    return {key: stamp[key] for key in _OF_THE_CONTENT if key in stamp}


def new_stamp(encoding: Encoding | None, stems: Sequence[str] = ()) -> dict[str, Any]:
    vectors = {"vectors": asdict(encoding)} if encoding else {}
    return FORMATS[-1] | {"stems": list(stems)} | vectors


def is_like(stamp: Mapping[str, Any], new: Mapping[str, Any]) -> bool:
    is_searched_alike = all(stamp.get(key) == new[key] for key in ("format", "stems"))
    return is_searched_alike and Encoding.of(stamp) == Encoding.of(new)


def check_encoding(name: str, stamp: Mapping[str, Any], encoding: Encoding | None) -> None:
    if Encoding.of(stamp) != encoding:
        raise BackendError(
            f"Another run has just changed the vectors of the index {name!r}. Nothing was "
            "changed by this one: load the records again."
        )


def facts_of(stamp: Mapping[str, Any]) -> dict[str, Any]:
    """Return what `info` says of a stamp."""
    facts = {key: stamp[key] for key in ("format", "analyser", "vector_search") if key in stamp}
    if stamp.get("stems"):
        facts["stems"] = ", ".join(["en", *stamp["stems"]])
    if encoding := Encoding.of(stamp):
        facts |= encoding.facts()
    if stamp["format"] < FORMATS[-1]["format"]:
        facts["upgrade"] = (
            "To find more ways of writing a word, move it to the latest format with: "
            "rerank index --no-vectors (or --vectors, to add those too)"
        )
    return facts


def stamp_of(index: Mapping[str, Any]) -> dict[str, Any]:
    """Read a server's description of an index. One that rerank did not create gives {}."""
    stamp = index.get("mappings", {}).get("_meta", {}).get("rerank")
    return stamp if isinstance(stamp, dict) else {}


def is_stamped_name(concrete: str) -> bool:
    """Whether this can be a stamp's `index`, which is all of the stamp that a hit shows."""
    return _CONCRETE_NAME.fullmatch(concrete) is not None


def check_name(name: str) -> None:
    """It must be valid in Elasticsearch, and safe as a folder's name."""
    if not (_NAME.fullmatch(name) and name == name.lower() and len(name.encode()) <= _NAME_BYTES):
        raise InputError(
            f"{name[:80]!r} cannot name an index. Use up to {_NAME_BYTES} bytes of lower-case "
            "letters, digits, '-', '_' and '.', starting with a letter or a digit."
        )
