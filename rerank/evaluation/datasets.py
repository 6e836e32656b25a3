"""Labelled questions with their candidates."""

import csv
import gzip
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rerank.evaluation.groups import Group


def _rows(path: Path) -> Iterator[dict[str, Any]]:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as lines:
        yield from (json.loads(line) for line in lines if line.strip())


def read_groups(path: Path, *, split: str = "test", depth: int = 100) -> list[Group]:
    """Read frozen candidates, or BM25's top `depth` for one qrels file of a BEIR folder."""
    if path.is_dir():
        return _beir(path, split, depth)
    groups = []
    for row in _rows(path):
        found = row["candidates"]
        groups.append(
            Group(
                row["query"],
                [c["text"] for c in found],
                [c["label"] for c in found],
                [c["bm25"] for c in found] if all("bm25" in c for c in found) else None,
                id=row["id"],
                text_ids=[c["id"] for c in found],
                grades=row.get("grades"),
            )
        )
    return groups


def _beir(folder: Path, split: str, depth: int) -> list[Group]:
    from rerank.training.distil.bm25 import TextSearch

    corpus = list(_rows(next(folder.glob("corpus.jsonl*"))))
    texts = [f"{row.get('title', '')} {row['text']}".strip() for row in corpus]
    queries = {row["_id"]: row["text"] for row in _rows(next(folder.glob("queries.jsonl*")))}
    qrels: dict[str, dict[str, int]] = {}
    with (folder / "qrels" / f"{split}.tsv").open(encoding="utf-8") as lines:
        for row in csv.DictReader(lines, delimiter="\t"):
            qrels.setdefault(row["query-id"], {})[row["corpus-id"]] = int(row["score"])
    search = TextSearch(texts)
    groups = []
    for query_id, grades in qrels.items():
        top = search.top(queries[query_id], depth)
        ids = [corpus[position]["_id"] for position, _ in top]
        groups.append(
            Group(
                queries[query_id],
                [texts[position] for position, _ in top],
                [max(0, grades.get(text_id, 0)) for text_id in ids],
                [score for _, score in top],
                id=query_id,
                text_ids=ids,
                grades=[grade for grade in grades.values() if grade > 0],
            )
        )
    return groups
