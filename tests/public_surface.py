"""The public names, arguments, attributes, flags, settings and routes, a line each.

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


def _attributes():
    for kind in (rerank.RankedHit, rerank.Ranking, rerank.Searcher):
        members = inspect.getmembers(kind, lambda member: isinstance(member, property))
        yield from (f"{kind.__name__}.{name}" for name, _ in members)
    yield from (f"Ranking.{name}" for name in vars(rerank.Ranking("", [])) if name[0] != "_")


def _adapters():
    from rerank.integrations.haystack import RerankRanker
    from rerank.integrations.langchain import RerankCompressor
    from rerank.integrations.llama_index import RerankPostprocessor

    yield from _arguments("RerankRanker", RerankRanker.__init__)
    yield from _arguments("RerankRanker.run", RerankRanker.run)
    for adapter in (RerankCompressor, RerankPostprocessor):
        yield from (f"{adapter.__name__} takes {name}" for name in adapter.__annotations__)


def _routes():
    from rerank.service.app import create_app
    from rerank.service.config import ServiceConfig

    for path, methods in create_app(ServiceConfig(Settings())).openapi()["paths"].items():
        for method, operation in methods.items():
            yield (route := f"{method.upper()} {path}")
            body = operation.get("requestBody", {}).get("content", {}).get("application/json", {})
            names = [parameter["name"] for parameter in operation.get("parameters", ())]
            names += body.get("schema", {}).get("properties", ())
            yield from (f"{route} takes {name}" for name in names)


def surface():
    settings = [f"setting {field.name}" for field in dataclasses.fields(Settings)]
    commands = [f"rerank {name} {flag}" for name, flag in flags()]
    return {*_python(), *_attributes(), *_adapters(), *_routes(), *commands, *settings}


if __name__ == "__main__":
    for line in sorted(surface() - set(PINNED.read_text().splitlines())):
        print(line)
