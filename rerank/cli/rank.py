from typing import IO, Any

import click

from rerank.cli import options
from rerank.cli.ask import show
from rerank.settings import load_settings


@click.command()
@click.argument("question")
@click.argument("file", type=click.File("rb"), default="-")
@click.option("--field", multiple=True, metavar="PATH", help="Where a hit's text is. Repeatable.")
@options.count("--top", "top_n", help="Show N results. [default: all]")
@click.option(
    "--first-stage",
    type=click.Choice(["bm25", "vector", "hybrid"]),
    help="The kind of search that found the hits. [default: bm25]",
)
@options.results
@options.model
def rank(question: str, file: IO[bytes], explain: bool, as_json: bool, **flags: Any) -> None:
    """Re-rank hits that you already have.

    FILE, or standard input, holds a saved search response, a JSON array or JSON Lines.

    \b
    curl -s "localhost:9200/faq/_search?q=leak&size=100" | rerank rank "it leaks"
    """
    if file.isatty():
        raise click.UsageError("Give a FILE of hits, or pipe them in.")
    from rerank.fields import without_boosts
    from rerank.indexer.readers.saved_hits import read_saved_hits
    from rerank.ranking.reranker import configured_reranker
    from rerank.search.as_json import notices_of

    cuts = {name: flags.pop(name) for name in ("top_n", "min_relevance")}
    settings = load_settings(**flags)
    name = getattr(file, "name", "<stdin>")
    hits = read_saved_hits(file, "standard input" if name == "<stdin>" else name)
    reranker = configured_reranker(settings)
    field, first_stage = without_boosts(settings.field) or None, settings.first_stage or "bm25"
    ranking = reranker.rank(question, hits, field=field, first_stage=first_stage, **cuts)
    reply: dict[str, Any] = ranking.to_dict() | {"notices": notices_of(ranking)}
    for result, ranked in zip(reply["results"], ranking, strict=True):
        result["hit"] = ranked.hit
    if not hits and not as_json:
        reply["notices"].append("The input has no hits.")
    show(ranking, reranker, reply, explain, as_json, offset=0)
