"""JSON on standard output: UTF-8 whatever the locale, and harmless to a terminal."""

import json
import sys
from collections.abc import Iterable
from typing import Any

from rerank.text.controls import escaped


def print_json(value: Any) -> None:
    _write([json.dumps(value, ensure_ascii=False, indent=2)])


def print_json_lines(values: Iterable[Any]) -> None:
    _write(map(json.JSONEncoder(ensure_ascii=False).encode, values))


def _write(texts: Iterable[str]) -> None:
    for text in texts:
        sys.stdout.buffer.write(f"{escaped(text)}\n".encode())
    sys.stdout.buffer.flush()
