"""`evaluate`: labelled data and models in, a report out."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rerank.errors import InputError
from rerank.evaluation import classifiers, rankers
from rerank.evaluation.contest import BASELINE, THEIR_BASELINE
from rerank.evaluation.judge import name_of
from rerank.evaluation.labels.datasets import read_pairs
from rerank.evaluation.report import Report
from rerank.evaluation.sources import Source, sample
from rerank.limits import check_range
from rerank.ranking.reranker import Reranker
from rerank.scorers.light.folder import MANIFEST, SHIPPED, ModelFolder
from rerank.scorers.loading import Model
from rerank.scorers.pair_classifier import PairClassifier
from rerank.search.searcher import Searcher

Contender = Model | Reranker | PairClassifier

_BASELINES = (BASELINE, THEIR_BASELINE, classifiers.BASELINE)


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
    search: str | os.PathLike[str] | None = None,
    judge: Model | None = None,
    minutes: float = 2,
    position_bias: float = 1,
    log: str | os.PathLike[str] | None = None,
    language: str = "auto",
) -> Report:
    """Compare models with BM25 on the same questions, or classifiers on the same pairs.

    :param data: a file of labelled candidates or pairs, or a BEIR folder. With `searcher`,
        the queries: with judgements, with clicks, or alone for a model to judge.
    :param models: what `Reranker` or `PairClassifier` takes, or one already built.
        A mapping names them.
    :param searcher: a live index to take candidates from. It is only read.
    :param qrels: the judgements, if `data` does not hold them.
    :param split: which qrels of a BEIR folder to use.
    :param depth: how many of BM25's hits to take from an index or a BEIR folder.
    :param limit: use a fixed random sample of this many questions or pairs.
    :param metric: the one that the report's `changes` and `plot` go by.
    :param threshold: the relevance that counts as an answer, in place of each model's own.
    :param search: a file with your own search's body, as the baseline in place of BM25.
    :param judge: the cross-encoder that labels the hits. By default one is chosen if needed.
    :param minutes: the time that the judge may take.
    :param position_bias: for clicks, position p is looked at with chance 1 / p ** this.
    :param log: the service's request log. `data` then has clicks by `request_id` and `doc_id`.
    :param language: an ISO 639 code, for BM25 and for the models that are not built yet.
    """
    given = locals()
    source = Source(**{field.name: given[field.name] for field in dataclasses.fields(Source)})
    check_range("threshold", threshold, most=1)
    path, named = source.path, _named(models)
    classifying = [name for name, model in named.items() if is_classifier(model)]
    if classifying:
        if len(classifying) < len(named) or searcher or qrels or search or judge or path.is_dir():
            raise InputError(
                f"{classifying[0]} is a pair classifier. Evaluate it on a file of labelled pairs, "
                "apart from any ranking model or index."
            )
        pairs = sample(read_pairs(path), limit)
        built = _built(named, PairClassifier, device=device, threads=threads)
        return classifiers.compare_classifiers(pairs, built)

    rerankers = _built(named, Reranker, device=device, threads=threads, language=language)
    contest = source.contest(list(rerankers.values()))
    return rankers.compare_rankers(contest, rerankers, metric, threshold)


def _named(models: Contender | Sequence[Contender] | Mapping[str, Contender]) -> dict[str, Any]:
    if isinstance(models, Mapping):
        given = list(models.items())
    else:
        listed: Any = models if isinstance(models, list | tuple) else [models]
        given = [(name_of(model), model) for model in listed]
    named: dict[str, Any] = {}
    for number, (name, model) in enumerate(given, 1):
        taken = name in named or name in _BASELINES
        named[f"{name} {number}" if taken else name] = model
    return named


def is_classifier(model: Contender) -> bool:
    if isinstance(model, str | os.PathLike) and (Path(model).expanduser() / MANIFEST).is_file():
        return bool(ModelFolder(model if isinstance(model, str) else Path(model)).info.labels)
    return isinstance(model, PairClassifier)


def _built(named: dict[str, Any], kind: type[Any], **options: Any) -> dict[str, Any]:
    return {
        name: own if isinstance(own, kind) else kind(own, **options) for name, own in named.items()
    }
