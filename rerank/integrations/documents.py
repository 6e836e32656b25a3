"""What the adapters share: ranking a framework's documents by their texts and scores."""

import functools
import numbers
import operator
from collections.abc import Sequence
from typing import Any

from rerank.ranking.reranker import Reranker
from rerank.ranking.results import falling_relevances

_MOST_STARS = 5
_RERANKERS_OPTIONS = ("model", "device", "encoder", "encoder_top", "profile", "language")

_shared = functools.lru_cache(maxsize=4)(Reranker)


def reranker_of(adapter: Any) -> Reranker:
    """Frameworks copy and serialise their components, so a component holds only the names."""
    return _shared(**{name: getattr(adapter, name) for name in _RERANKERS_OPTIONS})


def are_a_retrievers(scores: Sequence[Any]) -> bool:
    """A retriever's scores fall down its list. Ratings need not, and come in half stars."""
    if not all(isinstance(score, numbers.Real) for score in scores):
        return False
    are_stars = all(score % 0.5 == 0 and score <= _MOST_STARS for score in scores)
    return list(scores) == sorted(scores, reverse=True) and not are_stars


def rank_documents(
    adapter: Any, query: str, documents: Sequence[tuple[str, Any, Any]], top_n: int | None
) -> list[tuple[int, float]]:
    """Take each document's text, score and metadata. Return the best ones' positions and scores."""
    scores = [score for _, score, _ in documents]
    # Many retrievers give no scores, and some give distances. Their order is then the evidence.
    is_numbers = all(isinstance(score, numbers.Real) for score in scores)
    are_usable = is_numbers and (scores != sorted(scores) or len(set(scores)) == 1)
    hits = [
        {"text": text, "_score": score if are_usable else None, "metadata": metadata}
        for text, score, metadata in documents
    ]
    ranking = reranker_of(adapter).rank(
        query,
        hits,
        field=operator.itemgetter("text"),
        first_stage=adapter.first_stage,
        first_stage_weight=adapter.first_stage_weight,
        min_relevance=adapter.min_relevance,
    )
    positions = [hit.index for hit in ranking]
    return list(zip(positions, falling_relevances(ranking), strict=True))[:top_n]
