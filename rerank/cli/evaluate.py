import dataclasses
import functools
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rerank.cli import options
from rerank.cli.terminal import say
from rerank.settings import Settings, load_settings

if TYPE_CHECKING:
    from rerank.evaluation.compare import Contender

_INDEX_FLAGS = ("index", "es", "opensearch", "field", "vector_field")


@click.command()
@click.argument("data", type=options.PATH)
@click.option(
    "--model",
    "models",
    multiple=True,
    metavar="MODEL",
    help="decatt, abcnn3, a model folder or a hub cross-encoder. Repeatable.  "
    f"[default: {Settings.model}]",
)
@click.option("--refine", metavar="MODEL", help="Also measure each model with this cross-encoder.")
@options.profile_option
@options.judgement_options
@options.fraction(
    "--threshold", help="The relevance that counts as an answer.  [default: each model's own]"
)
@options.count(
    "--changes",
    type=click.IntRange(min=0),
    help="Show the N questions that each model most helped, and most hurt.  [default: 3 with a "
    "judge, or else 0]",
)
@click.option("--sheet", type=options.PATH, metavar="FILE", help="Write a CSV of pairs to grade.")
@click.option("--trec", type=options.PATH, metavar="DIR", help="Write TREC runs and their qrels.")
@click.option("--plot", type=options.PATH, metavar="FILE", help="Draw quality against latency.")
@options.json_option
def evaluate(
    data: Path,
    models: tuple[str, ...],
    changes: int | None,
    sheet: Path | None,
    trec: Path | None,
    plot: Path | None,
    as_json: bool,
    **flags: Any,
) -> None:
    """Measure whether re-ranking helps a search, or a classifier on labelled pairs.

    DATA is a file of labelled candidates or pairs, or a BEIR folder. Or it holds queries: with
    --qrels, with clicks, or alone for a model to judge. Their candidates come from the index,
    which is only read.

    \b
    rerank evaluate queries.txt --index faq --sheet to-grade.csv
    rerank evaluate labels.csv --model decatt --model my-model --changes 3
    rerank evaluate queries.tsv --qrels qrels.txt --es http://localhost:9200 \\
        --index articles --field title --field body
    """
    from rerank.cli.json_output import print_json
    from rerank.cli.report_printing import print_report
    from rerank.evaluation import compare, exports
    from rerank.evaluation.sheet import check_sheet

    settings, place = searched(data, flags)
    if plot:
        exports.check_plot(plot)
    if sheet:
        check_sheet(sheet)
    report = compare.evaluate(
        data,
        _contenders(models or (settings.model,), settings, flags["threads"]),
        **place,
        **flags,
    )
    if changes is None:
        changes = 3 if report.judged_by == "model" else 0
    if as_json:
        print_json(report.to_dict(changes))
    else:
        print_report(report, changes)
    for path, write in (
        (sheet, report.write_sheet),
        (trec, report.write_trec),
        (plot, report.plot),
    ):
        if path:
            write(path)
            say(f"Wrote {path}.")


def searched(data: Path, flags: dict[str, Any]) -> tuple[Settings, dict[str, Any]]:
    """Take the settings out of the flags. Return them, and the arguments that follow from them."""
    from rerank.evaluation.sources import needs_index
    from rerank.search.searcher import Searcher

    has_corpus, given_depth = data.expanduser().is_dir(), flags["depth"]
    live = any(flags[name] for name in (*_INDEX_FLAGS, "search", "log")) or (
        not has_corpus and (flags["qrels"] or needs_index(data.expanduser()))
    )
    names = flags.keys() & {field.name for field in dataclasses.fields(Settings)}
    settings = load_settings(**{name: flags.pop(name) for name in names})
    return settings, {
        "searcher": Searcher(settings) if live else None,
        "depth": settings.depth if live or has_corpus else given_depth,
        "device": settings.device,
        "language": settings.language,
    }


def _contenders(
    models: tuple[str, ...], settings: Settings, threads: int | None
) -> dict[str, "Contender"]:
    from rerank.evaluation.compare import is_classifier
    from rerank.ranking.reranker import configured_reranker
    from rerank.scorers.loading import load_scorer

    reranker = functools.partial(configured_reranker, settings, threads=threads, profile=None)
    contenders: dict[str, Contender] = {}
    cross_encoder, encodes = None, settings.encoder and not settings.vector_field
    for name in models:
        if is_classifier(name):
            contenders[name] = name
            continue
        if name != "none":  # which is the baseline
            contenders[name] = reranker(model=name, refine=None, encoder=None)
        title = f"{name} + encoder" if encodes else name
        if encodes:
            contenders[title] = reranker(model=name, refine=None)
        if settings.refine:
            cross_encoder = cross_encoder or load_scorer(
                settings.refine, settings.device, threads, refines=True
            )
            contenders[f"{title} + {settings.refine}"] = reranker(model=name, refine=cross_encoder)
        if settings.profile and name != "none":
            tuned = reranker(model=name, refine=cross_encoder, profile=settings.profile)
            contenders[f"{list(contenders)[-1]} + profile"] = tuned
    return contenders
