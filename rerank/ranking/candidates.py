"""One call's hits, with all that their first stage knows of them."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rerank.errors import InputError
from rerank.limits import MAX_QUERY_CHARACTERS
from rerank.ranking.hits import Field, ReadHit, read_hits
from rerank.scorers.base import CALLERS_ENCODER, VectorSource

Values = NDArray[np.float64]  # one for each hit
FirstStageKind = Literal["bm25", "vector", "hybrid"]

# What our own searches know of a hit besides its score. It travels in the hit, so that it also
# passes through a user's reranker that copies, filters or reorders them.
EVIDENCE = "_rerank_evidence"
_LARGEST_COSINE = 1.05  # quantised vectors can give a little over 1


class Candidates(NamedTuple):
    query: str
    hits: list[ReadHit]
    first_stage: FirstStageKind = "bm25"
    similarities: Values | None = None  # to the question; NaN for a hit with no vector
    encoder: VectorSource = CALLERS_ENCODER  # which made them
    boosted_scores: Values | None = None  # the hits' own scores are then those of the text alone
    boosts_add: bool = False  # and do not multiply

    def first_stage_scores(self, positions: Sequence[int]) -> Values | None:
        given = [self.hits[at].first_stage_score for at in positions]
        return None if None in given else np.array(given, np.float64)


def with_evidence(hits: list[Any], name: str, column: Sequence[float], **shared: Any) -> list[Any]:
    """Return copies that carry fields of `Candidates`: a column, and values that all share."""
    each = zip(hits, column, strict=True)
    return [hit | {EVIDENCE: hit.get(EVIDENCE, {}) | shared | {name: own}} for hit, own in each]


def with_similarities(
    hits: list[Any], column: Sequence[float] | None, encoder: VectorSource
) -> list[Any]:
    return hits if column is None else with_evidence(hits, "similarities", column, encoder=encoder)


def read_candidates(
    pair: Any, field: Field, first_stage: FirstStageKind = "bm25", similarities: Any = None
) -> Candidates:
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise InputError("rank_many takes (query, hits) pairs, such as [(query, hits), …].")
    query, given = pair
    if not isinstance(query, str):
        raise InputError(f"The query must be a string, not {type(query).__name__}.")
    if not query.strip():
        raise InputError("The query is empty. Pass the text that was searched for.")
    if len(query) > MAX_QUERY_CHARACTERS:
        raise InputError(
            f"The query has {len(query):,} characters, and the limit is "
            f"{MAX_QUERY_CHARACTERS:,}. Shorten it."
        )
    hits = read_hits(given, field)
    known = [own.hit.get(EVIDENCE) if type(own.hit) is dict else None for own in hits]
    fields: Mapping[str, Any] = next(filter(None, known), {})
    columns = {
        name: np.array([(own or {}).get(name, math.nan) for own in known])
        for name in fields.keys() & {"similarities", "boosted_scores"}
    }
    if similarities is not None:
        columns["similarities"] = _checked(similarities, len(hits))
    return Candidates(query, hits, first_stage, **{**fields, **columns})


def _checked(similarities: Any, count: int) -> Values:
    wanted = f"similarities must be a cosine from -1 to 1, or None, for each of the {count} hits"
    try:
        values = np.array(list(similarities), np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{wanted}: {error}.") from None
    if values.shape != (count,):
        raise InputError(f"{wanted}, and {values.size} were given.")
    if (wrong := values[np.abs(values) > _LARGEST_COSINE]).size:
        raise InputError(f"{wanted}, not {wrong[0]:g}. Scale the vectors to unit length first.")
    return values
