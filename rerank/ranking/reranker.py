"""`Reranker`: hits in, a ranking out."""

import dataclasses
import os
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any, get_args

from rerank.errors import InputError, ModelError
from rerank.limits import check_count, check_range
from rerank.ranking.candidates import FirstStageKind, read_candidates
from rerank.ranking.cascade import Cascade
from rerank.ranking.explanation import explain_pair
from rerank.ranking.hits import Field
from rerank.ranking.results import RankedHit, Ranking
from rerank.ranking.stage import Stage
from rerank.scorers.light.folder import SHIPPED
from rerank.scorers.light.scorer import LightScorer
from rerank.scorers.loading import Model, load_scorer
from rerank.settings import Settings
from rerank.text.markup import without_markup

_FIRST_STAGES = get_args(FirstStageKind)
_SETTINGS = ("model", "device", "first_stage_weight", "refine", "refine_top")


class Reranker:
    """Re-ranks a first stage's hits. Safe to share between threads, to fork and to pickle.

    :param model: "decatt", "abcnn3", "none", a model folder, a cross-encoder's hub id or
        folder, or a `Scorer`.
    :param device: "cpu", "cuda", "cuda:N", "mps" or "auto".
    :param threads: the most CPU threads that one call uses.
    :param first_stage_weight: the share of the hits' `_score` in the order, from 0 to 1.
        None takes the model's own, and 0 is the model alone.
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
        check_range("first_stage_weight", first_stage_weight, most=1)
        self._first_stage_weight = first_stage_weight
        self._recipe = _anchored(model), _anchored(refine), refine_top, device, threads
        self.cascade = _loaded(model, refine, refine_top, device, threads)

    def __getstate__(self) -> dict[str, Any]:
        """The models are not copied: the other process loads them by name."""
        return vars(self) | {"cascade": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.cascade = _loaded(*self._recipe)

    def rank(
        self,
        query: str,
        hits: Any,
        *,
        field: Field = None,
        top_n: int | None = None,
        min_relevance: float | None = None,
        timeout: float | None = None,
        first_stage: FirstStageKind = "bm25",
        first_stage_weight: float | None = None,
    ) -> Ranking:
        """Return the hits, best first.

        :param hits: strings, mappings, Elasticsearch hits, or a whole search response.
        :param field: where a hit's text is: a dotted path, a list of them, or a callable.
        :param min_relevance: drop hits below it, before `top_n` applies.
        :param timeout: seconds. A stage that would not fit is left out, with a notice.
        :param first_stage: what made the hits' scores: "bm25", "vector" or "hybrid".
        :param first_stage_weight: for this call, in place of the reranker's own.
        """
        return self.rank_many(
            [(query, hits)],
            field=field,
            top_n=top_n,
            min_relevance=min_relevance,
            timeout=timeout,
            **blend_options(first_stage, first_stage_weight),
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
        first_stage: FirstStageKind = "bm25",
        first_stage_weight: float | None = None,
    ) -> Ranking:
        """`rank` on a worker thread, so that the event loop goes on."""
        import asyncio

        called = time.perf_counter()

        def rank() -> Ranking:
            check_range("timeout", timeout)
            left = timeout and max(0.0, timeout - (time.perf_counter() - called))
            return self.rank(
                query,
                hits,
                field=field,
                top_n=top_n,
                min_relevance=min_relevance,
                timeout=left,
                **blend_options(first_stage, first_stage_weight),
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
        first_stage: FirstStageKind = "bm25",
        first_stage_weight: float | None = None,
    ) -> list[Ranking]:
        """`rank` for each (query, hits), in batches that a GPU can fill across queries."""
        check_count("top_n", top_n, least=0, optional=True)
        check_range("min_relevance", min_relevance, most=1)
        check_range("timeout", timeout)
        check_range("first_stage_weight", first_stage_weight, most=1)
        if first_stage not in _FIRST_STAGES:
            raise InputError(
                f'first_stage must be "bm25", "vector" or "hybrid", not {first_stage!r}.'
            )
        weight = self._first_stage_weight if first_stage_weight is None else first_stage_weight
        deadline = None if timeout is None else time.perf_counter() + timeout
        calls = [read_candidates(pair, field, first_stage) for pair in queries_and_hits]
        drafts, threshold = self.cascade.run(calls, weight, deadline), self.cascade.answer_threshold
        return [draft.ranking(threshold, min_relevance, top_n) for draft in drafts]

    def relevance(self, query: str, texts: Iterable[str]) -> list[float | None]:
        """Return each text's relevance, from 0 to 1, or None where it cannot be scored."""
        unrefined = dataclasses.replace(self.cascade, refiner=None)
        return unrefined.run([read_candidates((query, texts), None)], 0, None)[0].relevance

    def explain(self, query: str, text: str) -> dict[str, Any]:
        """Return the model's alignment of the query's words with the text's, in JSON types."""
        if not isinstance(text, str):
            raise InputError(f"The text to explain must be a string, not {type(text).__name__}.")
        read_candidates((query, [text]), None)
        if not (stage := self.cascade.model) or not isinstance(stage.scorer, LightScorer):
            raise ModelError("This model has no alignment to show. Use decatt or abcnn3.")
        return explain_pair(stage.scorer, query, without_markup(text))


def configured_reranker(settings: Settings, **changes: Any) -> Reranker:
    return Reranker(**{name: getattr(settings, name) for name in _SETTINGS} | changes)


def blend_options(first_stage: FirstStageKind, weight: float | None) -> dict[str, Any]:
    """Leave out the defaults, as an older subclass's methods do not take these arguments."""
    options: dict[str, Any] = {} if first_stage == "bm25" else {"first_stage": first_stage}
    return options if weight is None else options | {"first_stage_weight": weight}


def explain_hit(reranker: Reranker, query: str, ranked: RankedHit) -> dict[str, Any]:
    """Return a result's `explanation`, for `--explain` and the service alike."""
    explanation = reranker.explain(query, ranked.text)
    return explanation | {"parts": ranked.parts, "scored_text": without_markup(ranked.text)}


def _anchored(model: Any) -> Any:
    """A folder's path must mean the same in a process that works elsewhere."""
    is_path = isinstance(model, str | os.PathLike) and model not in ("none", *SHIPPED)
    return str(Path(model).absolute()) if is_path and Path(model).is_dir() else model


def _loaded(
    model: Model, refine: Model | None, refine_top: int, device: str, threads: int | None
) -> Cascade:
    first = None if model == "none" else Stage(load_scorer(model, device, threads))
    if refine is None or refine == "none":
        return Cascade(first)
    refiner = load_scorer(refine, device, threads, refines=True)
    return Cascade(first, Stage(refiner, "refining model", fail_open=bool(first)), refine_top)
