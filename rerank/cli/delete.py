from typing import Any

import click

from rerank.cli import options
from rerank.cli.terminal import printable, say
from rerank.errors import InputError


@click.command()
@options.index
@click.option(
    "--id", "ids", multiple=True, metavar="ID", help="Delete only this record. Repeatable."
)
@click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
def delete(ids: tuple[str, ...], yes: bool, **flags: Any) -> None:
    """Delete an index, or some of its records.

    \b
    rerank delete --index faq --id 12 --id 13
    """
    searcher = options.searcher_of(**flags)
    settings = searcher.settings
    ids = tuple(dict.fromkeys(identifier.strip() for identifier in ids))
    if not yes:
        what = f"{len(ids)} record(s) from the" if ids else "the whole"
        where = "Elasticsearch" if settings.uses_elasticsearch else "embedded"
        question = f"Delete {what} {where} index {settings.index!r}?"
        try:
            click.confirm(printable(question), abort=True, err=True)
        except click.Abort:
            raise InputError("Nothing was deleted. Answer y, or give --yes.") from None
    if not ids:
        searcher.delete()
        say(f"Deleted the index {settings.index!r}.")
        return
    removed = searcher.remove(ids)
    say(f"Deleted {len(removed)} record(s).")
    if len(removed) < len(ids):
        missing = ", ".join(repr(identifier) for identifier in ids if identifier not in removed)
        raise InputError(f"No record has the id {missing}. For a sentence, give its document's id.")
