"""`evaluate`: labelled data and models in, a report out."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from random import Random
from typing import Any, TypeVar

from rerank.data import clicks
from rerank.data.datasets import (
    holds_pairs,
    read_groups,
    read_pairs,
    unread_label_notices,
    with_bm25,
)
from rerank.data.groups import Group
from rerank.data.judgements import JudgedQuery, read_questions, search_corpus, search_index
from rerank.data.queries import is_query_log, read_query_log
from rerank.errors import InputError
from rerank.evaluation import classifiers, rankers
from rerank.evaluation.answers import titles_of_corpus, titles_of_hits
from rerank.evaluation.judge import Judge
from rerank.evaluation.metrics import METRICS
from rerank.evaluation.rankers import Contest
from rerank.evaluation.report import Latency, Report
from rerank.limits import check_count, check_range
from rerank.ranking.reranker import Reranker
from rerank.retrieval.searcher import Searcher, candidates_of, model_of, server_of
from rerank.retrieval.widening import Found
from rerank.scorers.light.folder import MANIFEST, SHIPPED, ModelFolder
from rerank.scorers.loading import Model
from rerank.scorers.pair_classifier import PairClassifier
from rerank.settings import Settings

Contender = Model | Reranker | PairClassifier
Item = TypeVar("Item")

_BASELINES = (rankers.BASELINE, rankers.THEIR_BASELINE, classifiers.BASELINE)
_MOST_UNLABELLED = 1_000  # more than a judge gets through in its usual time on a CPU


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
    """
    if metric not in METRICS:
        raise InputError(f"There is no metric {metric!r}. Choose from: {', '.join(METRICS)}.")
    check_range("threshold", threshold, most=1)
    check_count("depth", depth, least=1, optional=True)
    check_count("limit", limit, least=1, optional=True)
    check_range("minutes", minutes)
    check_range("position_bias", position_bias, most=clicks.MOST_BIAS)
    path, named = Path(data).expanduser(), _named(models)
    classifying = [name for name, model in named.items() if is_classifier(model)]
    if classifying:
        if len(classifying) < len(named) or searcher or qrels or search or judge or path.is_dir():
            raise InputError(
                f"{classifying[0]} is a pair classifier. Evaluate it on a file of labelled pairs, "
                "apart from any ranking model or index."
            )
        pairs = _sample(read_pairs(path), limit)
        built = _built(named, PairClassifier, device, threads)
        return classifiers.compare_classifiers(pairs, built)

    rerankers = _built(named, Reranker, device, threads)
    judgements = None if qrels is None else Path(qrels).expanduser()
    unlabelled = not judgements and is_query_log(path)
    seconds: list[float] = []
    notices: list[str] = []
    if searcher or path.is_dir():
        questions = _questions(path, judgements, split, position_bias, metric)
        questions = _sample(questions, limit or (_MOST_UNLABELLED if unlabelled else None))
        if search:
            contest, seconds, notices = _on_their_search(search, searcher, questions, depth)
        elif searcher:
            contest, seconds, notices = _on_index(searcher, rerankers, questions, depth)
        else:
            contest = Contest.with_bm25(search_corpus(path, questions, depth or Settings.depth))
            contest.title_ends = titles_of_corpus(path, contest.groups)
    else:
        groups, notices = _frozen(path, has_queries=bool(qrels or search), depth=depth)
        contest = Contest.with_bm25(_sample(groups, limit))
    judging = Judge(judge, minutes, device, threads) if judge or unlabelled else None
    report = rankers.compare_rankers(contest, rerankers, metric, threshold, judging)
    report.systems[0].latency = Latency.of(seconds) if seconds else None
    report.notices[:0] = rankers.counted(contest.name, notices)
    if judging and not unlabelled:
        report.notices.append("The data's own labels are not used, since a judge was named.")
    elif not judgements:
        report.notices += unread_label_notices(path)
    return report


def needs_index(path: Path) -> bool:
    """Whether the file has queries or clicks, and no texts to rank."""
    return is_query_log(path) or clicks.is_click_log(path)


def _questions(
    path: Path, qrels: Path | None, split: str, position_bias: float, metric: str
) -> list[JudgedQuery]:
    if qrels or not needs_index(path):
        return read_questions(path, qrels, split)
    if is_query_log(path):
        return [JudgedQuery(str(n), text) for n, text in enumerate(read_query_log(path), 1)]
    if metric != "ndcg@10":
        raise InputError("Clicks are corrected for position in nDCG@10 only. Leave out the metric.")
    return clicks.clicked_questions(clicks.read_clicks(path, position_bias))


def _on_index(
    searcher: Searcher,
    rerankers: Mapping[str, Reranker],
    questions: list[JudgedQuery],
    depth: int | None,
) -> tuple[Contest, list[float], list[str]]:
    scorer = next(filter(None, map(model_of, rerankers.values())), None)
    searches: list[Found] = []

    def find(question: str) -> Found:
        searches.append(candidates_of(searcher, question, scorer, depth))
        return searches[-1]

    groups, plain, seconds, notices = search_index(find, questions)
    contest = Contest.with_bm25(groups, plain)
    contest.title_ends = {t: end for own in searches for t, end in titles_of_hits(own).items()}
    contest.min_confidence = searcher.settings.min_confidence
    return contest, seconds, notices


def _on_their_search(
    template: str | os.PathLike[str],
    searcher: Searcher | None,
    questions: list[JudgedQuery],
    depth: int | None,
) -> tuple[Contest, list[float], list[str]]:
    if not (server := searcher and server_of(searcher)):
        raise InputError("A search body needs a cluster to run on. Give --es and --index.")
    from rerank.evaluation.their_search import TheirSearch, read_template

    client, settings = server
    settings = dataclasses.replace(settings, depth=depth or settings.depth)
    theirs = TheirSearch(read_template(Path(template).expanduser()), client, settings)
    groups, seconds, notices = theirs.search(questions)
    return Contest(groups, groups, theirs.rank, rankers.THEIR_BASELINE), seconds, notices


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
        taken = name in named or name in _BASELINES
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


def _frozen(path: Path, *, has_queries: bool, depth: int | None) -> tuple[list[Group], list[str]]:
    if has_queries or needs_index(path):
        raise InputError("Queries, qrels and clicks need an index to search. Pass a searcher too.")
    if depth:
        raise InputError(
            f"depth applies to an index or a BEIR folder, and {path} has its own candidates. "
            "Leave it out, or name the index to search."
        )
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
