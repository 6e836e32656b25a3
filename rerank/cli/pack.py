from pathlib import Path

import click

from rerank.cli.options import PATH
from rerank.cli.terminal import say
from rerank.errors import require


@click.command()
@click.argument("language")
@click.option("--out", type=PATH, metavar="DIR", help="[default: where rerank looks for packs]")
@click.option("--model", default="decatt", show_default=True, help="Whose word vectors to match.")
@click.option("--device", default="cpu", show_default=True, help="cpu, cuda, cuda:N, mps or auto.")
@click.option("--cache", type=PATH, metavar="DIR", help="For the encoder's vectors.")
def pack(language: str, out: Path | None, model: str, device: str, cache: Path | None) -> None:
    """Build a pack for a LANGUAGE, such as fi, so that the shipped models rank it."""
    for module in ("torch", "wordfreq"):
        require(module, extra="torch", purpose="Building a language pack")
    from rerank.training.packs import build_pack

    say(f"Wrote {build_pack(language, out, model, device, cache)}.")
