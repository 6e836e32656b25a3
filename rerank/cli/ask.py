from typing import TYPE_CHECKING, Any

import click

from rerank.cli import options
from rerank.cli.terminal import print_json

if TYPE_CHECKING:
    from rerank import Ranking, Reranker

_ASK_ARGUMENTS = ("top_n", "offset", "filters", "collapse", "min_relevance")


@click.command()
@click.argument("question")
@options.index
@options.count("--top", "top_n", default=5, help="Show N results. [default: 5]")
@options.pairs(
    "--filter",
    "filters",
    help="Metadata to match, such as folder=guides. A repeated key may match any of its values.",
)
@options.results
@options.fraction("--min-confidence", help="The least confidence of a sure answer. [default: 0.45]")
@options.count("--offset", type=click.IntRange(min=0), default=0, help="Skip N results.")
@click.option("--collapse", is_flag=True, help="Keep one sentence or passage of each document.")
@options.field
@options.retrieval
@options.model
def ask(question: str, explain: bool, as_json: bool, **flags: Any) -> None:
    """Answer a question from an index.

    \b
    rerank ask "how do I get the limescale out?" --filter product=kettle
    """
    from rerank.search.as_json import results_json

    asked = {name: flags.pop(name) for name in _ASK_ARGUMENTS}
    searcher = options.searcher_of(**flags)
    ranking = searcher.ask(question, **asked)
    show(ranking, searcher.reranker, results_json(ranking), explain, as_json, asked["offset"])


def show(
    ranking: "Ranking", reranker: "Reranker", reply: Any, explain: bool, as_json: bool, offset: int
) -> None:
    """`reply` is the ranking as the command's JSON."""
    from rerank.ranking.reranker import explain_hit

    if explain:
        for result, ranked in zip(reply["results"], ranking, strict=True):
            result["explanation"] = explain_hit(reranker, ranking, ranked)
    if as_json:
        return print_json(reply)
    from rerank.cli.printing import print_ranking  # late, as JSON has no need of rich

    print_ranking(ranking, reranker, reply, offset + 1)
