from typing import Any

import click

from rerank.cli import options
from rerank.settings import load_settings

_ASK_ARGUMENTS = ("top_n", "offset", "filters", "collapse", "min_relevance")


def _filters(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, list[str]]:
    filters: dict[str, list[str]] = {}
    for pair in given:
        key, equals, value = pair.partition("=")
        if not (key and equals):
            raise click.BadParameter(f"{pair!r} is not KEY=VALUE, such as product=kettle.")
        filters.setdefault(key, []).append(value)
    return filters


@click.command()
@click.argument("question")
@options.index_options
@options.field_option
@options.vector_field_option
@options.count("--top", "top_n", default=5, help="Show N results.  [default: 5]")
@options.count("--offset", type=click.IntRange(min=0), default=0, help="Skip N results.")
@options.depth_option
@click.option(
    "--filter",
    "filters",
    multiple=True,
    callback=_filters,
    metavar="KEY=VALUE",
    help="Metadata to match. Every key must match; a repeated key may match any of its values.",
)
@click.option("--collapse", is_flag=True, help="Keep one sentence or passage of each document.")
@options.fraction(
    "--min-confidence",
    help="The confidence from which an answer counts as one.  [default: a shipped value]",
)
@options.model_options
@options.result_options
def ask(question: str, explain: bool, as_json: bool, **flags: Any) -> None:
    """Answer a question from an index.

    \b
    rerank ask "how do I get the limescale out?" --filter product=kettle
    """
    from rerank.cli.showing import show
    from rerank.search.as_json import results_json
    from rerank.search.searcher import Searcher

    asked = {name: flags.pop(name) for name in _ASK_ARGUMENTS}
    searcher = Searcher(load_settings(**flags))
    ranking = searcher.ask(question, **asked)
    reply = results_json(ranking)
    show(
        ranking, searcher.reranker, reply, explain=explain, as_json=as_json, offset=asked["offset"]
    )
