import sys
from typing import TYPE_CHECKING, Any

import click

from rerank.cli import options
from rerank.cli.terminal import print_json_lines, printable, say

if TYPE_CHECKING:
    from rerank.indexer.notices import LoadReport

_FORMATS = (
    "jsonl", "json", "csv", "tsv", "xlsx", "markdown", "mdx", "html", "rst", "docx", "pdf", "text",
    "lines",
)  # fmt: skip


@click.command()
@click.argument("files", nargs=-1, type=click.Path(allow_dash=True), metavar="FILE...")
@options.index
@click.option("--base-url", metavar="URL", help="Where the folder is published, for links.")
@click.option("--prune", is_flag=True, help="Remove the records of deleted files and rows.")
@click.option("--dry-run", is_flag=True, help="Check the files, and show the first records.")
@click.option("--field", multiple=True, metavar="NAME", help="The text's column. Repeatable.")
@click.option("--title-field", metavar="NAME", help="The title's or the question's column.")
@click.option("--id-field", metavar="NAME", help="The id's column.")
@options.pairs("--metadata", help="Metadata for every record that lacks the key. Repeatable.")
@click.option("--vectors/--no-vectors", default=None, help="Keep vectors, to search by meaning.")
@click.option("--encoder", metavar="MODEL", help="The vectors' encoder: a hub id or a folder.")
@click.option("--split", type=click.Choice(["sentences"]), help="Index each sentence by itself.")
@click.option("--replace", is_flag=True, help="Replace the whole index with only these files.")
@click.option("--allow-errors", is_flag=True, help="Exit with 0, and replace, despite bad rows.")
@click.option("--keep-drafts", is_flag=True, help="Also load drafts, hidden rows and totals.")
@click.option("--force", is_flag=True, help="Go on with a removal that looks like an accident.")
@click.option("--overwrite", is_flag=True, help="Let rows replace another file's rows, by id.")
@click.option("--forget", is_flag=True, help="Drop the flags that the index remembers for FILE.")
@click.option(
    "--format", type=click.Choice(_FORMATS), metavar="NAME", help=f"One of {', '.join(_FORMATS)}."
)
@click.option("--encoding", metavar="NAME", help="The files' encoding, such as cp1252 or gbk.")
@click.option("--delimiter", metavar="CHAR", help="Between a table's cells: a character, or tab.")
@click.option("--columns", metavar="A,B", help="The names for a table that has no header row.")
@click.option("--no-quotes", is_flag=True, help="Read a quote in a table as ordinary text.")
@click.option("--sheet", metavar="NAME", help="The workbook's sheet to read.")
@options.device
def index(
    files: tuple[str, ...], no_quotes: bool, vectors: bool | None, encoder: str, **flags: Any
) -> None:
    """Load files into an index, or bring it up to date.

    FILE is a document, a table, a folder of them, or - for standard input. The format, encoding
    and columns are detected. A file that is loaded again replaces its old records, and is read
    with the flags that it had before. With no FILE, --vectors, --no-vectors and --encoder
    rebuild the index from its own records.

    \b
    rerank index examples/faq.jsonl
    rerank index handbook/ --base-url https://docs.example/ --prune
    """
    from rerank.indexer.loading import Files, IncompleteLoadError

    if encoder and vectors is False:
        raise click.UsageError("Give --encoder or --no-vectors, not both.")
    wanted = encoder or vectors
    if not files and (wanted is None or flags["replace"] or flags["dry_run"]):
        raise click.UsageError("Missing argument 'FILE...'.")
    names = "index", "es", "opensearch", "device"
    searcher = options.searcher_of(**{name: flags.pop(name) for name in names})
    flags["metadata"] = {key: own if own[1:] else own[0] for key, own in flags["metadata"].items()}
    # The progress bar replaces sys.stderr, to keep messages above it.
    given = Files(files, lambda text: click.echo(printable(text), sys.stderr), required=True)
    try:
        report = searcher.add(given, vectors=wanted, quotes=not no_quotes, **flags)
    except IncompleteLoadError as error:
        _say_counts(error.report, dry_run=flags["dry_run"])
        raise
    if (new := report.stored - report.unchanged) and not flags["dry_run"]:
        say(f"Indexed {_count(new, 'record')} in {searcher.settings.index!r}.")
    _say_counts(report, dry_run=flags["dry_run"])
    if report.created and wanted is None:
        say("To search by meaning too, add --vectors. That needs one download.")
    if not (files or report.rebuilt):
        say("The index is already as you asked, so nothing was changed.")


def _say_counts(report: "LoadReport", *, dry_run: bool) -> None:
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
