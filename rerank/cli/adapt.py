from pathlib import Path
from typing import Any

import click

from rerank.cli.options import PATH, field_option, index_options
from rerank.cli.terminal import say
from rerank.settings import load_settings


@click.command()
@index_options
@field_option
@click.option("--out", required=True, type=PATH, metavar="DIR", help="The model folder to write.")
@click.option("--model", default="decatt", show_default=True, help="The model to start from.")
@click.option("--queries", type=PATH, metavar="FILE", help="Real queries, such as a search log.")
@click.option(
    "--minutes",
    type=click.FloatRange(0, min_open=True),
    default=5,
    show_default=True,
    help="How long the run may take.",
)
@click.option("--teacher", metavar="MODEL", help="A cross-encoder.  [default: by the language]")
@click.option("--device", default="cpu", show_default=True, help="cpu, cuda, cuda:N, mps or auto.")
@click.option("--seed", default=0, show_default=True, help="For sampling and training.")
@click.option("--cache", type=PATH, metavar="DIR", help="For the teacher's scores.")
def adapt(
    index: str | None,
    es: str | None,
    opensearch: bool | None,
    field: tuple[str, ...],
    out: Path,
    **options: Any,
) -> None:
    """Tune a model to an index's texts, with no labels. If you have some, try `tune` first.

    \b
    rerank adapt --index faq --out faq-model
    rerank evaluate labels.csv --index faq --model decatt --model faq-model
    """
    from rerank.search.searcher import Searcher
    from rerank.training import run

    searcher = Searcher(load_settings(index=index, es=es, opensearch=opensearch, field=field))
    result = run.adapt(searcher, out, **options)
    say(
        f"Trained on {result.training_queries:,} queries. On {result.held_out_queries:,} others, "
        f"agreement with {result.teacher} went from {result.before:.3f} to {result.after:.3f}."
    )
    say("That is agreement with the teacher, not accuracy: the new model may rank worse.")
    if result.kept:
        say(
            f"Wrote {out}. Before you use it, compare it on judged questions:\n"
            f"  rerank evaluate LABELS --model {options['model']} --model {out}\n"
            "With such labels, try `rerank tune` first."
        )
    else:
        say(f"The new model is no better, so nothing was written. Keep {options['model']}.")
