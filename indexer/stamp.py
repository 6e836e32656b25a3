"""The stamp that marks an index as rerank's own, and says which format it has.

An embedded index keeps it in its manifest, and one on a server in its mapping's `_meta`.
"""

import os
import re
from collections.abc import Mapping
from typing import Any

from rerank.errors import BackendError

# jieba's search mode on Simplified Han runs; for all else lower case, accents folded, English
# stop words and English stems. Any change to what a text's terms are needs a new name.
ANALYSER = "english-jieba-1"
# Every format that this code reads and updates. A new index gets the last.
FORMATS: list[dict[str, Any]] = [{"format": 1, "analyser": ANALYSER}]

_CONCRETE_NAME = re.compile(r".+-rerank-[0-9a-f]{12}")


def is_known(stamp: Mapping[str, Any]) -> bool:
    return {key: stamp.get(key) for key in ("format", "analyser")} in FORMATS


def format_of(name: str, stamp: Mapping[str, Any]) -> dict[str, Any]:
    """Return the entry of FORMATS that a stamp names. Refuse any other."""
    if not is_known(stamp):
        known = " or ".join(f"{one['format']} and {one['analyser']!r}" for one in FORMATS)
        raise BackendError(
            f"The index {name!r} has format {stamp.get('format')} and analyser "
            f"{stamp.get('analyser')!r}; this rerank reads format {known}. "
            "Upgrade rerank, or use another index name."
        )
    return {"format": stamp["format"], "analyser": stamp["analyser"]}


def new_server_stamp(name: str) -> dict[str, Any]:
    """`index` is the new concrete index behind the alias `name`. A user's clone has another."""
    return FORMATS[-1] | {"name": name, "index": f"{name}-rerank-{os.urandom(6).hex()}"}


def stamp_of(index: Mapping[str, Any]) -> dict[str, Any]:
    """Read a server's description of an index. One that rerank did not create gives {}."""
    stamp = index.get("mappings", {}).get("_meta", {}).get("rerank")
    return stamp if isinstance(stamp, dict) else {}


def is_stamped_name(concrete: str) -> bool:
    """Whether this can be a stamp's `index`, which is all of the stamp that a hit shows."""
    return _CONCRETE_NAME.fullmatch(concrete) is not None
