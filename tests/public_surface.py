"""The public names, arguments, flags and settings, a line each.

After adding to them: python -m tests.public_surface >> tests/fixtures/public-surface.txt
"""

import dataclasses
import inspect
from pathlib import Path

import click

import rerank
from rerank.cli import main
from rerank.settings import Settings

PINNED = Path(__file__).parent / "fixtures/public-surface.txt"


def _arguments(name, function):
    yield name
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        place = "keyword" if parameter.kind >= parameter.KEYWORD_ONLY else position
        yield f"{name} takes {parameter.name} at {place}"
        if parameter.default is not parameter.empty:
            yield f"{name} defaults {parameter.name} to {parameter.default!r}"


def _python():
    for name in rerank.__all__:
        value = getattr(rerank, name)
        if not inspect.isclass(value):
            yield from _arguments(name, value)
        elif issubclass(value, Exception):
            yield from (f"{name} is {base.__name__}" for base in value.__mro__[1:-2])
        elif dataclasses.is_dataclass(value):
            yield from (f"{name}.{field.name}" for field in dataclasses.fields(value))
        else:
            for member, function in inspect.getmembers(value, inspect.isfunction):
                constructed = member == "__init__" and name not in ("Ranking", "Scorer")
                if constructed or (member[0] != "_" and member in vars(value)):
                    yield from _arguments(f"{name}.{member}", function)


def flags():
    context = click.Context(main)
    for name in main.list_commands(context):
        for parameter in main.get_command(context, name).params:
            is_option = isinstance(parameter, click.Option)
            own = [*parameter.opts, *parameter.secondary_opts] if is_option else ["ARGUMENT"]
            yield from ((name, flag) for flag in own)


def surface():
    settings = [f"setting {field.name}" for field in dataclasses.fields(Settings)]
    return {*_python(), *(f"rerank {name} {flag}" for name, flag in flags()), *settings}


if __name__ == "__main__":
    for line in sorted(surface() - set(PINNED.read_text().splitlines())):
        print(line)
