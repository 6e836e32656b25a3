from typing import IO, TYPE_CHECKING, Any

import click

from rerank.cli import options
from rerank.settings import load_settings

if TYPE_CHECKING:
    from rerank.ranking.candidates import FirstStageKind


@click.command()
@click.argument("question")
@click.argument("file", type=click.File("rb"), default="-")
@click.option("--field", multiple=True, metavar="PATH", help="Where a hit's text is. Repeatable.")
@options.count("--top", help="Show N results.  [default: all]")
@click.option(
    "--first-stage",
    type=click.Choice(["bm25", "vector", "hybrid"]),
    default="bm25",
    show_default=True,
    help="What made the hits' scores.",
)
@options.model_options
@options.result_options
def rank(
    question: str,
    file: IO[bytes],
    top: int | None,
    min_relevance: float | None,
    first_stage: "FirstStageKind",
    explain: bool,
    as_json: bool,
    **flags: Any,
) -> None:
    """Re-rank hits that you already have.

    FILE, or standard input, holds a saved search response, a JSON array or JSON Lines.

    \b
    curl -s "localhost:9200/faq/_search?q=leak&size=100" | rerank rank "it leaks"
    """
    if file.isatty():
        raise click.UsageError("Give a FILE of hits, or pipe them in.")
    from rerank.cli.showing import show
    from rerank.fields import without_boosts
    from rerank.indexer.readers.saved_hits import read_saved_hits
    from rerank.ranking.reranker import configured_reranker
    from rerank.search.as_json import notices_of

    settings = load_settings(**flags)
    name = getattr(file, "name", "<stdin>")
    hits = read_saved_hits(file, "standard input" if name == "<stdin>" else name)
    reranker = configured_reranker(settings)
    ranking = reranker.rank(
        question,
        hits,
        field=without_boosts(settings.field) or None,
        top_n=top,
        min_relevance=min_relevance,
        first_stage=first_stage,
    )
    reply: dict[str, Any] = ranking.to_dict() | {"notices": notices_of(ranking)}
    for result, ranked in zip(reply["results"], ranking, strict=True):
        result["hit"] = ranked.hit
    if not hits and not as_json:
        reply["notices"].append("The input has no hits.")
    show(ranking, reranker, reply, explain=explain, as_json=as_json)
