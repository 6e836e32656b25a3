"""Writing to a terminal, where users' text must stay text."""

import io
import re
import sys
from typing import Any

import click

# Control characters, bidirectional overrides, and surrogates, which no encoding can write.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    return _UNPRINTABLE.sub("\ufffd", text.replace("\r\n", "\n"))


def results_console(**options: Any) -> Any:
    """Return a rich console for stdout. rich is imported late, so that `--help` stays quick."""
    from rich.console import Console

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # the locale may have no Chinese
    return Console(highlight=False, **options)


def say(message: str) -> None:
    """Write to stderr: stdout carries results alone."""
    click.echo(printable(message), err=True)
