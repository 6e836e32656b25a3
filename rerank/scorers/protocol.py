"""What a `Reranker` needs of a model."""

from collections.abc import Iterable, Sequence
from typing import Protocol, SupportsFloat, runtime_checkable


@runtime_checkable
class Scorer(Protocol):
    """Any object with this method can be passed to `Reranker`."""

    def score(self, query: str, texts: Sequence[str]) -> Iterable[SupportsFloat]:
        """Return one logit per text. A pair's logit must not depend on the other texts."""
        ...
