from pathlib import Path

import click

from rerank.cli import options
from rerank.cli.terminal import say
from rerank.errors import require
from rerank.settings import load_settings


@click.command()
@click.argument("language")
@options.folder("--out", help="The folder to write to. [default: where rerank looks for packs]")
@options.model_name("--model", default="decatt", help="Whose vectors to match. [default: decatt]")
@options.device
@options.folder("--cache", help="Where to keep the encoder's vectors for another run.")
def pack(language: str, out: Path | None, model: str, device: str, cache: Path | None) -> None:
    """Build a language pack, for a code such as fi."""
    for module in ("torch", "wordfreq"):
        require(module, extra="torch", purpose="Building a language pack")
    from rerank.training.packs import build_pack

    say(f"Wrote {build_pack(language, out, model, load_settings(device=device).device, cache)}.")
