"""What happened to one request, for its reply's headers, the metrics and OpenTelemetry."""

import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import quote

from opentelemetry import propagate
from opentelemetry import trace as otel

_NOTICE_CHARACTERS = 1_000  # well within the header buffer of a reverse proxy

_tracer = otel.get_tracer("rerank")


class Names(NamedTuple):
    model: str = "none"
    profile: str = "none"


@dataclass
class Trace:
    names: Names = field(default_factory=Names)  # of what ranks this request
    seconds: dict[str, float] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)
    # For each search or ranking, why it was not re-ranked, or None if it was.
    outcomes: list[str | None] = field(default_factory=list)
    fallbacks: list[tuple[str, str]] = field(default_factory=list)  # each stage left out, and why

    @contextmanager
    def stage(self, name: str, span: str = "") -> Iterator[None]:
        """Time a stage, less any other stage that runs inside it."""
        started = time.perf_counter() - sum(self.seconds.values())
        is_traced = otel.get_current_span().is_recording()
        try:
            with _tracer.start_as_current_span(span or name) if is_traced else nullcontext():
                yield
        finally:
            own = time.perf_counter() - sum(self.seconds.values()) - started
            self.seconds[name] = self.seconds.get(name, 0) + own

    def headers(self) -> dict[str, str]:
        headers = {}
        if self.outcomes:
            said = [f"skipped; reason={why}" if why else "reranked" for why in self.outcomes]
            headers["X-Rerank"] = ", ".join(said)
            headers["X-Rerank-Model"], headers["X-Rerank-Profile"] = map(quote, self.names)
        if self.seconds:
            stages = (f"{name};dur={1000 * spent:.2f}" for name, spent in self.seconds.items())
            headers["Server-Timing"] = ", ".join(stages)
        if self.notices:
            escaped = " ".join(dict.fromkeys(self.notices)).encode("unicode_escape").decode()
            headers["X-Rerank-Notice"] = escaped[:_NOTICE_CHARACTERS].strip()
        return headers

    def describe_span(self) -> None:
        if (span := otel.get_current_span()).is_recording() and self.outcomes:
            span.set_attribute("rerank.outcomes", [why or "reranked" for why in self.outcomes])
            span.set_attribute("rerank.fallbacks", [": ".join(one) for one in self.fallbacks])
            span.set_attributes({f"rerank.{k}": name for k, name in self.names._asdict().items()})


def request_span(route: str, headers: Mapping[str, str]) -> AbstractContextManager[object]:
    """Continue the web framework's span if it has begun one, or else the caller's trace."""
    if isinstance(otel.get_tracer_provider(), otel.ProxyTracerProvider):  # none is set up
        return nullcontext()
    parent = None if otel.get_current_span().is_recording() else propagate.extract(headers)
    return _tracer.start_as_current_span(f"rerank {route}", parent)


def span_headers() -> dict[str, str]:
    """Return the headers that put the cluster's spans under ours."""
    headers: dict[str, str] = {}
    if otel.get_current_span().is_recording():
        propagate.inject(headers)
    return headers


# Not an argument, since `Searcher` stands between the route and the scoring that it records.
current_trace: ContextVar[Trace] = ContextVar("current_trace")
