"""The labelled sets that the benchmarks share, read from the folder that --data names."""

import argparse
import dataclasses
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from rerank import Reranker
from rerank.evaluation.labels.datasets import read_groups, with_bm25
from rerank.evaluation.labels.groups import Group
from rerank.evaluation.metrics import mean_metrics, ranked_order
from rerank.ranking.signals import standardised
from rerank.training.mining.collection import Collection, load_collection

MINILM = "cross-encoder/ms-marco-MiniLM-L6-v2"
TINYBERT = "cross-encoder/ms-marco-TinyBERT-L2-v2"

SUITES = {  # by their folders under --data
    "suite/en": ("wikiqa", "trecqa", "squad", "scifact", "stackfaq", "cranfield"),
    "suite/zh": ("dbqa", "cmrc"),
    "wide/en": ("cosqa", "esci", "hint3", "lotte"),
    "wide/zh": ("capretrieval", "stard"),
}
DEVELOPMENT = ("wide/en", "wide/zh", "dev")  # what settings may be chosen on
_BY_MAP = {"wikiqa", "wikiqa-train", "trecqa", "dbqa"}
_DEVELOPMENT_FILES = {
    "wikiqa": "wikiqa/dev.jsonl.gz",
    "wikiqa-train": "wikiqa/train.jsonl.gz",  # no shipped model trains on it
    "trecqa": "trecqa-clean/dev.jsonl.gz",
    "dbqa": "nlpcc2017-dbqa/dev.jsonl.gz",
}
_HELD_OUT = {"squad": "train", "cmrc2018": "dev", "drcd": "dev"}  # training sets, by their qrels
_HELD_OUT_QUESTIONS, _DEPTH = 400, 50

Sets = dict[str, list[Group]]


def parser_for(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=Path, required=True, help="see docs/benchmarks.md")
    return parser


def read_set(data: Path, name: str) -> list[Group]:
    suite = next(suite for suite, names in SUITES.items() if name in names)
    return read_groups(data / suite / f"{name}.jsonl.gz")


def read_suite(data: Path, suite: str) -> Sets:
    """`suite` is one of SUITES, or "dev" for development splits and held-out titles."""
    if suite != "dev":
        return {name: read_set(data, name) for name in SUITES[suite]}
    sets = {name: _held_out_sentences(data / name, qrels) for name, qrels in _HELD_OUT.items()}
    sets["scifact"] = read_groups(data / "scifact", split="train", depth=20)
    splits = {name: read_development_split(data, name) for name in _DEVELOPMENT_FILES}
    return splits | {name: _answerable(groups) for name, groups in sets.items()}


def read_development_split(data: Path, name: str) -> list[Group]:
    return _answerable(with_bm25(read_groups(data / _DEVELOPMENT_FILES[name])))


def _answerable(groups: list[Group]) -> list[Group]:
    return [_in_bm25_order(group) for group in groups if any(group.labels or [])]


def _held_out_sentences(folder: Path, qrels: str) -> list[Group]:
    """Questions on the titles that training never sees, with BM25's best sentences of any title."""
    own, rest = (load_collection(folder, qrels, held_out=held) for held in (True, False))
    both = Collection(own.documents + rest.documents, own.questions)
    groups = []
    for question in own.questions[:: max(1, len(own.questions) // _HELD_OUT_QUESTIONS)]:
        answer = both.answer_sentence(question)
        found = both.sentence_search.top(question.text, _DEPTH)
        texts = [both.sentences[position].text for position, _ in found]
        labels = [int(position == answer) for position, _ in found]
        groups.append(Group(question.text, texts, labels, [score for _, score in found]))
    return groups


def _in_bm25_order(group: Group) -> Group:
    assert group.labels and group.first_stage_scores
    order = ranked_order(group, group.first_stage_scores)
    return dataclasses.replace(
        group,
        texts=[group.texts[at] for at in order],
        labels=[group.labels[at] for at in order],
        first_stage_scores=[group.first_stage_scores[at] for at in order],
        text_ids=None,
    )


def blended(logits: np.ndarray, group: Group, share: float) -> np.ndarray:
    """Mix logits with the group's BM25 scores as the ranking does, without its constraints."""
    return (1 - share) * logits + share * standardised(np.array(group.first_stage_scores), logits)


def figure(name: str, groups: Sequence[Group], reranker: Reranker, *, scores: bool = True) -> float:
    """Return the set's MAP or nDCG@10 through `Reranker.rank`."""
    rankings = (reranker.rank(g.query, g.hits() if scores else g.texts) for g in groups)
    return figure_of_orders(name, groups, [[hit.index for hit in ranking] for ranking in rankings])


def figure_of_orders(name: str, groups: Sequence[Group], orders: Sequence[list[int]]) -> float:
    return figure_of_scores(name, groups, [-np.argsort(order) for order in orders])


def figure_of_scores(name: str, groups: Sequence[Group], scores: Sequence[np.ndarray]) -> float:
    return mean_metrics(groups, scores)["map" if name in _BY_MAP else "ndcg@10"]


def print_row(*cells: object) -> None:
    shown = (f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print(f"| {' | '.join(shown)} |", flush=True)


def print_header(names: Iterable[str]) -> None:
    columns = list(names)
    print()
    print_row(*columns)
    print("|---" * len(columns) + "|")


def print_figures(title: str, sets: Sets, reranker: Reranker, *, scores: bool = True) -> float:
    figures = [figure(name, groups, reranker, scores=scores) for name, groups in sets.items()]
    mean = float(np.mean(figures))
    print_row(title, *figures, mean)
    return mean
