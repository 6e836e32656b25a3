"""The `filter_path` parameter. On the server it would strip the text and scores that we need."""

import re
from fnmatch import fnmatchcase
from typing import Any

_Paths = set[tuple[str, ...]]
_GONE = object()
_UNESCAPED_DOT = re.compile(r"(?<!\\)\.")


def matches(pattern: str, name: str) -> bool:
    """Only `*` is special in Elasticsearch's patterns."""
    if "*" not in pattern:
        return pattern == name
    return fnmatchcase(name, pattern.replace("[", "[[]").replace("?", "[?]"))


def filtered(reply: dict[str, Any], filter_path: str, *, is_opensearch: bool = False) -> Any:
    patterns = [pattern.strip() for pattern in filter_path.split(",") if pattern.strip()]
    excluded = {_steps(p[1:]) for p in patterns if p.startswith("-")}
    included = {_steps(p) for p in patterns if not p.startswith("-")}
    result: Any = reply
    for paths, keep in ((excluded, False), (included, True)):
        if paths and result is not _GONE:
            result = _filter(result, paths, keep, is_opensearch)
    return {} if result is _GONE else result


def _steps(pattern: str) -> tuple[str, ...]:
    """A dot after a backslash is part of a key."""
    return tuple(step.replace("\\.", ".") for step in _UNESCAPED_DOT.split(pattern))


def _filter(value: Any, paths: _Paths, keep: bool, is_opensearch: bool) -> Any:
    """Keep, or drop, what the paths lead to. A container that ends up empty goes too."""
    if () in paths:
        return value if keep else _GONE
    if is_opensearch and paths and value in ([], {}):  # even one that was empty before
        return _GONE
    if not paths or not value or not isinstance(value, dict | list):
        return _GONE if keep else value
    if isinstance(value, list):
        items = (_filter(item, paths, keep, is_opensearch) for item in value)
        return [item for item in items if item is not _GONE] or _GONE
    members = (
        (key, _filter(item, _past(key, paths), keep, is_opensearch)) for key, item in value.items()
    )
    return {key: item for key, item in members if item is not _GONE} or _GONE


def _past(key: str, paths: _Paths) -> _Paths:
    """What is left of each path after stepping into a key. `**` stands for any number of keys."""
    left = set()
    for path in paths:
        steps = path
        while len(steps) > 1 and steps[0] == "**":
            left.add(steps)
            steps = steps[1:]
        if matches(steps[0], key):
            left.add(steps[1:])
    return left
