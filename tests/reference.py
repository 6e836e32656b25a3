"""Write the reference of commands and settings from the code: `python -m tests.reference`."""

import inspect
import json
import re
from collections import Counter
from pathlib import Path

import click

from rerank.cli import main
from rerank.settings import _OF_AN_INDEX, Settings

ROOT = Path(__file__).parents[1]
MARK = "<!-- Generated from here on, by python -m tests.reference -->\n"
SHARED_FROM = 3  # commands that have the same option


def table(header, rows):
    lines = [header, *([cell.replace("|", "\\|") for cell in row] for row in rows)]
    first, *others = (f"| {' | '.join(line)} |" for line in lines)
    return "\n".join([first, "|---" * len(header) + "|", *others])


def option_row(option, context):
    name, _ = option.get_help_record(context)
    meaning, _, default = option.help.partition("[default: ")
    return f"`{name}`", "required" if option.required else default.rstrip("]"), meaning.strip()


def commands():
    context, header = click.Context(main), ["option", "default", "meaning"]
    found = {name: main.get_command(context, name) for name in main.list_commands(context)}
    rows = {
        name: [
            option_row(option, context)
            for option in command.params
            if isinstance(option, click.Option) and not option.hidden
        ]
        for name, command in found.items()
    }
    counts = Counter(row for own in rows.values() for row in own)
    shared = [row for row, count in counts.items() if count >= SHARED_FROM]
    yield from ("## Shared options", table(header, shared))
    for name, command in found.items():
        about, _, examples = inspect.cleandoc(command.help).partition("\b\n")
        usage = " ".join(["rerank", name, *command.collect_usage_pieces(context)])
        yield from (f"## {name}", f"`{usage}`", about.strip())
        if examples:
            yield f"<!-- not run -->\n```sh\n{examples}\n```"
        if own := [row for row in rows[name] if row not in shared]:
            yield table(header, own)
        if flags := [re.match("`([a-z-]+)", row[0])[1] for row in rows[name] if row in shared]:
            yield f"[Shared options](#shared-options): {', '.join(f'`{f}`' for f in flags)}."


def settings():
    """A setting's meaning is its comment in the example file."""
    example = (ROOT / "configs/rerank.example.toml").read_text("utf-8")
    rows = []
    for name, meaning in re.findall(r"^(?:# )?(\w+) = .* # (.*)", example, re.M):
        default = getattr(Settings(), name)
        shown = "" if default in (None, ()) else f"`{json.dumps(default)}`"
        rows.append([f"`{name}`", shown, "yes" * (name in _OF_AN_INDEX), meaning])
    rows.append(["`indexes`", "", "", "the tables of [each index](#settings-for-each-index)"])
    yield from (
        "## Every setting",
        table(["setting", "default", "for each index", "meaning"], rows),
    )


def pages():
    for parts in (commands, settings):
        path = ROOT / f"docs/reference/{parts.__name__}.md"
        head, _, _ = path.read_text("utf-8").partition(MARK)
        yield path, "\n\n".join([head + MARK.strip(), *parts()]) + "\n"


if __name__ == "__main__":
    for path, text in pages():
        path.write_text(text, "utf-8")
