import itertools
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rerank.cli import options
from rerank.cli.terminal import printable, say
from rerank.errors import InputError

if TYPE_CHECKING:
    from rerank.indexer.loading import Load, LoadReport

_FORMATS = ("jsonl", "json", "csv", "tsv", "xlsx", "markdown", "text", "lines")
_PREVIEW_RECORDS = 5


@click.command()
@click.argument(
    "files", nargs=-1, required=True, type=click.Path(allow_dash=True), metavar="FILE..."
)
@options.index_options
@click.option(
    "--field", "fields", multiple=True, metavar="NAME", help="The text's column. Repeatable."
)
@click.option("--title-field", metavar="NAME", help="The title's or the question's column.")
@click.option("--id-field", metavar="NAME", help="The id's column.")
@click.option("--split", type=click.Choice(["sentences"]), help="Make each sentence a candidate.")
@click.option("--replace", is_flag=True, help="Build a new index aside, then swap it in.")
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
    fields: tuple[str, ...],
    title_field: str | None,
    id_field: str | None,
    split: str | None,
    replace: bool,
    allow_errors: bool,
    dry_run: bool,
    columns: str | None,
    no_quotes: bool,
    **reading: Any,
) -> None:
    """Load answers, adding or updating by id.

    FILE is JSON Lines, JSON, CSV, TSV, xlsx, Markdown or plain text, gzipped or not; a folder of
    them; or - for standard input. The format, encoding and columns are detected.

    \b
    rerank index examples/faq.jsonl
    rerank index export.csv --index help --field Reply --replace
    """
    from rerank.indexer.loading import Load
    from rerank.search import Searcher

    target = Searcher(index, es=es, opensearch=opensearch).first_stage.index
    with _progress(_total_bytes(files)) as (advance, tell):
        load = Load(fields, title_field, id_field, split=bool(split), tell=tell)
        reading |= {"columns": columns or (), "quotes": not no_quotes, "on_bytes": advance}
        rows = (row for file in files for row in load.read(file, **reading))
        if dry_run:
            preview = _rehearse(load, rows)
        else:
            load.into(target, rows, replace=replace, allow_errors=allow_errors)
    report = load.report
    _say_what_was_left_out(report)
    if dry_run:
        from rerank.cli.json_output import print_json_lines

        print_json_lines(preview)
        say(f"Read {_count(report.stored, 'record')}. This was a dry run, so nothing was stored.")
    elif load.committed:
        say(f"Indexed {_count(report.stored, 'record')} in {target.name!r}.")
    if not (report.stored or report.failed):
        raise InputError("No records were found, so the index is unchanged.")
    if not report.stored:
        raise InputError("No row could be loaded, so the index is unchanged.")
    if report.failed and not allow_errors:
        undone = " Nothing was replaced." if replace and not dry_run else ""
        raise InputError(
            f"{_count(report.failed, 'row')} could not be loaded.{undone} Mend the input, "
            "or give --allow-errors."
        )


def _rehearse(load: "Load", rows: Iterator[tuple[Any, str]]) -> list[dict[str, Any]]:
    records = (record for batch, _ in load.batches(rows) for record in batch)
    preview = [record.to_dict() for record in itertools.islice(records, _PREVIEW_RECORDS)]
    for _ in records:  # the rest is checked and counted
        pass
    return preview


def _say_what_was_left_out(report: "LoadReport") -> None:
    if unnamed := report.failed - len(report.errors):
        say(f"And {_count(unnamed, 'more bad row')}.")
    if report.repeated:
        say(f"{_count(report.repeated, 'row')} repeated an id.")
    if report.empty:
        say(f"Skipped {_count(report.empty, 'row')} with no text.")
    if report.failed:
        say(f"Skipped {_count(report.failed, 'bad row')}.")


def _total_bytes(files: tuple[str, ...]) -> int | None:
    """Also finds a wrong path before anything is loaded."""
    from rerank.indexer.readers.files import files_under

    paths = [path for file in files if file != "-" for path in files_under(Path(file))]
    known = "-" not in files and all(path.is_file() for path in paths)
    return sum(path.stat().st_size for path in paths) if known else None


@contextmanager
def _progress(total: int | None) -> Iterator[tuple[Callable[[int], None], Callable[[str], None]]]:
    """Yield how to advance the bar by some bytes, and how to say something above it."""
    if not sys.stderr.isatty():
        yield (lambda _: None), say
        return
    from rich.console import Console
    from rich.progress import DownloadColumn, Progress

    columns = *Progress.get_default_columns(), DownloadColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Indexing", total=total)
        yield (
            lambda size: bar.advance(task, size),
            lambda message: bar.console.out(printable(message), highlight=False),
        )


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
