from typing import Any

import click

from rerank.cli import options
from rerank.cli.terminal import print_json_lines


@click.command()
@options.index
@options.field
def export(**flags: Any) -> None:
    """Print every record as JSON Lines.

    `rerank index` reads the output back as the same records.

    \b
    rerank export --index faq > faq.jsonl
    """
    print_json_lines(options.searcher_of(**flags).export())
