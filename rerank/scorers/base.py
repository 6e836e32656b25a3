"""The fuller interface that `Reranker` uses, and the adapter that gives it to any `Scorer`."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from rerank.errors import ModelError
from rerank.scorers.protocol import Scorer

Part = TypeVar("Part")
Result = TypeVar("Result")


class Request(NamedTuple):
    query: str
    texts: Sequence[str]


@dataclass
class Scores:
    logits: list[float]  # one per text
    notices: list[str] = field(default_factory=list)
    # Only a light model gives these, and only with them is the first stage's weight estimated.
    first_stage_weight: float | None = None  # as its folder has it
    mean_words: float = 0  # that it read of a text


class OutOfTimeError(Exception):
    """Scoring stopped at its deadline. `Reranker` turns this into a notice."""


# The service sets this event when the caller has hung up, which brings the deadline forward.
abandoned: ContextVar[threading.Event | None] = ContextVar("abandoned", default=None)


def check_deadline(deadline: float | None) -> None:
    if deadline is None:
        return
    if time.perf_counter() > deadline or ((event := abandoned.get()) and event.is_set()):
        raise OutOfTimeError


class BaseScorer:
    name = ""  # as the user gave it
    answer_threshold = 0.5
    steady = True  # whether its time follows from the texts' size, as it does not with a cache

    def score(self, query: str, texts: Sequence[str]) -> list[float]:
        return self.score_many([Request(query, texts)])[0].logits

    def score_many(
        self, requests: Sequence[Request], deadline: float | None = None
    ) -> list[Scores]:
        raise NotImplementedError

    def is_brief(self, texts: Sequence[str]) -> bool:
        """Whether scoring these is sure to end within milliseconds."""
        return False

    def reads(self, language: str) -> bool:
        """Whether its scores mean something in this language."""
        return True

    def in_language(self, language: str) -> "BaseScorer":
        """Return the same model as it reads this language."""
        return self

    def cannot_read(self, query: str) -> str | None:
        """Say why this model's scores for the query would be noise, if they would."""
        return None

    def knows(self, word: str) -> bool:
        """Whether a lower-case word is in the model's vocabulary, and so is no misspelling."""
        return False

    def excerpt(self, query: str, text: str) -> str:
        """Return the part of a long text that this model finds best."""
        return text


class CustomScorer(BaseScorer):
    def __init__(self, scorer: Scorer) -> None:
        self._scorer = scorer

    def score_many(
        self, requests: Sequence[Request], deadline: float | None = None
    ) -> list[Scores]:
        return [Scores(self._logits(request, deadline)) for request in requests]

    def _logits(self, request: Request, deadline: float | None) -> list[float]:
        check_deadline(deadline)
        returned = self._scorer.score(request.query, list(request.texts))
        expected = (
            f"{type(self._scorer).__name__}.score must return one finite number for each of "
            f"its {len(request.texts)} texts"
        )
        try:
            logits = [float(logit) for logit in returned]
        except (TypeError, ValueError) as error:
            raise ModelError(f"{expected}: {error}.") from error
        if len(logits) != len(request.texts) or not np.isfinite(logits).all():
            raise ModelError(f"{expected}, but returned {np.isfinite(logits).sum()}.")
        return logits


def length_sorted_batches(lengths: NDArray[np.int64], budget: int) -> Iterator[NDArray[np.int64]]:
    """Yield positions, longest first, in batches whose padded size stays within `budget`."""
    order = np.argsort(-lengths, kind="stable")
    start = 0
    while start < len(order):
        end = start + max(1, budget // max(1, int(lengths[order[start]])))
        yield order[start:end]
        start = end


def in_threads(work: Callable[[Part], Result], parts: Sequence[Part], threads: int) -> list[Result]:
    """The threads end with the call, so an idle process has none and is safe to fork."""
    if threads < 2 or len(parts) < 2:
        return list(map(work, parts))
    context = copy_context()  # for `abandoned`
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(lambda part: context.copy().run(work, part), parts))
