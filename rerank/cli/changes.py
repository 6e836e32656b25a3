from collections import Counter
from itertools import zip_longest
from pathlib import Path
from typing import Any

import click

from rerank.cli import options
from rerank.cli.terminal import printable
from rerank.errors import InputError
from rerank.indexer.readers import read_rows

_SHOWN, _COLUMN = 5, 36  # hits of each order, and the characters of each


@click.command()
@click.argument("log", type=options.PATH)
@options.count("--top", default=20, help="List N queries. [default: 20]")
def changes(log: Path, top: int) -> None:
    """List the queries that re-ranking would change most.

    LOG is the request log of `rerank serve --shadow --request-log LOG`.
    """
    latest, counts = {}, Counter[tuple[str, str]]()
    for line in (row.data for row in read_rows(log, format="jsonl")):
        if isinstance(line, dict) and line.get("reranked_ids") and not line.get("from"):
            key = str(line.get("index")), str(line.get("query"))
            latest[key] = line.get("ids", []), line["reranked_ids"]
            counts[key] += 1
    if not latest:
        raise InputError(f"No search in {log} has both orders. Log some with serve --shadow.")
    change = {key: _change(*orders) for key, orders in latest.items()}
    changed = sorted(filter(change.get, change), key=lambda key: (-change[key], -counts[key]))
    click.echo(f"{len(changed):,} of {len(latest):,} queries would get another first page.")
    for key in changed[:top]:
        index, query = (" ".join(part.split()) for part in key)
        about = f"in {index}, searches: {counts[key]:,}, change: {change[key]:.0%}"
        click.echo(printable(f"\n{query}  ({about})\n    {'now':{_COLUMN}}  re-ranked"))
        for place, pair in enumerate(list(zip_longest(*latest[key], fillvalue=""))[:_SHOWN], 1):
            now, new = (" ".join(str(one).split()) for one in pair)
            click.echo(printable(f"{place:2}  {now:{_COLUMN}}  {new}"))


def _change(old: list[Any], new: list[Any]) -> float:
    """The part of the first k hits that is new, averaged over k, so that the top counts most."""
    depths = range(1, max(len(old), len(new)) + 1)
    return 1 - sum(len({*old[:k]} & {*new[:k]}) / k for k in depths) / len(depths)
