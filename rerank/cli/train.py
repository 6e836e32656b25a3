import tomllib
from pathlib import Path
from typing import Any

import click

from rerank.cli import options
from rerank.cli.options import PATH, device_option
from rerank.cli.terminal import say
from rerank.settings import load_settings


def _settings(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for pair in given:
        key, equals, text = pair.partition("=")
        if not (key and equals):
            raise click.BadParameter(f"{pair!r} is not KEY=VALUE, such as network.blocks=2.")
        try:
            value = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            value = text  # a string needs no quotes
        *tables, name = key.strip().split(".")
        table = settings
        for part in tables:
            if not isinstance(table := table.setdefault(part, {}), dict):
                raise click.BadParameter(f"{part} is set both as a value and as a table.")
        table[name] = value
    if clash := settings.keys() & {"source", "out", "data", "device", "cache", "searcher"}:
        raise click.BadParameter(f"{min(clash)} is not a key of the config. See --help.")
    return settings


@click.command()
@click.argument("source", metavar="CONFIG|DATA", type=PATH)
@click.option("--out", required=True, type=PATH, metavar="DIR", help="The model folder to write.")
@click.option(
    "--data",
    type=PATH,
    metavar="DIR|FILE",
    help="The folder that the config's paths start from, or data to use in place of its own.",
)
@click.option("--dev", metavar="FILE", help="Development data.  [default: a fifth, held out]")
@click.option(
    "--from",
    "start_from",
    metavar="MODEL",
    help="A model to fine-tune: decatt, abcnn3 or a folder.  [default for ranking: decatt]",
)
@click.option(
    "--architecture",
    metavar="NAME",
    help="Train a new network: bcnn, abcnn1, abcnn2, abcnn3, decatt or esim.",
)
@click.option("--vectors", metavar="SOURCE", help="A GloVe or word2vec text file, or a hub model.")
@click.option("--epochs", type=int, metavar="N", help="The most epochs to train for.")
@click.option("--learning-rate", type=float, metavar="RATE", help="The optimizer's rate.")
@click.option("--seed", type=int, metavar="N", help="The same seed gives the same model.")
@click.option(
    "--set",
    "settings",
    multiple=True,
    callback=_settings,
    metavar="KEY=VALUE",
    help="Any other key of the config, such as network.blocks=2. Repeatable.",
)
@options.index_options
@options.field_option
@options.position_bias_option
@device_option
@click.option("--cache", type=PATH, metavar="DIR", help="For checkpoints and teachers' scores.")
def train(source: Path, out: Path, settings: dict[str, Any], **flags: Any) -> None:
    """Train a model from a TOML config, or from a file of labelled data or of clicks.

    Flags override the config. To resume an interrupted run, give the same command again.

    \b
    rerank train labels.csv --out my-model
    rerank train clicks.csv --index faq --out my-model
    rerank train configs/papers/abcnn3-wikiqa.toml --data data --out abcnn3-wikiqa
    """
    from rerank.search.searcher import Searcher
    from rerank.training import run
    from rerank.training.card import summary

    flags["device"] = load_settings(device=flags["device"]).device
    place = {name: flags.pop(name) for name in ("index", "es", "opensearch", "field")}
    flags["searcher"] = Searcher(load_settings(**place)) if any(place.values()) else None
    given = {name: value for name, value in flags.items() if value is not None}
    try:
        info = run.train(source, out, **(settings | given))
    except KeyboardInterrupt:
        say("Stopped. The same command resumes from the last checkpoint.")
        raise
    for line in summary(info):
        say(line)
    say(f"Wrote {out}.")
