"""Options that several commands share. Most set the setting of the same name.

No setting's option has a default of its own, so that a variable or rerank.toml can supply one.
`--help` shows options in the order of their decorators, so the usual ones come first.
"""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from rerank.settings import MAX_DEPTH, Settings, load_settings

if TYPE_CHECKING:
    from rerank.search.searcher import Searcher

Command = TypeVar("Command", bound=Callable[..., Any])


def searcher_of(**flags: Any) -> "Searcher":
    from rerank.search.searcher import Searcher

    return Searcher(load_settings(**flags))


def _together(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    return lambda command: functools.reduce(lambda own, add: add(own), reversed(options), command)


def _by_key(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, list[str]]:
    values: dict[str, list[str]] = {}
    for key, equals, value in (pair.partition("=") for pair in given):
        if not (key and equals):
            raise click.BadParameter(f"{key + equals + value!r} is not KEY=VALUE.")
        values.setdefault(key, []).append(value)
    return values


PATH = click.Path(path_type=Path)
count = functools.partial(click.option, type=click.IntRange(min=1), metavar="N")
fraction = functools.partial(click.option, type=click.FloatRange(0, 1), metavar="R")
file = functools.partial(click.option, type=PATH, metavar="FILE")
folder = functools.partial(click.option, type=PATH, metavar="DIR")
pairs = functools.partial(click.option, multiple=True, callback=_by_key, metavar="KEY=VALUE")

index_name = click.option("--index", metavar="NAME", help=f"The index. [default: {Settings.index}]")
es = click.option("--es", metavar="URL", help="The cluster. [default: none; an embedded index]")
opensearch = functools.partial(
    click.option, "--opensearch", is_flag=True, default=None, help="The cluster is OpenSearch."
)
index = _together(index_name, es, opensearch(hidden=True))  # only the proxy needs to be told
field = click.option(
    "--field", multiple=True, metavar="PATH", help="A text field of your own index. Repeatable."
)
retrieval = _together(
    click.option(
        "--depth",
        type=click.IntRange(1, MAX_DEPTH),
        metavar="K",
        help=f"How many of the first stage's hits to re-rank. [default: {Settings.depth}]",
    ),
    click.option("--vector-field", metavar="FIELD", help="A vector field of your own index."),
)
device = click.option(
    "--device", metavar="NAME", help=f"cpu, cuda, cuda:N, mps or auto. [default: {Settings.device}]"
)
encoder = click.option(
    "--encoder",
    is_flag=False,
    flag_value="true",
    metavar="[MODEL]",
    help="A sentence encoder, to compare hits by their vectors. With no MODEL, the English one.",
)
profile = click.option("--profile", metavar="FILE", help="A profile that `rerank tune` wrote.")
model_name = functools.partial(
    click.option,
    metavar="MODEL",
    help="decatt, abcnn3, none (the first stage's order), a model folder or a cross-encoder's "
    f"hub id. [default: {Settings.model}]",
)
ranking = _together(
    click.option("--language", metavar="CODE", help="A language, such as de. [default: detected]"),
    encoder,
    count("--encoder-top", help=f"How many hits to encode. [default: {Settings.encoder_top}]"),
    click.option("--refine", metavar="MODEL", help="A cross-encoder that re-ranks the best hits."),
    count("--refine-top", help=f"How many hits it re-ranks. [default: {Settings.refine_top}]"),
    fraction(
        "--first-stage-weight",
        metavar="W",
        help="The first stage's weight in the order, from 0 (the model alone) to 1. "
        "[default: estimated for each query]",
    ),
    device,
)
model = _together(model_name("--model"), profile, ranking)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
results = _together(
    as_json,
    click.option("--explain", is_flag=True, help="Show the matched words and each score's parts."),
    fraction("--min-relevance", help="Leave out results whose relevance is below this."),
)
position_bias = click.option(
    "--position-bias",
    default=1.0,
    metavar="B",
    help="For clicks: position p is seen with chance 1/p^B. 0 corrects nothing. [default: 1]",
)
search = _together(
    index,
    file("--search", help='Your search\'s JSON body, with "{{query}}" for the question.'),
    field,
)
judgements = _together(
    file("--qrels", help="Judgements for the queries in DATA."),
    file("--log", help="The service's request log, to join with clicks."),
    click.option(
        "--judge",
        metavar="MODEL",
        help="The cross-encoder that labels hits. [default: by the language, with no labels]",
    ),
    click.option("--minutes", default=2.0, metavar="M", help="The judge's time. [default: 2]"),
    count("--limit", help="Use a fixed sample of N questions."),
    click.option(
        "--metric",
        type=click.Choice(["ndcg@10", "map", "mrr", "p@1"], case_sensitive=False),
        default="ndcg@10",
        help="The metric that decides. [default: ndcg@10]",
    ),
    position_bias,
    click.option("--split", default="test", metavar="NAME", help="BEIR's qrels. [default: test]"),
    retrieval,
    ranking,
    count("--threads", help="The most CPU threads for a model."),
)
