from pathlib import Path
from typing import Any

import click

from rerank.cli import options
from rerank.cli.terminal import say


@click.command()
@options.index
@options.folder("--out", required=True, help="The model folder to write.")
@options.field
@options.file("--queries", help="Real queries: one a line, or a table with a column `query`.")
@click.option(
    "--minutes",
    type=click.FloatRange(0, min_open=True),
    default=5,
    metavar="M",
    help="How long the run may take. [default: 5]",
)
@options.model_name("--model", default="decatt", help="The model to start from. [default: decatt]")
@click.option("--teacher", metavar="MODEL", help="A cross-encoder. [default: by the language]")
@options.device
@click.option("--seed", default=0, metavar="N", help="For sampling and training. [default: 0]")
@options.folder("--cache", help="Where to keep the teacher's scores for another run.")
def adapt(out: Path, **flags: Any) -> None:
    """Train a model on an index's texts, with no labels.

    If you have labels or clicks, try `rerank tune` first.

    \b
    rerank adapt --index faq --out faq-model
    """
    from rerank.training import run

    names = "index", "es", "opensearch", "field", "device"
    searcher = options.searcher_of(**{name: flags.pop(name) for name in names})
    result = run.adapt(searcher, out, device=searcher.settings.device, **flags)
    say(
        f"Trained on {result.training_queries:,} queries. On {result.held_out_queries:,} others, "
        f"agreement with {result.teacher} went from {result.before:.3f} to {result.after:.3f}.",
        "That is agreement with the teacher, not accuracy: the new model may rank worse.",
    )
    if result.kept:
        say(
            f"Wrote {out}. Before you use it, compare it on judged questions:",
            f"  rerank evaluate LABELS --model {flags['model']} --model {out}",
            "With such labels, try `rerank tune` first.",
        )
    else:
        say(f"The new model is no better, so nothing was written. Keep {flags['model']}.")
