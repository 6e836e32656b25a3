from typing import Any

import click

from rerank.cli import options
from rerank.settings import load_settings


@click.command()
@options.index_options
@options.field_option
def export(**flags: Any) -> None:
    """Print every record as JSON Lines.

    `rerank index` reads the output back as the same records.

    \b
    rerank export --index faq > faq.jsonl
    """
    from rerank.cli.json_output import print_json_lines
    from rerank.search.searcher import Searcher

    print_json_lines(Searcher(load_settings(**flags)).export())
