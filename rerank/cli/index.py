import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from rerank.cli import options
from rerank.cli.terminal import printable, say
from rerank.errors import InputError
from rerank.settings import load_settings

if TYPE_CHECKING:
    from rerank.indexer.loading import Files, LoadReport

_FORMATS = (
    "jsonl", "json", "csv", "tsv", "xlsx", "markdown", "mdx", "html", "rst", "docx", "pdf", "text",
    "lines",
)  # fmt: skip


@click.command()
@click.argument("files", nargs=-1, type=click.Path(allow_dash=True), metavar="FILE...")
@options.index_options
@click.option("--field", multiple=True, metavar="NAME", help="The text's column. Repeatable.")
@click.option("--title-field", metavar="NAME", help="The title's or the question's column.")
@click.option("--id-field", metavar="NAME", help="The id's column.")
@click.option("--split", type=click.Choice(["sentences"]), help="Make each sentence a candidate.")
@click.option(
    "--vectors/--no-vectors",
    default=None,
    help="Keep a vector per candidate, for better answers. The index remembers this.",
)
@click.option("--encoder", metavar="MODEL", help="The vectors' encoder: a hub id or a folder.")
@options.device_option
@click.option("--replace", is_flag=True, help="Build a new index aside, then swap it in.")
@click.option("--prune", is_flag=True, help="Remove the passages of a folder's deleted files.")
@click.option("--allow-errors", is_flag=True, help="Swap, and exit with 0, despite bad rows.")
@click.option("--dry-run", is_flag=True, help="Check the files, and show the first records.")
@click.option(
    "--format", type=click.Choice(_FORMATS), metavar="NAME", help=f"{', '.join(_FORMATS)}."
)
@click.option("--encoding", metavar="NAME", help="Such as utf-8, cp1252, gbk or big5.")
@click.option("--delimiter", metavar="CHAR", help="Between a table's cells: a character, or tab.")
@click.option("--columns", metavar="A,B", help="The names for a table that has no header row.")
@click.option("--no-quotes", is_flag=True, help="A quote in a table is ordinary text.")
@click.option("--sheet", metavar="NAME", help="The workbook's sheet.")
def index(
    files: tuple[str, ...],
    index: str | None,
    es: str | None,
    opensearch: bool | None,
    no_quotes: bool,
    vectors: bool | None,
    encoder: str | None,
    device: str | None,
    **flags: Any,
) -> None:
    """Load answers, adding or updating by id.

    FILE is JSON Lines, JSON, CSV, TSV, xlsx, HTML, Markdown, MDX, reStructuredText, docx, PDF or
    plain text, gzipped or not; a folder of them; or - for standard input. The format, encoding
    and columns are detected. With no FILE, --vectors, --no-vectors and --encoder apply to the
    records that the index has. A document that is loaded again replaces its old passages.

    \b
    rerank index examples/faq.jsonl
    rerank index docs/ --prune
    rerank index export.csv --index help --field Reply --replace
    """
    from rerank.cli.json_output import print_json_lines
    from rerank.indexer.loading import IncompleteLoadError
    from rerank.search.searcher import Searcher

    if encoder and vectors is False:
        raise click.UsageError("Give --encoder or --no-vectors, not both.")
    wanted = encoder or vectors
    if not files and (wanted is None or flags["replace"] or flags["dry_run"]):
        raise click.UsageError("Missing argument 'FILE...'.")
    settings = load_settings(index=index, es=es, opensearch=opensearch, device=device)
    searcher = Searcher(settings)
    try:
        with _watched(files) as watched:
            report = searcher.add(watched, vectors=wanted, quotes=not no_quotes, **flags)
    except IncompleteLoadError as error:
        report = error.report  # to say it in the command's own terms
    _say_what_was_left_out(report)
    _say_what_was_encoded(report)
    if not files:
        return None if report.rebuilt else say("The index is already so: nothing was changed.")
    failed = report.failed and not flags["allow_errors"]
    undone = failed and flags["replace"] and not flags["dry_run"]
    if flags["dry_run"]:
        print_json_lines(report.preview)
        say(f"Read {_count(report.stored, 'record')}. This was a dry run, so nothing was stored.")
    elif report.stored and not undone:
        say(f"Indexed {_count(report.stored, 'record')} in {settings.index!r}.")
        if report.created and wanted is None:
            say("For better answers, at the cost of one download, add --vectors.")
    _say_what_was_synced(report, dry_run=flags["dry_run"])
    if not (report.stored or report.failed or report.removed):
        raise InputError("No records were found, so the index is unchanged.")
    if not (report.stored or report.removed):
        raise InputError("No row could be loaded, so the index is unchanged.")
    if failed:
        outcome = " Nothing was replaced." if undone else ""
        raise InputError(
            f"{_count(report.failed, 'row')} could not be loaded.{outcome} Mend the input, "
            "or give --allow-errors."
        )


def _say_what_was_synced(report: "LoadReport", *, dry_run: bool) -> None:
    if report.unchanged:
        say(f"Of those, {report.unchanged:,} had not changed.")
    if report.removed:
        say(f"{'Would remove' if dry_run else 'Removed'} {_count(report.removed, 'old passage')}.")


def _say_what_was_encoded(report: "LoadReport") -> None:
    if report.rebuilt:
        say(f"Built the index again, with its {_count(report.rebuilt, 'record')}.")
    if report.encoder:
        say(f"Encoded {_count(report.encoded, 'new text')} with {report.encoder}.")


def _say_what_was_left_out(report: "LoadReport") -> None:
    if unnamed := report.failed - len(report.errors):
        say(f"And {_count(unnamed, 'more bad row')}.")
    if report.repeated:
        say(f"{_count(report.repeated, 'row')} repeated an id.")
    if report.empty:
        say(f"Skipped {_count(report.empty, 'row')} with no text.")
    if report.failed:
        say(f"Skipped {_count(report.failed, 'bad row')}.")


@contextmanager
def _watched(paths: tuple[str, ...]) -> Iterator["Files"]:
    """The load's messages go to stderr, above a progress bar if that is a terminal."""
    from rerank.indexer.loading import Files

    if not sys.stderr.isatty():
        yield Files(paths, say)
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Indexing", total=Files(paths).size() if paths else None)

        @contextmanager
        def second_bar(title: str, total: int) -> Iterator[Callable[[int], None]]:
            own = bar.add_task(title, total=total)
            yield lambda steps: bar.advance(own, steps)
            bar.remove_task(own)

        yield Files(
            paths,
            lambda message: bar.console.out(printable(message), highlight=False),
            lambda size: bar.advance(task, size),
            second_bar,
        )


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
