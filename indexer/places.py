"""Where in its file a part of a stored passage is."""

import re
from collections.abc import Mapping
from typing import Any


def line_at(metadata: Mapping[str, Any], offset: int) -> int | None:
    """Return the line of the block that holds this offset into the passage's whole text."""
    if not isinstance(first := metadata.get("line"), int):
        return None
    starts = re.findall(r"(\d{1,9}):(\d{1,9})", str(metadata.get("lines", "")))
    return next((int(line) for start, line in reversed(starts) if int(start) <= offset), first)


def source_at(metadata: Mapping[str, Any], offset: int) -> str:
    source = str(metadata.get("source", ""))
    path, _, line = source.rpartition(":")
    return f"{path}:{line_at(metadata, offset)}" if line == str(metadata.get("line")) else source
