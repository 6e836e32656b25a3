"""`Reranker`: hits in, a ranking out."""

import numbers
import time
from collections.abc import Iterable
from typing import Any

from rerank.errors import InputError, ModelError
from rerank.limits import MAX_QUERY_CHARACTERS, check_count
from rerank.ranking.explanation import explain_pair
from rerank.ranking.hits import Field, read_hits
from rerank.ranking.results import Ranking
from rerank.ranking.stages import Call, Stage
from rerank.scorers.light.scorer import LightScorer
from rerank.scorers.loading import Model, load_scorer


class Reranker:
    """Re-ranks a first stage's hits. Safe to share between threads, and across a fork.

    :param model: "decatt", "abcnn3", "none", a model folder, a cross-encoder's hub id or
        folder, or a `Scorer`.
    :param device: "cpu", "cuda", "cuda:N", "mps" or "auto".
    :param threads: the most CPU threads that one call uses.
    :param first_stage_weight: the share of the hits' `_score` in the order, from 0 to 1.
        None takes the model's own.
    :param refine: a second, slower model that reorders the best `refine_top` hits.
    """

    def __init__(
        self,
        model: Model = "decatt",
        *,
        device: str = "cpu",
        threads: int | None = None,
        first_stage_weight: float | None = None,
        refine: Model | None = None,
        refine_top: int = 10,
    ) -> None:
        check_count("threads", threads, least=1, optional=True)
        check_count("refine_top", refine_top, least=1, optional=True)
        _check_range("first_stage_weight", first_stage_weight, most=1)
        self._first_stage_weight = first_stage_weight
        self._refine_top = refine_top
        self._model = self._refiner = None
        if model != "none":
            self._model = Stage(load_scorer(model, device, threads), "The model")
        if refine is not None:
            self._refiner = Stage(load_scorer(refine, device, threads), "The refining model")

    def rank(
        self,
        query: str,
        hits: Any,
        *,
        field: Field = None,
        top_n: int | None = None,
        min_relevance: float | None = None,
        timeout: float | None = None,
    ) -> Ranking:
        """Return the hits, best first.

        :param hits: strings, mappings, Elasticsearch hits, or a whole search response.
        :param field: where a hit's text is: a dotted path, a list of them, or a callable.
        :param min_relevance: drop hits below it, before `top_n` applies.
        :param timeout: seconds. A stage that would not fit is left out, with a notice.
        """
        return self.rank_many(
            [(query, hits)], field=field, top_n=top_n, min_relevance=min_relevance, timeout=timeout
        )[0]

    async def arank(
        self,
        query: str,
        hits: Any,
        *,
        field: Field = None,
        top_n: int | None = None,
        min_relevance: float | None = None,
        timeout: float | None = None,
    ) -> Ranking:
        """`rank` on a worker thread, so that the event loop goes on."""
        import asyncio

        called = time.perf_counter()

        def rank() -> Ranking:
            _check_range("timeout", timeout)
            left = timeout and max(0.0, timeout - (time.perf_counter() - called))
            return self.rank(
                query, hits, field=field, top_n=top_n, min_relevance=min_relevance, timeout=left
            )

        return await asyncio.to_thread(rank)

    def rank_many(
        self,
        queries_and_hits: Iterable[tuple[str, Any]],
        *,
        field: Field = None,
        top_n: int | None = None,
        min_relevance: float | None = None,
        timeout: float | None = None,
    ) -> list[Ranking]:
        """`rank` for each (query, hits), in batches that a GPU can fill across queries."""
        check_count("top_n", top_n, least=0, optional=True)
        _check_range("min_relevance", min_relevance, most=1)
        _check_range("timeout", timeout)
        deadline = None if timeout is None else time.perf_counter() + timeout
        calls = [_call(pair, field) for pair in queries_and_hits]
        self._score(calls, deadline)
        self._refine(calls, deadline)
        return [call.ranking(self._answer_threshold, min_relevance, top_n) for call in calls]

    def relevance(self, query: str, texts: Iterable[str]) -> list[float | None]:
        """Return each text's relevance, from 0 to 1, or None where it cannot be scored."""
        call = _call((query, texts), None)
        self._score([call], None)
        ranking = call.ranking(0, None, None)
        return [ranked.relevance for ranked in sorted(ranking, key=lambda ranked: ranked.index)]

    def explain(self, query: str, text: str) -> dict[str, Any]:
        """Return the model's alignment of the query's words with the text's, in JSON types."""
        if not isinstance(text, str):
            raise InputError(f"The text to explain must be a string, not {type(text).__name__}.")
        _call((query, [text]), None)
        if self._model is None or not isinstance(self._model.scorer, LightScorer):
            raise ModelError("This model has no alignment to show. Use decatt or abcnn3.")
        return explain_pair(self._model.scorer, query, text)

    @property
    def _answer_threshold(self) -> float:
        return self._model.scorer.answer_threshold if self._model else 0

    def _score(self, calls: list[Call], deadline: float | None) -> None:
        if self._model:
            accepted = [call for call in calls if self._model.accepts(call)]
            for call, scores in self._model.run(accepted, [c.texts() for c in accepted], deadline):
                call.apply_scores(scores, self._first_stage_weight)
        for call in calls:
            if not call.scored:
                call.keep_first_stage()

    def _refine(self, calls: list[Call], deadline: float | None) -> None:
        if self._refiner:
            accepted = [call for call in calls if self._refiner.accepts(call)]
            texts = [self._excerpts(call) for call in accepted]
            for call, scores in self._refiner.run(accepted, texts, deadline):
                call.apply_refinement(scores.logits)

    def _excerpts(self, call: Call) -> list[str]:
        texts = call.texts(self._refine_top)
        if self._model and call.scored:
            return [self._model.scorer.excerpt(call.query, text) for text in texts]
        return texts


def _call(pair: tuple[str, Any], field: Field) -> Call:
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise InputError("rank_many takes (query, hits) pairs, such as [(query, hits), …].")
    query, hits = pair
    if not isinstance(query, str):
        raise InputError(f"The query must be a string, not {type(query).__name__}.")
    if not query.strip():
        raise InputError("The query is empty. Pass the text that was searched for.")
    if len(query) > MAX_QUERY_CHARACTERS:
        raise InputError(
            f"The query has {len(query):,} characters, and the limit is "
            f"{MAX_QUERY_CHARACTERS:,}. Shorten it."
        )
    return Call(query, read_hits(hits, field))


def _check_range(name: str, value: float | None, *, most: float = float("inf")) -> None:
    if value is not None and not (isinstance(value, numbers.Real) and 0 <= value <= most):
        allowed = "0 or more" if most == float("inf") else f"from 0 to {most}"
        raise InputError(f"{name} must be a number, {allowed}, not {value!r}.")
