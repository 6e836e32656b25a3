"""One question to an index: its hits are found, ranked, thinned out and answered."""

import dataclasses
import functools
import time
from typing import Any

from rerank.ranking.reranker import Reranker
from rerank.ranking.results import RankedHit, Ranking
from rerank.search.answering import with_answers
from rerank.search.as_json import document_of, title_end
from rerank.search.relaxation import Found

# A hit that only the relaxed query found is shown from this relevance on, or if it beats the rest.
_LEAST_RELAXED_RELEVANCE = 0.05


@dataclasses.dataclass(frozen=True)
class Question:
    text: str
    page: slice
    depth: int
    has_filters: bool
    collapse: bool
    min_relevance: float | None
    min_confidence: float | None
    timeout: float | None


def answer_question(question: Question, search: Found, reranker: Reranker) -> Ranking:
    deadline = None if question.timeout is None else time.perf_counter() + question.timeout
    found = search.found
    ranking = reranker.rank(
        search.question,
        search.candidates,
        field=found.fields,
        min_relevance=question.min_relevance,
        timeout=question.timeout,
    )
    best = max((hit.relevance or 1 for hit in ranking if hit.index < search.sure), default=1)
    least = min(best, _LEAST_RELAXED_RELEVANCE)
    hits = [hit for hit in ranking if hit.index < search.sure or (hit.relevance or 0) >= least]
    hits = _best_of_each_document(hits) if question.collapse else hits
    is_empty = not (search.sure or hits)
    notices = [*found.notices, *ranking.notices, *_limits_met(question, search, is_empty)]
    used = ranking.query_used or (None if search.question == question.text else search.question)
    return with_answers(
        ranking.with_hits(hits, query=question.text, query_used=used, notices=notices),
        reranker,
        found=search,
        frequencies=search.frequencies,
        title_end=functools.partial(title_end, fields=found.fields),
        page=question.page,
        min_confidence=question.min_confidence,
        deadline=deadline,
    )


def _best_of_each_document(hits: list[RankedHit]) -> list[RankedHit]:
    best: dict[str, Any] = {}
    for hit in hits:
        best.setdefault(document_of(hit.hit), hit)
    return list(best.values())


def _limits_met(question: Question, search: Found, is_empty: bool) -> list[str]:
    hits, depth, notices = search.found.hits, question.depth, []
    available = len(set(map(document_of, hits))) if question.collapse else len(hits)
    if search.found.matched == depth and (question.page.stop or 0) > available:
        notices.append(f"Only BM25's best {depth} hits are ranked. Raise depth to see more.")
    if question.has_filters and is_empty:
        notices.append(
            "Nothing matches both the question and the filters. Check their keys, and the "
            "case of their values."
        )
    return notices
