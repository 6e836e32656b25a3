"""The progress bars of the hub's client and of transformers."""

import contextlib
import importlib
import sys
from collections.abc import Iterator
from typing import Any


@contextlib.contextmanager
def library_bars_hidden() -> Iterator[None]:
    """They are for a terminal, and would litter a log."""
    with contextlib.ExitStack() as restore:
        if not (sys.stderr and sys.stderr.isatty()):
            hub: Any = importlib.import_module("huggingface_hub.utils")

            if (own := sys.modules.get("transformers")) and own.logging.is_progress_bar_enabled():
                own.logging.disable_progress_bar()  # which covers the hub's
                restore.callback(own.logging.enable_progress_bar)
            elif not hub.are_progress_bars_disabled():
                hub.disable_progress_bars()
                restore.callback(hub.enable_progress_bars)
        yield
