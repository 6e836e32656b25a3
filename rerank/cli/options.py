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
    help="The first stage's share in the order; 0 is the model alone.  [default: the model's own]",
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
