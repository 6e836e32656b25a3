"""One call's hits, with all that their first stage knows of them."""

import dataclasses
import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np

from rerank.errors import InputError
from rerank.limits import MAX_QUERY_CHARACTERS, check_range
from rerank.ranking.hits import Field, ReadHit, read_hits
from rerank.vectors.source import Similarities

if TYPE_CHECKING:
    from rerank.ranking.constraints import Boosts

FirstStageKind = Literal["bm25", "vector", "hybrid"]

AUTO = "auto"  # as a language: found from the question and the hits

_KINDS = get_args(FirstStageKind)
_LANGUAGE = re.compile(r"([a-z]{2,3})(?:[-_]\w{2,8})*")
_LARGEST_COSINE = 1.05  # quantised vectors can give a little over 1


@dataclasses.dataclass
class Candidates(Sequence[Any]):
    """`Reranker.rank` takes this in place of a list. As a sequence it is the caller's own hits."""

    hits: list[ReadHit]
    first_stage: FirstStageKind = "bm25"
    weight: float | None = None  # the first stage's, if the user chose one
    similarities: Similarities | None = None
    boosts: "Boosts | None" = None
    language: str | None = None  # for this call, in place of the reranker's
    respell: bool = True  # whether to read the question as these hits spell it
    searched: str | None = None  # the index, alias or pattern that the search named, if known

    def __len__(self) -> int:
        return len(self.hits)

    def __getitem__(self, at: Any) -> Any:
        return [own.hit for own in self.hits[at]] if isinstance(at, slice) else self.hits[at].hit


def read_candidates(
    hits: Any,
    field: Field = None,
    first_stage: FirstStageKind = "bm25",
    weight: float | None = None,
    similarities: Iterable[float | None] | None = None,
) -> Candidates:
    """What the caller states here replaces what `hits` says, if that is `Candidates` already."""
    check_range("first_stage_weight", weight, most=1)
    if first_stage not in _KINDS:
        raise InputError(f'first_stage must be "bm25", "vector" or "hybrid", not {first_stage!r}.')
    is_read = type(hits) is Candidates
    own: Candidates = dataclasses.replace(hits) if is_read else Candidates(read_hits(hits, field))
    if first_stage != "bm25":
        own.first_stage = first_stage
    if weight is not None:
        own.weight = weight
    if similarities is not None:
        own.similarities = _checked(similarities, len(own))
    return own


def checked_language(language: Any) -> str:
    """Return "auto", or the language's code without its region: "pt" for "pt-BR"."""
    given = language.lower() if isinstance(language, str) else ""
    if not (found := _LANGUAGE.fullmatch(given)) and given != AUTO:
        raise InputError(
            f'language must be "auto" or an ISO 639 code such as "de", not {language!r}.'
        )
    return found[1] if found else AUTO


def check_query(query: Any) -> None:
    if not isinstance(query, str):
        raise InputError(f"The query must be a string, not {type(query).__name__}.")
    if not query.strip():
        raise InputError("The query is empty. Pass the text that was searched for.")
    if len(query) > MAX_QUERY_CHARACTERS:
        raise InputError(
            f"The query has {len(query):,} characters, and the limit is "
            f"{MAX_QUERY_CHARACTERS:,}. Shorten it."
        )


def _checked(similarities: Any, count: int) -> Similarities:
    wanted = f"similarities must be a cosine from -1 to 1, or None, for each of the {count} hits"
    try:
        values = np.array(list(similarities), np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{wanted}: {error}.") from None
    if values.shape != (count,):
        raise InputError(f"{wanted}, and {values.size} were given.")
    if (wrong := values[np.abs(values) > _LARGEST_COSINE]).size:
        raise InputError(f"{wanted}, not {wrong[0]:g}. Scale the vectors to unit length first.")
    return Similarities(values.tolist())
