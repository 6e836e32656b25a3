"""One model's figures on development data, question by question, so that two can be compared."""

import functools
import json
from pathlib import Path
from random import Random
from typing import Any

import numpy as np

from benchmarks.suite import Sets, figure, read_development_split, read_suite
from rerank import Reranker
from rerank.evaluation.labels.bm25 import TextSearch
from rerank.evaluation.labels.datasets import read_groups
from rerank.evaluation.labels.groups import Group
from rerank.evaluation.thresholds import calibration
from rerank.indexer.readers import read_rows
from rerank.text.sentences import sentence_spans
from rerank.training.burying import buried_copies

_PASSAGES, _RIGHT_ANSWERS_KEPT = 5, 0.85

Figures = dict[str, list[float]]  # by "suite/set", with a value for each question where it has one


def development_figures(data: Path, model: str | Path, kept: Path, chinese: bool) -> Figures:
    """Measure the model, unless the file `kept` already has its figures."""
    if not kept.exists():
        reranker, figures = Reranker(model, threads=1), {}
        for suite, sets in _ranking_sets(data, chinese).items():
            for name, groups in sets.items():
                figures[f"{suite}/{name}"] = [figure(name, [one], reranker) for one in groups]
        wikiqa = read_groups(data / "wikiqa/dev.jsonl.gz")
        said = np.concatenate([_relevance(reranker, one.query, one.texts) for one in wikiqa])
        labels = np.concatenate([one.labels or [] for one in wikiqa])
        figures["ece/wikiqa"] = [calibration(said, labels)["ece"]]
        for name in ["tv-manual", "squad", *["cmrc"] * chinese]:
            own = _answer_figures(_sentence_groups(data / "answers" / name), reranker)
            figures |= {f"{measure}/{name}": values for measure, values in own.items()}
        kept.write_text(json.dumps(figures))
    return json.loads(kept.read_text())


@functools.cache
def _ranking_sets(data: Path, chinese: bool) -> dict[str, Sets]:
    wide = {suite: read_suite(data, suite) for suite in ["wide/en", *["wide/zh"] * chinese]}
    splits = ["wikiqa", "wikiqa-train", "trecqa", *["dbqa"] * chinese]
    return wide | {"dev": {name: read_development_split(data, name) for name in splits}}


def _relevance(reranker: Reranker, query: str, texts: list[str]) -> np.ndarray:
    return np.array(reranker.relevance(query, texts), np.float64)


@functools.cache
def _sentence_groups(folder: Path) -> list[Group]:
    """The sentences of BM25's best passages, unless those miss an answer that there is."""
    passages = [row.data for row in read_rows(folder / "passages.jsonl.gz")]
    search = TextSearch([f"{passage['title']} {passage['text']}" for passage in passages])
    groups = []
    for question in (row.data for row in read_rows(folder / "questions.jsonl.gz")):
        found = [passages[at] for at, _ in search.top(question["query"], _PASSAGES)]
        spans = [(one, *span) for one in found for span in sentence_spans(one["text"])]
        labels = [int(_is_right(*span, question["answers"])) for span in spans]
        sentences = [passage["text"][start:end] for passage, start, end in spans]
        if any(labels) or (spans and not question["answers"]):
            groups.append(Group(question["query"], sentences, labels))
    return groups


def _answer_figures(groups: list[Group], reranker: Reranker) -> Figures:
    """Judge the model alone, without `ask`'s rules."""
    answerable = [group for group in groups if any(group.labels or [])]
    right, highest = _best_texts(answerable, reranker)
    threshold = np.quantile(highest[right > 0], 1 - _RIGHT_ANSWERS_KEPT)
    _, wrong = _best_texts([group for group in groups if not any(group.labels or [])], reranker)
    buried, _ = _best_texts(buried_copies(answerable, 1, Random(0)), reranker)
    figures = {"right": right, "refused": wrong < threshold, "buried": buried}
    return {name: values.astype(float).tolist() for name, values in figures.items()}


def _best_texts(groups: list[Group], reranker: Reranker) -> tuple[np.ndarray, np.ndarray]:
    """Return the label and the relevance of each group's best text."""
    scored = [(g.labels or [], _relevance(reranker, g.query, g.texts)) for g in groups]
    best = np.array([(labels[own.argmax()], own.max()) for labels, own in scored])
    return best[:, 0], best[:, 1]


def _is_right(passage: Any, start: int, end: int, answers: list[Any]) -> bool:
    """The sentence covers half of an answer, or half of it lies in one."""
    return any(
        2 * (min(end, one["end"]) - max(start, one["start"]))
        >= min(end - start, one["end"] - one["start"])
        for one in answers
        if one["id"] == passage["id"]
    )
