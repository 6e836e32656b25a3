"""What happened to one request, for its reply's headers and for the metrics."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

_NOTICE_CHARACTERS = 1_000  # well within the header buffer of a reverse proxy


@dataclass
class Trace:
    seconds: dict[str, float] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)
    # For each search or ranking, why it was not re-ranked, or None if it was.
    outcomes: list[str | None] = field(default_factory=list)
    fallbacks: dict[str, str] = field(default_factory=dict)  # why each stage was left out

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Time a stage, less any other stage that runs inside it."""
        started = time.perf_counter() - sum(self.seconds.values())
        try:
            yield
        finally:
            own = time.perf_counter() - sum(self.seconds.values()) - started
            self.seconds[name] = self.seconds.get(name, 0) + own

    def headers(self) -> dict[str, str]:
        headers = {}
        if self.outcomes:
            said = [f"skipped; reason={why}" if why else "reranked" for why in self.outcomes]
            headers["X-Rerank"] = ", ".join(said)
        if self.seconds:
            stages = (f"{name};dur={1000 * spent:.2f}" for name, spent in self.seconds.items())
            headers["Server-Timing"] = ", ".join(stages)
        if self.notices:
            escaped = " ".join(dict.fromkeys(self.notices)).encode("unicode_escape").decode()
            headers["X-Rerank-Notice"] = escaped[:_NOTICE_CHARACTERS].strip()
        return headers


# Not an argument, since `Searcher` stands between the route and the scoring that it records.
current_trace: ContextVar[Trace] = ContextVar("current_trace")
