"""From a user's judgements, clicks or queries to the candidates that rankers are given."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path
from random import Random
from typing import TypeVar

from rerank.errors import InputError
from rerank.evaluation.contest import Contest, index_names
from rerank.evaluation.judge import Judge
from rerank.evaluation.labels import clicks
from rerank.evaluation.labels.columns import read_labelled_rows
from rerank.evaluation.labels.datasets import read_groups, with_bm25
from rerank.evaluation.labels.judgements import (
    JudgedQuery,
    read_questions,
    search_corpus,
    search_index,
    with_hits,
)
from rerank.evaluation.labels.layouts import Layout, layout_of, unread_label_notices
from rerank.evaluation.labels.queries import logged_queries
from rerank.evaluation.labels.request_log import shown_rows
from rerank.evaluation.metrics import METRICS
from rerank.evaluation.rankers import counted
from rerank.evaluation.template import Template
from rerank.limits import check_count, check_range
from rerank.ranking.candidates import checked_language
from rerank.ranking.hits import read_hits
from rerank.ranking.reranker import Reranker
from rerank.scorers.loading import Model
from rerank.search.answering import model_of
from rerank.search.searcher import Searcher, server_of
from rerank.settings import Settings

Item = TypeVar("Item")
Place = str | os.PathLike[str]

_MOST_UNLABELLED = 1_000  # more than a judge gets through in its usual time on a CPU
_ROWS_NAMED = 10
_WITHOUT_TEXTS = ("queries", "clicks")


@dataclasses.dataclass
class Source:
    """The arguments that `evaluate` and `tune` share."""

    data: Place
    searcher: Searcher | None
    qrels: Place | None
    log: Place | None
    split: str
    depth: int | None
    limit: int | None
    metric: str
    search: Place | None
    judge: Model | None
    minutes: float
    position_bias: float
    device: str
    threads: int | None
    language: str

    def __post_init__(self) -> None:
        if self.metric not in METRICS:
            choices = ", ".join(METRICS)
            raise InputError(f"There is no metric {self.metric!r}. Choose from: {choices}.")
        check_count("depth", self.depth, least=1, optional=True)
        check_count("limit", self.limit, least=1, optional=True)
        check_range("minutes", self.minutes)
        check_range("position_bias", self.position_bias, most=clicks.MOST_BIAS)
        self.language = checked_language(self.language)
        self.path, self.notices = Path(self.data).expanduser(), list[str]()

    def contest(self, rerankers: Sequence[Reranker], signals: Sequence[str] = ()) -> Contest:
        """`signals` are fields that the hits must bring."""
        layout = "ids" if self.qrels else "clicks" if self.log else layout_of(self.path)
        if self.searcher or self.path.is_dir():
            contest = self._searched(layout, rerankers, signals)
        else:
            contest = self._frozen(layout)
        self._check_candidates(contest)
        if self.judge and layout != "queries":
            self.notices.append("The data's own labels are not used, since a judge was named.")
        elif not (self.qrels or self.log):
            self.notices += unread_label_notices(self.path)
        judge = Judge(self.judge, self.minutes, self.device, self.threads, self.language)
        contest.judge = judge if self.judge or layout == "queries" else None
        contest.notices = counted(contest.name, contest.notices) + _first_rows(self.notices)
        return contest

    def _check_candidates(self, contest: Contest) -> None:
        empty, count = sum(not group.texts for group in contest.groups), len(contest.groups)
        if empty == count:
            raise InputError(
                f"The search found nothing for any of the {count:,} question(s), so there is "
                "nothing to rank. Check the index, its fields and the search's filters."
            )
        if empty > count / 2:
            self.notices.append(f"The search found nothing for {empty:,} of {count:,} questions.")

    def _searched(
        self, layout: Layout, rerankers: Sequence[Reranker], signals: Sequence[str]
    ) -> Contest:
        template = Template(Path(self.search).expanduser()) if self.search else None
        if not (questions := self._questions(layout, template.columns if template else ())):
            raise InputError(f"No row of {self.path} can be used. {' '.join(self.notices[:1])}")
        most = _MOST_UNLABELLED if layout == "queries" else None
        questions = sample(questions, self.limit or most)
        if template:
            if not (server := self.searcher and server_of(self.searcher)):
                raise InputError("A search body needs a cluster to run on. Give --es and --index.")
            from rerank.evaluation.their_search import TheirSearch

            client, settings = server
            settings = dataclasses.replace(settings, depth=self.depth or settings.depth)
            return TheirSearch(template, client, settings, rerankers, signals).contest(questions)
        if self.searcher:
            return _on_index(self.searcher, rerankers, questions, self.depth)
        depth = self.depth or Settings.depth
        return Contest.with_bm25(search_corpus(self.path, questions, depth, self.language))

    def _questions(self, layout: Layout, context: Sequence[str]) -> list[JudgedQuery]:
        """`context` names the columns that the search needs besides the question."""
        path = self.path
        if layout == "queries":
            asked = enumerate(logged_queries(path, context, self.notices), 1)
            return [JudgedQuery(str(n), text, context=values) for n, (text, values) in asked]
        if layout != "clicks":
            qrels = Path(self.qrels).expanduser() if self.qrels else None
            return read_questions(path, qrels, self.split, context, self.notices)
        if self.metric != "ndcg@10":
            raise InputError(
                "Clicks are corrected for position in nDCG@10 only. Leave out the metric."
            )
        rows = read_labelled_rows(path)
        if self.log:
            index = self.searcher.settings.index if self.searcher else ""
            rows = shown_rows(Path(self.log).expanduser(), path, index, self.notices)
        log = clicks.read_clicks(path, self.position_bias, rows, context, self.notices)
        return clicks.clicked_questions(log)

    def _frozen(self, layout: Layout) -> Contest:
        if self.qrels or self.search or layout in _WITHOUT_TEXTS:
            raise InputError("Queries, qrels and clicks need an index to search. Pass a searcher.")
        if self.depth:
            raise InputError(
                f"depth applies to an index or a BEIR folder, and {self.path} has its own "
                "candidates. Leave it out, or name the index to search."
            )
        hint = " To classify these pairs, name a classifier as the model." * (layout == "pairs")
        try:
            groups = read_groups(self.path)
        except InputError as error:
            raise InputError(f"{error}{hint}") from error
        if all(len(set(group.labels)) < 2 for group in groups):
            raise InputError(
                f"No question in {self.path} has both a better and a worse candidate, so every "
                f"order scores the same.{hint or ' Label some candidates 1 and others 0.'}"
            )
        if any(group.texts and not group.first_stage_scores for group in groups):
            groups = with_bm25(groups, self.language)
            self.notices.append(
                "BM25's scores come from the file's own texts, as not every candidate has a `bm25`."
            )
        return Contest.with_bm25(sample(groups, self.limit))


def _first_rows(notices: list[str]) -> list[str]:
    """A long log has many rows that are left out."""
    rows = [own for own in dict.fromkeys(notices) if " was left out: " in own]
    more = [f"So were {len(rows) - _ROWS_NAMED:,} more rows."] * (len(rows) > _ROWS_NAMED)
    return [*rows[:_ROWS_NAMED], *more, *(own for own in notices if " was left out: " not in own)]


def needs_index(path: Path) -> bool:
    """Whether the file has queries or clicks, and no texts to rank."""
    return layout_of(path) in _WITHOUT_TEXTS


def _on_index(
    searcher: Searcher,
    rerankers: Sequence[Reranker],
    questions: list[JudgedQuery],
    depth: int | None,
) -> Contest:
    scorer = next(filter(None, map(model_of, rerankers)), None)
    groups, searches, seconds = search_index(searcher, questions, scorer, depth)
    plain = with_hits(questions, (read_hits(own.bm25, own.found.fields) for own in searches))
    contest = Contest.with_bm25(groups, plain)
    contest.seconds, contest.frequencies = seconds, searches[0].frequencies
    contest.min_confidence = searcher.settings.min_confidence
    hits = (hit for own in searches for hit in own.found.hits)
    contest.indexes = index_names(searcher.settings.index, hits)
    contest.notices = [notice for own in searches for notice in own.found.notices]
    return contest


def sample(items: list[Item], limit: int | None) -> list[Item]:
    if limit is None or limit >= len(items):
        return items
    return [items[position] for position in sorted(Random(0).sample(range(len(items)), limit))]
