"""A progress bar on stderr, shown only on a terminal."""

import contextlib
import contextvars
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

T = TypeVar("T")

_shown: contextvars.ContextVar[Any] = contextvars.ContextVar("progress", default=None)


@contextlib.contextmanager
def progress_bar(
    title: str, total: int | None, *, completed: int = 0
) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances the bar. A bar inside another is drawn below it."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield lambda _: None
        return
    from rich.console import Console  # late, as a question needs no bar
    from rich.markup import escape
    from rich.progress import Progress

    with contextlib.ExitStack() as stack:
        if not (progress := _shown.get()):
            progress = stack.enter_context(Progress(console=Console(stderr=True), transient=True))
            stack.callback(_shown.reset, _shown.set(progress))
        task = progress.add_task(escape(title), total=total, completed=completed)
        stack.callback(progress.remove_task, task)
        yield lambda steps: progress.advance(task, steps)


def timed_calls(
    title: str, function: Callable[..., T], arguments: Sequence[tuple[Any, ...]]
) -> tuple[list[T], list[float]]:
    """Make the calls one at a time, under a bar. Return their results, and each one's seconds."""
    results, seconds = [], []
    with progress_bar(title, len(arguments)) as advance:
        for given in arguments:
            started = time.perf_counter()
            results.append(function(*given))
            seconds.append(time.perf_counter() - started)
            advance(1)
    return results, seconds
