import tomllib
from pathlib import Path
from typing import Any

import click

from rerank.cli import options
from rerank.cli.terminal import say
from rerank.settings import load_settings


def _config_keys(given: dict[str, list[str]]) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for key, (*_, text) in given.items():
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
@click.argument("source", metavar="CONFIG|DATA", type=options.PATH)
@options.folder("--out", required=True, help="The model folder to write.")
@options.index
@options.field
@click.option("--dev", metavar="FILE", help="Development data. [default: a fifth, held out]")
@options.model_name("--from", "start_from", help="A model to fine-tune. [default: decatt, to rank]")
@click.option("--epochs", type=int, metavar="N", help="The most epochs to train for.")
@click.option("--learning-rate", type=float, metavar="RATE", help="The optimizer's rate.")
@click.option("--seed", type=int, metavar="N", help="The same seed gives the same model.")
@options.device
@click.option(
    "--architecture",
    metavar="NAME",
    help="Train a new network: bcnn, abcnn1, abcnn2, abcnn3, decatt or esim.",
)
@click.option("--vectors", metavar="SOURCE", help="A GloVe or word2vec text file, or a hub model.")
@options.folder("--data", help="Where the config's paths start, or a file in place of its data.")
@options.pairs("--set", "keys", help="Another config key, such as network.blocks=2. Repeatable.")
@options.position_bias
@options.folder("--cache", help="Where to keep checkpoints and teachers' scores.")
def train(source: Path, out: Path, keys: dict[str, list[str]], **flags: Any) -> None:
    """Train a model on labels or clicks, or from a config.

    Flags override the config. To resume an interrupted run, give the same command again.

    \b
    rerank train labels.csv --out my-model
    rerank train clicks.csv --index faq --out my-model
    rerank train configs/papers/abcnn3-wikiqa.toml --data data --out abcnn3-wikiqa
    """
    from rerank.training import run
    from rerank.training.card import summary

    flags["device"] = load_settings(device=flags["device"]).device
    place = {name: flags.pop(name) for name in ("index", "es", "opensearch", "field")}
    flags["searcher"] = options.searcher_of(**place) if any(place.values()) else None
    given = {name: value for name, value in flags.items() if value is not None}
    try:
        info = run.train(source, out, **(_config_keys(keys) | given))
    except KeyboardInterrupt:
        say("Stopped. The same command resumes from the last checkpoint.")
        raise
    say(*summary(info), f"Wrote {out}.")
