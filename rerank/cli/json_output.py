"""JSON on standard output: UTF-8 whatever the locale, and harmless to a terminal."""

import json
import re
import sys
from collections.abc import Iterable
from typing import Any

# Controls, bidirectional overrides, surrogates, and what some readers take for a line end.
_ESCAPED = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def print_json(value: Any) -> None:
    _write([json.dumps(value, ensure_ascii=False, indent=2)])


def print_json_lines(values: Iterable[Any]) -> None:
    _write(map(json.JSONEncoder(ensure_ascii=False).encode, values))


def _write(texts: Iterable[str]) -> None:
    for text in texts:
        escaped = _ESCAPED.sub(lambda found: f"\\u{ord(found[0]):04x}", text)
        sys.stdout.buffer.write(f"{escaped}\n".encode())
    sys.stdout.buffer.flush()
