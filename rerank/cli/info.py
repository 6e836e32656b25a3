from typing import Any

import click

from rerank.cli import options
from rerank.cli.terminal import printable
from rerank.settings import load_settings


@click.command()
@options.index_options
@options.json_option
def info(as_json: bool, **flags: Any) -> None:
    """Show where an index is, and how much it holds."""
    from rerank.cli.json_output import print_json
    from rerank.search import Searcher

    facts = Searcher(load_settings(**flags)).info()
    if as_json:
        print_json(facts)
        return
    for name, value in facts.items():
        if isinstance(value, dict):
            value = ", ".join(f"{path} ({kind})" for path, kind in value.items())
        elif isinstance(value, bool):
            value = "yes" if value else "no"
        elif isinstance(value, int):
            value = f"{value:,}"
        click.echo(printable(f"{name.replace('_', ' '):<11} {value}"))
