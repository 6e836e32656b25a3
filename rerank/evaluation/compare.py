"""`evaluate`: labelled data and models in, a report out."""

import functools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from random import Random
from typing import Any, TypeVar

from rerank.classifier import PairClassifier
from rerank.data.datasets import holds_pairs, read_groups, read_pairs, with_bm25
from rerank.data.groups import Group
from rerank.data.judgements import read_questions, search_corpus, search_index
from rerank.errors import InputError
from rerank.evaluation import classifiers, rankers
from rerank.evaluation.metrics import METRICS
from rerank.evaluation.report import Latency, Report
from rerank.limits import check_count, check_range
from rerank.reranker import Reranker, scorer_of
from rerank.scorers.light.folder import MANIFEST, SHIPPED, ModelFolder
from rerank.scorers.loading import Model
from rerank.search import Searcher, candidates_of
from rerank.settings import Settings

Contender = Model | Reranker | PairClassifier
Item = TypeVar("Item")


def evaluate(
    data: str | os.PathLike[str],
    models: Contender | Sequence[Contender] | Mapping[str, Contender] = SHIPPED[0],
    *,
    searcher: Searcher | None = None,
    qrels: str | os.PathLike[str] | None = None,
    split: str = "test",
    depth: int | None = None,
    limit: int | None = None,
    metric: str = "ndcg@10",
    threshold: float | None = None,
    device: str = "cpu",
    threads: int | None = None,
) -> Report:
    """Compare models with BM25 on the same questions, or classifiers on the same pairs.

    :param data: a file of labelled candidates or pairs, or a BEIR folder. With `searcher`,
        the queries.
    :param models: what `Reranker` or `PairClassifier` takes, or one already built.
        A mapping names them.
    :param searcher: a live index to take candidates from. It is only read.
    :param qrels: the judgements, if `data` does not hold them.
    :param split: which qrels of a BEIR folder to use.
    :param depth: how many of BM25's hits to take from an index or a BEIR folder.
    :param limit: use a fixed random sample of this many questions or pairs.
    :param metric: the one that the report's `changes` and `plot` go by.
    :param threshold: the relevance that counts as an answer, in place of each model's own.
    """
    if metric not in METRICS:
        raise InputError(f"There is no metric {metric!r}. Choose from: {', '.join(METRICS)}.")
    check_range("threshold", threshold, most=1)
    check_count("depth", depth, least=1, optional=True)
    check_count("limit", limit, least=1, optional=True)
    path, named = Path(data).expanduser(), _named(models)
    classifying = [name for name, model in named.items() if is_classifier(model)]
    if classifying:
        if len(classifying) < len(named) or searcher or qrels or path.is_dir():
            raise InputError(
                f"{classifying[0]} is a pair classifier. Evaluate it on a file of labelled pairs, "
                "apart from any ranking model or index."
            )
        pairs = _sample(read_pairs(path), limit)
        built = _built(named, PairClassifier, device, threads)
        return classifiers.compare_classifiers(pairs, built)

    rerankers = _built(named, Reranker, device, threads)
    seconds: list[float] = []
    notices: list[str] = []
    plain = None
    if searcher or path.is_dir():
        judgements = None if qrels is None else Path(qrels).expanduser()
        questions = _sample(read_questions(path, judgements, split), limit)
        if searcher:
            reader = next(filter(scorer_of, rerankers.values()), None)
            search = functools.partial(candidates_of, searcher, reranker=reader, depth=depth)
            groups, plain, seconds, notices = search_index(search, questions)
        else:
            groups = search_corpus(path, questions, depth or Settings.depth)
    elif qrels:
        raise InputError("qrels need an index to search. Pass a searcher too.")
    elif depth:
        raise InputError(
            f"depth applies to an index or a BEIR folder, and {path} has its own candidates. "
            "Leave it out, or name the index to search."
        )
    else:
        groups, notices = _frozen(path)
        groups = _sample(groups, limit)
    report = rankers.compare_rankers(groups, rerankers, metric, threshold, plain)
    report.systems[0].latency = Latency.of(seconds) if seconds else None
    report.notices[:0] = rankers.counted(rankers.BASELINE, notices)
    return report


def _named(models: Contender | Sequence[Contender] | Mapping[str, Contender]) -> dict[str, Any]:
    given: list[tuple[str, Any]]
    if isinstance(models, Mapping):
        given = list(models.items())
    else:
        listed = models if isinstance(models, list | tuple) else [models]
        given = [
            (str(model) if isinstance(model, str | os.PathLike) else type(model).__name__, model)
            for model in listed
        ]
    named: dict[str, Any] = {}
    for number, (name, model) in enumerate(given, 1):
        taken = name in named or name in (rankers.BASELINE, classifiers.BASELINE)
        named[f"{name} {number}" if taken else name] = model
    return named


def is_classifier(model: Contender) -> bool:
    if isinstance(model, str | os.PathLike) and (Path(model).expanduser() / MANIFEST).is_file():
        return bool(ModelFolder(model if isinstance(model, str) else Path(model)).info.labels)
    return isinstance(model, PairClassifier)


def _built(
    named: dict[str, Any], kind: type[Any], device: str, threads: int | None
) -> dict[str, Any]:
    return {
        name: model if isinstance(model, kind) else kind(model, device=device, threads=threads)
        for name, model in named.items()
    }


def _sample(items: list[Item], limit: int | None) -> list[Item]:
    if limit is None or limit >= len(items):
        return items
    return [items[position] for position in sorted(Random(0).sample(range(len(items)), limit))]


def _frozen(path: Path) -> tuple[list[Group], list[str]]:
    hint = " To classify these pairs, name a classifier as the model." * holds_pairs(path)
    try:
        groups = read_groups(path)
    except InputError as error:
        raise InputError(f"{error}{hint}") from error
    if all(len(set(group.labels or [])) < 2 for group in groups):
        raise InputError(
            f"No question in {path} has both a better and a worse candidate, so every order "
            f"scores the same.{hint or ' Label some candidates 1 and others 0.'}"
        )
    if all(group.first_stage_scores is not None for group in groups):
        return groups, []
    notice = "Its scores come from the file's own texts, as not every candidate has a `bm25`."
    return with_bm25(groups), [notice]
