"""A progress bar on stderr, shown only on a terminal."""

import contextlib
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.markup import escape
from rich.progress import Progress


@contextlib.contextmanager
def progress_bar(title: str, total: int, *, completed: int = 0) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances the bar."""
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task(escape(title), total=total, completed=completed)
        yield lambda steps: progress.advance(task, steps)
