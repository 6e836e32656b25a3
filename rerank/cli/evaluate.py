import dataclasses
import functools
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rerank.cli import options
from rerank.cli.terminal import print_json, say
from rerank.settings import Settings, load_settings

if TYPE_CHECKING:
    from rerank.evaluation.compare import Contender

_INDEX_FLAGS = ("index", "es", "opensearch", "field", "vector_field")


@click.command()
@click.argument("data", type=options.PATH)
@options.search
@options.model_name(
    "--model", "models", multiple=True, help="Each model to compare. [default: decatt]"
)
@options.profile
@options.file("--sheet", help="Write a CSV file of pairs for people to grade.")
@options.count(
    "--changes",
    type=click.IntRange(min=0),
    help="Show the N questions most helped, and most hurt. [default: 3 with a judge, or else 0]",
)
@options.as_json
@options.judgements
@options.fraction("--threshold", help="The relevance of an answer. [default: each model's own]")
@options.folder("--trec", help="Write TREC runs and their qrels.")
@options.file("--plot", help="Draw quality against latency, as PNG, SVG or PDF.")
def evaluate(data: Path, models: tuple[str, ...], as_json: bool, **flags: Any) -> None:
    """Measure whether re-ranking helps your search.

    DATA holds bare queries for a model to judge, judgements by id, or clicks. Their hits come
    from the index, which is only read. DATA may also be labelled texts or pairs, or a BEIR folder.

    \b
    rerank evaluate queries.txt --es http://localhost:9200 --index shop --search search.json
    rerank evaluate labels.csv --model decatt --model my-model --changes 3
    """
    from rerank.cli.report_printing import print_report
    from rerank.evaluation import compare, exports
    from rerank.evaluation.sheet import check_sheet

    changes, sheet, trec, plot = map(flags.pop, ("changes", "sheet", "trec", "plot"))
    settings, place = searched(data, flags)
    if plot:
        exports.check_plot(plot)
    if sheet:
        check_sheet(sheet)
    contenders = _contenders(models or (settings.model,), settings, flags["threads"])
    report = compare.evaluate(data, contenders, **place, **flags)
    if changes is None:
        changes = 3 if report.judged_by == "model" else 0
    if as_json:
        print_json(report.to_dict(changes))
    else:
        print_report(report, changes)
    writers = report.write_sheet, report.write_trec, report.plot
    for path, write in zip((sheet, trec, plot), writers, strict=True):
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
