"""Today's public names, arguments, flags, settings and routes, a line each.

`fixtures/documented-v3.txt` has those that release 3's user docs show, in the same form.
"""

import dataclasses
import inspect

import click

import rerank
from rerank.cli import main
from rerank.settings import Settings


def _arguments(name, function):
    yield name
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for position, parameter in enumerate(parameters):
        yield f"{name} takes {parameter.name}"
        if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD:
            yield f"{name} takes {parameter.name} at {position}"


def _python():
    for name in rerank.__all__:
        value = getattr(rerank, name)
        if not inspect.isclass(value):
            yield from _arguments(name, value)
        elif issubclass(value, Exception):
            yield from (f"{name} is {base.__name__}" for base in value.__mro__)
        else:
            yield name
            for member, function in inspect.getmembers(value, inspect.isfunction):
                yield from _arguments(f"{name}.{member}".removesuffix(".__init__"), function)


def flags():
    context = click.Context(main)
    for name in main.list_commands(context):
        for parameter in main.get_command(context, name).params:
            is_option = isinstance(parameter, click.Option)
            own = [*parameter.opts, *parameter.secondary_opts] if is_option else ["ARGUMENT"]
            yield from ((name, flag) for flag in own)


def _adapters():
    from rerank.integrations.haystack import RerankRanker
    from rerank.integrations.langchain import RerankCompressor
    from rerank.integrations.llama_index import RerankPostprocessor

    yield from _arguments("RerankRanker", RerankRanker.__init__)
    yield from _arguments("RerankRanker.run", RerankRanker.run)
    for adapter in (RerankCompressor, RerankPostprocessor):
        yield from (f"{adapter.__name__} takes {name}" for name in adapter.model_fields)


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
    return {*_python(), *_adapters(), *_routes(), *commands, *settings}
