"""Clicks or judgements by id, and an index, as labelled candidates to train on."""

import logging
from pathlib import Path

from rerank.errors import InputError
from rerank.evaluation.labels import clicks
from rerank.evaluation.labels.groups import Group
from rerank.evaluation.labels.judgements import read_questions, search_index
from rerank.evaluation.labels.layouts import layout_of, unread_label_notices
from rerank.limits import check_range
from rerank.search.searcher import Searcher

_DEPTH = 200  # their own search showed these results, and may rank them far above BM25
_UNJUDGED = 30  # of the best hits, taken as irrelevant


def labelled_groups(source: Path, searcher: Searcher | None, bias: float) -> list[Group] | None:
    """Return None for data that has its own texts."""
    layout = layout_of(source) if source.is_file() else None
    notices, logger = list[str](), logging.getLogger("rerank")
    for notice in unread_label_notices(source) if layout else ():
        logger.warning(notice)
    if layout == "clicks":
        check_range("position_bias", bias, most=clicks.MOST_BIAS)
        log = clicks.read_clicks(source, bias, notices=notices)
        questions = clicks.clicked_questions(log)
        found = search_index(searcher or Searcher(), questions, None, _DEPTH)[0]
        groups = clicks.training_groups(log, questions, found)
        kind, both = "clicked", "both a clicked result and one that was passed over"
    elif not searcher:
        return None
    elif layout == "ids":
        questions = read_questions(source, None, "", notices=notices)
        found = search_index(searcher, questions, None, _DEPTH)[0] if questions else []
        groups = [own for own in map(_with_hard_negatives, found) if len(set(own.labels)) > 1]
        kind, both = "judged", "both a relevant result and another"
    else:
        raise InputError(
            "An index gives the texts for clicks or for judgements by id, and this is neither. "
            "Leave it out."
        )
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
    return group.only([at for at, label in enumerate(group.labels) if label or at < _UNJUDGED])
