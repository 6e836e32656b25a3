"""Writing to a terminal, where users' text must stay text."""

import io
import json
import sys
from collections.abc import Iterable
from typing import Any

import click

from rerank.text.controls import CONTROL, escaped


def printable(text: str) -> str:
    return CONTROL.sub("\ufffd", text.replace("\r\n", "\n")).replace("\r", "\ufffd")


def results_console(**options: Any) -> Any:
    """Return a rich console for stdout. rich is imported late, so that `--help` stays quick."""
    from rich.console import Console

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # the locale may have no Chinese
    return Console(highlight=False, **options)


def say(*messages: str) -> None:
    """Write to stderr: stdout carries results alone."""
    for message in messages:
        click.echo(printable(message), err=True)


def print_json(value: Any) -> None:
    print_json_lines([value], indent=2)


def print_json_lines(values: Iterable[Any], indent: int | None = None) -> None:
    """In UTF-8, whatever the locale."""
    for text in map(json.JSONEncoder(ensure_ascii=False, indent=indent).encode, values):
        sys.stdout.buffer.write(f"{escaped(text)}\n".encode())
    sys.stdout.buffer.flush()
