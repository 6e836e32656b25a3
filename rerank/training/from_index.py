"""Clicks or judgements by id, and an index, as labelled candidates to train on."""

import functools
import logging
from pathlib import Path

from rerank.errors import InputError
from rerank.evaluation.labels import clicks
from rerank.evaluation.labels.groups import Group
from rerank.evaluation.labels.judgements import read_questions, search_index
from rerank.search.searcher import Searcher, candidates_of

_DEPTH = 200  # their own search showed these results, and may rank them far above BM25
_UNJUDGED = 30  # of the best hits, taken as irrelevant


def labelled_groups(source: Path, searcher: Searcher, bias: float) -> list[Group]:
    notices, logger = list[str](), logging.getLogger("rerank")
    search = functools.partial(candidates_of, searcher, scorer=None, depth=_DEPTH)
    if clicks.is_click_log(source):
        log = clicks.read_clicks(source, bias, notices=notices)
        questions = clicks.clicked_questions(log)
        groups = clicks.training_groups(log, questions, search_index(search, questions)[0])
        kind, both = "clicked", "both a clicked result and one that was passed over"
    else:
        questions = read_questions(source, None, "", notices=notices)
        found = map(_with_hard_negatives, search_index(search, questions)[0] if questions else ())
        groups = [group for group in found if len(set(group.labels or ())) > 1]
        kind, both = "judged", "both a relevant result and another"
    for notice in notices:
        logger.warning(notice)
    if not groups:
        raise InputError(
            f"For no query in {source} does the index give {both}. Check --index and --field."
        )
    if unused := len(questions) - len(groups):
        message = "%d of %d %s queries are left out: the index does not give %s."
        logger.warning(message, unused, len(questions), kind, both)
    return [Group(group.query, group.texts, group.labels) for group in groups]


def _with_hard_negatives(group: Group) -> Group:
    return group.only(
        [at for at, label in enumerate(group.labels or ()) if label or at < _UNJUDGED]
    )
