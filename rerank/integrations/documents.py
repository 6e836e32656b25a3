"""What the adapters share: ranking a framework's documents by their texts and scores."""

import functools
import numbers
import operator
from collections.abc import Sequence
from typing import Any

from rerank.ranking.candidates import FirstStageKind
from rerank.ranking.reranker import Reranker
from rerank.ranking.results import RankedHit

_RANK_OFFSET = 60  # as in reciprocal rank fusion
_MOST_STARS = 5


@functools.lru_cache(maxsize=4)
def shared_reranker(
    model: str,
    device: str,
    encoder: bool | str | None,
    encoder_top: int | None,
    profile: str | None,
) -> Reranker:
    """Frameworks copy and serialise their components, so a component holds only the names."""
    return Reranker(model, device=device, encoder=encoder, encoder_top=encoder_top, profile=profile)


def are_a_retrievers(scores: Sequence[Any]) -> bool:
    """A retriever's scores fall down its list. Ratings need not, and come in half stars."""
    if not all(isinstance(score, numbers.Real) for score in scores):
        return False
    are_stars = all(score % 0.5 == 0 and score <= _MOST_STARS for score in scores)
    return list(scores) == sorted(scores, reverse=True) and not are_stars


def rank_documents(
    reranker: Reranker,
    query: str,
    documents: Sequence[tuple[Any, ...]],
    first_stage: FirstStageKind,
    **options: Any,
) -> Sequence[RankedHit]:
    """Take each document's text and score, and then its metadata, in the retriever's order."""
    scores = [document[1] for document in documents]
    # Many retrievers give no scores, and some give distances. Their order still says much.
    is_numbers = all(isinstance(score, numbers.Real) for score in scores)
    if not is_numbers or (scores == sorted(scores) and len(set(scores)) > 1):
        scores = [1 / (_RANK_OFFSET + rank) for rank in range(len(scores))]
    hits = [
        {"text": text, "_score": score, "metadata": metadata and metadata[0]}
        for (text, _, *metadata), score in zip(documents, scores, strict=True)
    ]
    return reranker.rank(
        query, hits, field=operator.itemgetter("text"), first_stage=first_stage, **options
    )
