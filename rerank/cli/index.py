import sys
from typing import TYPE_CHECKING, Any

import click

from rerank.cli import options
from rerank.cli.terminal import printable, say
from rerank.settings import load_settings

if TYPE_CHECKING:
    from rerank.indexer.notices import LoadReport

_FORMATS = (
    "jsonl", "json", "csv", "tsv", "xlsx", "markdown", "mdx", "html", "rst", "docx", "pdf", "text",
    "lines",
)  # fmt: skip


def _as_metadata(_: click.Context, __: click.Parameter, pairs: tuple[str, ...]) -> dict[str, Any]:
    values: dict[str, list[str]] = {}
    for key, sign, value in (pair.partition("=") for pair in pairs):
        if not (key and sign):
            raise click.BadParameter("write it as KEY=VALUE, such as product=kettle.")
        values.setdefault(key, []).append(value)
    return {key: own if own[1:] else own[0] for key, own in values.items()}


@click.command()
@click.argument("files", nargs=-1, type=click.Path(allow_dash=True), metavar="FILE...")
@options.index_options
@click.option("--field", multiple=True, metavar="NAME", help="The text's column. Repeatable.")
@click.option("--title-field", metavar="NAME", help="The title's or the question's column.")
@click.option("--id-field", metavar="NAME", help="The id's column.")
@click.option("--split", type=click.Choice(["sentences"]), help="Make each sentence a candidate.")
@click.option("--base-url", metavar="URL", help="Where the folder is published, for links.")
@click.option(
    "--metadata",
    multiple=True,
    metavar="KEY=VALUE",
    callback=_as_metadata,
    help="Give every record this metadata. Repeatable.",
)
@click.option(
    "--vectors/--no-vectors",
    default=None,
    help="Keep a vector per candidate, for better answers. The index remembers this.",
)
@click.option("--encoder", metavar="MODEL", help="The vectors' encoder: a hub id or a folder.")
@options.device_option
@click.option("--replace", is_flag=True, help="Build a new index aside, then swap it in.")
@click.option("--prune", is_flag=True, help="Remove the records of deleted files and rows.")
@click.option("--force", is_flag=True, help="Go on with a removal that looks like an accident.")
@click.option("--overwrite", is_flag=True, help="Let rows replace another file's, by id.")
@click.option("--forget", is_flag=True, help="Drop the flags that the index remembers for FILE.")
@click.option("--allow-errors", is_flag=True, help="Swap, and exit with 0, despite bad rows.")
@click.option("--dry-run", is_flag=True, help="Check the files, and show the first records.")
@click.option(
    "--format", type=click.Choice(_FORMATS), metavar="NAME", help=f"{', '.join(_FORMATS)}."
)
@click.option("--encoding", metavar="NAME", help="Such as utf-8, cp1252, gbk or big5.")
@click.option("--delimiter", metavar="CHAR", help="Between a table's cells: a character, or tab.")
@click.option("--columns", metavar="A,B", help="The names for a table that has no header row.")
@click.option("--no-quotes", is_flag=True, help="A quote in a table is ordinary text.")
@click.option("--keep-drafts", is_flag=True, help="Also load drafts, hidden rows and totals.")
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
    records that the index has. A file that is loaded again replaces its old records, and is read
    with the flags that it had before.

    \b
    rerank index examples/faq.jsonl
    rerank index docs/ --prune
    rerank index export.csv --index help --field Reply --replace
    """
    from rerank.indexer.loading import Files, IncompleteLoadError
    from rerank.search.searcher import Searcher

    if encoder and vectors is False:
        raise click.UsageError("Give --encoder or --no-vectors, not both.")
    wanted = encoder or vectors
    if not files and (wanted is None or flags["replace"] or flags["dry_run"]):
        raise click.UsageError("Missing argument 'FILE...'.")
    settings = load_settings(index=index, es=es, opensearch=opensearch, device=device)
    # The progress bar replaces sys.stderr, to keep messages above it.
    given = Files(files, lambda text: click.echo(printable(text), sys.stderr), required=True)
    try:
        report = Searcher(settings).add(given, vectors=wanted, quotes=not no_quotes, **flags)
    except IncompleteLoadError as error:
        _say_counts(error.report, dry_run=flags["dry_run"])
        raise
    if report.stored and not flags["dry_run"]:
        say(f"Indexed {_count(report.stored, 'record')} in {settings.index!r}.")
    _say_counts(report, dry_run=flags["dry_run"])
    if report.created and wanted is None:
        say("For better answers, at the cost of one download, add --vectors.")
    if not (files or report.rebuilt):
        say("The index is already so: nothing was changed.")


def _say_counts(report: "LoadReport", *, dry_run: bool) -> None:
    from rerank.cli.json_output import print_json_lines

    if dry_run:
        print_json_lines(report.preview)
        say(f"Read {_count(report.stored, 'record')}. This was a dry run, so nothing was stored.")
    for number, noun, sentence in (
        (report.unchanged, "record", "{} had not changed."),
        (report.removed, "old record", "Would remove {}." if dry_run else "Removed {}."),
        (report.repeated, "row", "{} repeated an id."),
        (report.empty, "row", "Skipped {} with no text."),
        (report.left_out, "item", "Left out {}: hidden, drafts or totals. See --keep-drafts."),
        (report.failed, "bad row", "Skipped {}."),
        (report.rebuilt, "record", "Built the index again, with its {}."),
    ):
        if number:
            say(sentence.format(_count(number, noun)))
    if report.encoder:
        say(f"Encoded {_count(report.encoded, 'new text')} with {report.encoder}.")


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
