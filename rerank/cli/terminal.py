"""Writing to a terminal, where users' text must stay text."""

import re

import click

# Control characters, bidirectional overrides, and surrogates, which no encoding can write.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    return _UNPRINTABLE.sub("\ufffd", text.replace("\r\n", "\n"))


def say(message: str) -> None:
    """Write to stderr: stdout carries results alone."""
    click.echo(printable(message), err=True)
