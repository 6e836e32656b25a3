"""From a user's judgements, clicks or queries to the candidates that rankers are given."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path
from random import Random
from typing import TypeVar

from rerank.errors import InputError
from rerank.evaluation.answers import titles_of_corpus, titles_of_hits
from rerank.evaluation.contest import Contest, index_names
from rerank.evaluation.judge import Judge
from rerank.evaluation.labels import clicks
from rerank.evaluation.labels.columns import read_labelled_rows
from rerank.evaluation.labels.datasets import (
    holds_pairs,
    read_groups,
    unread_label_notices,
    with_bm25,
)
from rerank.evaluation.labels.groups import Group
from rerank.evaluation.labels.judgements import (
    JudgedQuery,
    read_questions,
    search_corpus,
    search_index,
)
from rerank.evaluation.labels.queries import is_query_log, logged_queries
from rerank.evaluation.labels.request_log import shown_rows
from rerank.evaluation.metrics import METRICS
from rerank.evaluation.template import Template
from rerank.limits import check_count, check_range
from rerank.ranking.candidates import checked_language
from rerank.ranking.reranker import Reranker
from rerank.scorers.loading import Model
from rerank.search.answering import model_of
from rerank.search.relaxation import Found
from rerank.search.searcher import Searcher, candidates_of, server_of
from rerank.settings import Settings

Item = TypeVar("Item")
Place = str | os.PathLike[str]

_MOST_UNLABELLED = 1_000  # more than a judge gets through in its usual time on a CPU
_ROWS_NAMED = 10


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

    def contest(
        self, rerankers: Sequence[Reranker], signals: Sequence[str] = ()
    ) -> tuple[Contest, Judge | None]:
        """`signals` are fields that the hits must bring."""
        path, searcher = self.path, self.searcher
        unlabelled = not (self.qrels or self.log) and is_query_log(path)
        if searcher or path.is_dir():
            template = Template(Path(self.search).expanduser()) if self.search else None
            questions = self._questions(template.columns if template else ())
            if not questions:
                raise InputError(f"No row of {path} can be used. {' '.join(self.notices[:1])}")
            self.notices = _first_rows(self.notices)
            questions = sample(questions, self.limit or (_MOST_UNLABELLED if unlabelled else None))
            if template:
                contest = self._on_their_search(template, questions, rerankers, signals)
            elif searcher:
                contest = _on_index(searcher, rerankers, questions, self.depth)
            else:
                groups = search_corpus(path, questions, self.depth or Settings.depth, self.language)
                contest = Contest.with_bm25(groups)
                contest.title_ends = titles_of_corpus(path, contest.groups)
        else:
            has_queries = bool(self.qrels or self.search or self.log)
            groups, notices = _frozen(path, has_queries, self.depth, self.language)
            contest = Contest.with_bm25(sample(groups, self.limit))
            contest.notices = notices
        self._check_candidates(contest)
        if self.judge and not unlabelled:
            self.notices.append("The data's own labels are not used, since a judge was named.")
        elif not (self.qrels or self.log):
            self.notices += unread_label_notices(path)
        judge = Judge(self.judge, self.minutes, self.device, self.threads)
        return contest, judge if self.judge or unlabelled else None

    def _check_candidates(self, contest: Contest) -> None:
        empty, count = sum(not group.texts for group in contest.groups), len(contest.groups)
        if empty == count:
            raise InputError(
                f"The search found nothing for any of the {count:,} question(s), so there is "
                "nothing to rank. Check the index, its fields and the search's filters."
            )
        if empty > count / 2:
            self.notices.append(f"The search found nothing for {empty:,} of {count:,} questions.")

    def _questions(self, context: Sequence[str]) -> list[JudgedQuery]:
        """`context` names the columns that the search needs besides the question."""
        path = self.path
        if self.qrels or not (self.log or needs_index(path)):
            qrels = Path(self.qrels).expanduser() if self.qrels else None
            return read_questions(path, qrels, self.split, context, self.notices)
        if not self.log and is_query_log(path):
            asked = enumerate(logged_queries(path, context, self.notices), 1)
            return [JudgedQuery(str(n), text, context=values) for n, (text, values) in asked]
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

    def _on_their_search(
        self,
        template: Template,
        questions: list[JudgedQuery],
        rerankers: Sequence[Reranker],
        signals: Sequence[str],
    ) -> Contest:
        if not (server := self.searcher and server_of(self.searcher)):
            raise InputError("A search body needs a cluster to run on. Give --es and --index.")
        from rerank.evaluation.their_search import TheirSearch

        client, settings = server
        settings = dataclasses.replace(settings, depth=self.depth or settings.depth)
        return TheirSearch(template, client, settings, rerankers, signals).contest(questions)


def _first_rows(notices: list[str]) -> list[str]:
    """A long log has many rows that are left out."""
    rows = [own for own in dict.fromkeys(notices) if " was left out: " in own]
    more = [f"So were {len(rows) - _ROWS_NAMED:,} more rows."] * (len(rows) > _ROWS_NAMED)
    return [*rows[:_ROWS_NAMED], *more, *(own for own in notices if " was left out: " not in own)]


def needs_index(path: Path) -> bool:
    """Whether the file has queries or clicks, and no texts to rank."""
    return is_query_log(path) or clicks.is_click_log(path)


def _on_index(
    searcher: Searcher,
    rerankers: Sequence[Reranker],
    questions: list[JudgedQuery],
    depth: int | None,
) -> Contest:
    scorer = next(filter(None, map(model_of, rerankers)), None)
    searches: list[Found] = []

    def find(question: str) -> Found:
        searches.append(candidates_of(searcher, question, scorer, depth))
        return searches[-1]

    groups, plain, seconds, notices = search_index(find, questions)
    contest = Contest.with_bm25(groups, plain)
    contest.title_ends = {t: end for own in searches for t, end in titles_of_hits(own).items()}
    contest.min_confidence = searcher.settings.min_confidence
    hits = (hit for own in searches for hit in own.found.hits)
    contest.indexes = index_names(searcher.settings.index, hits)
    contest.seconds, contest.notices = seconds, notices
    return contest


def sample(items: list[Item], limit: int | None) -> list[Item]:
    if limit is None or limit >= len(items):
        return items
    return [items[position] for position in sorted(Random(0).sample(range(len(items)), limit))]


def _frozen(
    path: Path, has_queries: bool, depth: int | None, language: str
) -> tuple[list[Group], list[str]]:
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
    return with_bm25(groups, language), [notice]
