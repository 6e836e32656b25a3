"""A team's search body, with placeholders for the question, its vector and other columns."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rerank.errors import InputError
from rerank.fields import leaves
from rerank.proxy.wire import json_object

QUESTION, VECTOR = ("query", "question"), "vector"
_PLACEHOLDER = re.compile(r"\{\{\s*([\w.@ -]+?)\s*\}\}")


class Template:
    def __init__(self, path: Path) -> None:
        try:
            self._body = json_object(path.read_bytes())
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from None
        found = (_PLACEHOLDER.findall(own) for _, own in leaves(self._body) if type(own) is str)
        self.names = list(dict.fromkeys(name for names in found for name in names))
        if not {*QUESTION, VECTOR} & set(self.names):
            raise InputError(
                f"{path} must be a search's JSON body, with the question's place marked inside "
                'quotes, as in {"query": {"match": {"title": "{{query}}"}}}.'
            )
        self.columns = [name for name in self.names if name not in QUESTION]

    def filled(self, question: str, values: Mapping[str, Any]) -> Any:
        """The body is parsed first, so no value can change what is around it."""
        return _filled(self._body, {**values, **dict.fromkeys(QUESTION, question)})


def _filled(part: Any, values: Mapping[str, Any]) -> Any:
    if isinstance(part, dict):
        return {key: _filled(inner, values) for key, inner in part.items()}
    if isinstance(part, list):
        return [_filled(inner, values) for inner in part]
    if not isinstance(part, str):
        return part
    if whole := _PLACEHOLDER.fullmatch(part):
        return values[whole[1]]
    return _PLACEHOLDER.sub(lambda found: _as_text(values[found[1]]), part)


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
