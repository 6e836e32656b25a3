"""Options that several commands share. Most set the setting of the same name.

No setting's option has a default of its own, so that a variable or rerank.toml can supply one.
"""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from rerank.settings import MAX_DEPTH, Settings

Command = TypeVar("Command", bound=Callable[..., Any])


def _together(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


PATH = click.Path(path_type=Path)
count = functools.partial(click.option, type=click.IntRange(min=1), metavar="N")
fraction = functools.partial(click.option, type=click.FloatRange(0, 1), metavar="R")

index_options = _together(
    click.option("--index", metavar="NAME", help=f"The index.  [default: {Settings.index}]"),
    click.option("--es", metavar="URL", help="Use Elasticsearch, not the embedded index."),
    click.option(
        "--opensearch",
        is_flag=True,
        default=None,
        help="The server is OpenSearch. Only the proxy needs to be told.",
    ),
)

field_option = click.option(
    "--field",
    multiple=True,
    metavar="PATH",
    help="A text field of an index that rerank did not create. Repeatable.",
)

depth_option = click.option(
    "--depth",
    type=click.IntRange(1, MAX_DEPTH),
    metavar="K",
    help=f"How many of BM25's hits to re-rank.  [default: {Settings.depth}]",
)

device_option = click.option(
    "--device", help=f"cpu, cuda, cuda:N, mps or auto.  [default: {Settings.device}]"
)

refine_top_option = count(
    "--refine-top", help=f"How many hits to refine.  [default: {Settings.refine_top}]"
)

first_stage_weight_option = fraction(
    "--first-stage-weight",
    metavar="W",
    help="The first stage's weight in the order; 0 is the model alone.  "
    "[default: estimated for each query]",
)

encoder_option = click.option(
    "--encoder",
    is_flag=False,
    flag_value="true",
    metavar="[MODEL]",
    help="Also compare the best hits' vectors with the question's. With no MODEL, in English.",
)

encoder_options = _together(
    encoder_option,
    count("--encoder-top", help=f"How many hits to encode.  [default: {Settings.encoder_top}]"),
)

vector_field_option = click.option(
    "--vector-field", metavar="FIELD", help="A dense_vector field of your own index, to rank by."
)

language_option = click.option(
    "--language", metavar="CODE", help="The texts' language, such as de.  [default: detected]"
)

profile_option = click.option(
    "--profile", metavar="FILE", help="Weights that `rerank tune` fitted to your judgements."
)

model_options = _together(
    click.option(
        "--model",
        metavar="MODEL",
        help="decatt, abcnn3, none (plain BM25), a model folder or a hub cross-encoder.  "
        f"[default: {Settings.model}]",
    ),
    language_option,
    first_stage_weight_option,
    profile_option,
    encoder_options,
    click.option("--refine", metavar="MODEL", help="A cross-encoder that reorders the best few."),
    refine_top_option,
    device_option,
)

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")

result_options = _together(
    fraction("--min-relevance", help="Leave out results whose relevance is below this."),
    click.option("--explain", is_flag=True, help="Show which words the model aligned."),
    json_option,
)
position_bias_option = click.option(
    "--position-bias",
    type=float,
    default=1.0,
    metavar="B",
    help="For clicks: position p is looked at with chance 1/p^B. 0 corrects nothing.  [default: 1]",
)

# What `evaluate` and `tune` both take.
judgement_options = _together(
    refine_top_option,
    encoder_options,
    language_option,
    first_stage_weight_option,
    device_option,
    count("--threads", help="CPU threads for a model."),
    index_options,
    field_option,
    vector_field_option,
    depth_option,
    click.option("--qrels", type=PATH, metavar="FILE", help="Judgements for the queries in DATA."),
    click.option(
        "--search",
        type=PATH,
        metavar="FILE",
        help='Your own search\'s JSON body, as the baseline, with "{{query}}" for the question.',
    ),
    click.option(
        "--judge",
        metavar="MODEL",
        help="The cross-encoder that labels hits.  [default: by the language, with no labels]",
    ),
    click.option("--minutes", type=float, default=2, help="The judge's time.  [default: 2]"),
    click.option(
        "--log",
        type=PATH,
        metavar="FILE",
        help="The service's request log, to join with clicks.",
    ),
    position_bias_option,
    click.option("--split", default="test", help="The qrels of a BEIR folder.  [default: test]"),
    count("--limit", help="Use a fixed sample of N."),
    click.option(
        "--metric",
        type=click.Choice(["ndcg@10", "map", "mrr", "p@1"], case_sensitive=False),
        default="ndcg@10",
        help="What the verdict goes by.  [default: ndcg@10]",
    ),
)
