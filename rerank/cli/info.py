from typing import Any

import click

from rerank.cli import options
from rerank.cli.terminal import print_json, printable
from rerank.errors import RerankError
from rerank.settings import Settings


@click.command()
@options.index
@options.as_json
def info(as_json: bool, **flags: Any) -> None:
    """Show the model, and what an index holds."""
    searcher = options.searcher_of(**flags)
    model = {"model": searcher.settings.model, "engine": _engine(searcher.settings)}
    if as_json:
        print_json(searcher.info() | model)
    else:
        _print(model)  # first, so that it shows where there is no index
        _print(searcher.info())


def _engine(settings: Settings) -> str:
    from rerank.scorers.loading import engine_name

    try:
        return "none" if settings.model == "none" else engine_name(settings.model, settings.device)
    except RerankError as error:  # the index can be described all the same
        return f"none: {error}"


def _print(facts: dict[str, Any]) -> None:
    for name, value in facts.items():
        if isinstance(value, dict):
            value = ", ".join(f"{path} ({kind})" for path, kind in value.items())
        elif isinstance(value, bool):
            value = "yes" if value else "no"
        elif isinstance(value, int):
            value = f"{value:,}"
        click.echo(printable(f"{name.replace('_', ' '):<11} {value}"))
