"""The searches of one `_search` or `_msearch` request, each with its plan or its reason."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from rerank.proxy.cursors import from_the_top, our_cursor
from rerank.proxy.planning import LeaveAloneError, Plan, Target, plan_search
from rerank.proxy.wire import dump, json_object
from rerank.service.config import MAX_SEARCHES
from rerank.service.deployment import Ranker
from rerank.service.gateway.templates import as_template
from rerank.service.routing import Route
from rerank.settings import Settings

_INHERITED = ("rerank_", "search_pipeline")  # from an _msearch's URL


@dataclass
class Asked:
    index: str
    parameters: Mapping[str, str]
    body: dict[str, Any] | None  # None if it is not JSON. Of a template, what that renders
    raw: bytes  # what to send if it is not re-ranked
    header: bytes = b""  # the line before it in an _msearch, as the cluster may see it


class Setup(NamedTuple):
    """What holds for one search, on the indexes that it names."""

    settings: Settings
    target: Target
    ranker: Ranker


@dataclass
class Batch:
    route: Route
    searches: list[Asked]
    setups: list[Setup] = field(default_factory=list)
    plans: dict[int, Plan] = field(default_factory=dict)
    reasons: dict[int, str] = field(default_factory=dict)

    @classmethod
    def left_alone(cls, route: Route, raw: bytes, reason: str) -> "Batch":
        return cls(route, [Asked(route.indexes, {}, None, raw)], reasons={0: reason})

    @property
    def whole(self) -> bytes:
        """What to send if nothing is re-ranked."""
        return b"".join(
            b"%s\n%s\n" % (one.header, one.raw) if one.header else one.raw for one in self.searches
        )

    def plan(self) -> None:
        for key, one in enumerate(self.searches):
            settings, target, ranker = self.setups[key]
            needs = settings, ranker.reranker.cascade.profile.fields, target
            if one.body and our_cursor(one.parameters, one.body):
                body = from_the_top(one.body)
                one.raw = dump(as_template(body) if self.route.is_template else body)
            try:
                if key not in self.reasons:
                    self.plans[key] = plan_search(one.parameters, one.body, *needs)
            except LeaveAloneError as reason:
                self.reasons[key] = str(reason)


def read_batch(route: Route, raw: bytes, is_json: bool, parameters: Mapping[str, str]) -> Batch:
    if route.path == "/_search/scroll":
        return Batch.left_alone(route, raw, "scroll")
    if route.kind == "search":
        body = json_object(raw) if is_json else None
        return Batch(route, [Asked(route.indexes, parameters, body, raw)])
    *lines, rest = raw.split(b"\n")
    if len(lines) % 2 and not lines[-1].strip():
        lines.pop()
    # Servers disagree on whether an empty first line is a header.
    if not is_json or rest or not lines or len(lines) % 2 or not lines[0]:
        return Batch.left_alone(route, raw, "not-json")
    if len(lines) > 2 * MAX_SEARCHES:
        lines[::2] = [_split(line)[0] if b"rerank_" in line else line for line in lines[::2]]
        return Batch.left_alone(route, b"\n".join([*lines, b""]), "too-many-searches")
    shared = {name: value for name, value in parameters.items() if name.startswith(_INHERITED)}
    searches = []
    for first, second in zip(lines[::2], lines[1::2], strict=True):
        header, own, index = _split(first)
        searches.append(
            Asked(index or route.indexes, shared | own, json_object(second), second, header)
        )
    return Batch(route, searches)


def _split(line: bytes) -> tuple[bytes, dict[str, str], str]:
    """Return a header line without our parameters, those, and the index that it names."""
    header = json_object(line.strip()) or {}
    own = {name: str(header.pop(name)) for name in list(header) if name.startswith("rerank_")}
    index = header.get("index") or header.get("indices") or ""
    index = ",".join(map(str, index)) if isinstance(index, list) else str(index)
    pipeline = {name: str(header[name]) for name in header.keys() & {"search_pipeline"}}
    return dump(header) if own else line or b"{}", own | pipeline, index
