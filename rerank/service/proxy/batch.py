"""The searches of one `_search` or `_msearch` request, each with its plan or its reason."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from rerank.elastic.cursors import from_the_top, our_cursor
from rerank.elastic.planning import LeaveAloneError, Plan, plan_search
from rerank.elastic.wire import dump, json_object
from rerank.service.config import MAX_SEARCHES
from rerank.settings import Settings


@dataclass
class Batch:
    whole: bytes  # what to send if nothing is re-ranked
    plans: dict[int, Plan] = field(default_factory=dict)
    reasons: dict[int, str] = field(default_factory=dict)
    # An _msearch's two lines for each search, as the cluster may see them.
    headers: list[bytes] = field(default_factory=list)
    bodies: list[bytes] = field(default_factory=list)

    def plan(self, key: int, parameters: Mapping[str, str], body: Any, settings: Settings) -> None:
        try:
            self.plans[key] = plan_search(parameters, body, settings)
        except LeaveAloneError as reason:
            self.reasons[key] = str(reason)


def one_search(
    raw: bytes, is_json: bool, parameters: Mapping[str, str], settings: Settings
) -> Batch:
    body = json_object(raw) if is_json else None
    batch = Batch(_for_cluster(raw, parameters, body))
    batch.plan(0, parameters, body, settings)
    return batch


def many_searches(
    raw: bytes, is_json: bool, parameters: Mapping[str, str], settings: Settings
) -> Batch:
    if raw.count(b"\n") > 2 * MAX_SEARCHES + 1:
        return Batch(raw, reasons={0: "too-many-searches"})
    *lines, rest = raw.split(b"\n")
    if len(lines) % 2 and not lines[-1].strip():
        lines.pop()
    # Servers disagree on whether an empty first line is a header.
    if not is_json or rest or not lines or len(lines) % 2 or not lines[0]:
        return Batch(raw, reasons={0: "not-json"})
    batch = Batch(raw)
    shared = {name: value for name, value in parameters.items() if name.startswith("rerank_")}
    for key, (header_line, body_line) in enumerate(zip(lines[::2], lines[1::2], strict=True)):
        header, body = json_object(header_line.strip()) or {}, json_object(body_line)
        own = {name: str(header.pop(name)) for name in list(header) if name.startswith("rerank_")}
        batch.headers.append(dump(header) if own else header_line or b"{}")
        batch.bodies.append(_for_cluster(body_line, {}, body))
        batch.plan(key, shared | own, body, settings)
    pairs = zip(batch.headers, batch.bodies, strict=True)
    batch.whole = b"".join(b"%s\n%s\n" % pair for pair in pairs)
    return batch


def _for_cluster(raw: bytes, parameters: Mapping[str, str], body: Any) -> bytes:
    return dump(from_the_top(body)) if body and our_cursor(parameters, body) else raw
