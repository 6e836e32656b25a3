"""`Reranker`: hits in, a ranking out."""

import os
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from rerank.errors import InputError, ModelError
from rerank.limits import MAX_QUERY_CHARACTERS, check_count, check_range
from rerank.ranking.blend import WEIGHT_AFTER, FirstStageKind
from rerank.ranking.explanation import explain_pair
from rerank.ranking.hits import Field, HitsWithVectors, read_hits
from rerank.ranking.results import RankedHit, Ranking
from rerank.ranking.stages import DraftRanking, Stage
from rerank.scorers.base import BaseScorer
from rerank.scorers.light.folder import SHIPPED
from rerank.scorers.light.scorer import LightScorer
from rerank.scorers.loading import Model, load_scorer
from rerank.text.markup import without_markup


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
        model: Model | Stage = "decatt",
        *,
        device: str = "cpu",
        threads: int | None = None,
        first_stage_weight: float | None = None,
        refine: Model | Stage | None = None,
        refine_top: int = 10,
    ) -> None:
        check_count("threads", threads, least=1, optional=True)
        check_count("refine_top", refine_top, least=1, optional=True)
        check_range("first_stage_weight", first_stage_weight, most=1)
        self._first_stage_weight = first_stage_weight
        self._refine_top = refine_top
        self._recipe = _anchored(model), _anchored(refine), device, threads
        self._load(model, refine, device, threads)

    def _load(
        self, model: Model | Stage, refine: Model | Stage | None, device: str, threads: int | None
    ) -> None:
        def stage(given: Model | Stage, *, refines: bool = False, fail_open: bool = False) -> Stage:
            if isinstance(given, Stage):  # the service builds its own, to score on its threads
                return given
            scorer = load_scorer(given, device, threads, refines=refines)
            return Stage(scorer, refines=refines, fail_open=fail_open)

        self._model = None if model == "none" else stage(model)
        self._refiner = None
        if refine is not None and refine != "none":
            self._refiner = stage(refine, refines=True, fail_open=self._model is not None)

    def __getstate__(self) -> dict[str, Any]:
        """The models are not copied: the other process loads them by name."""
        return vars(self) | {"_model": None, "_refiner": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._load(*self._recipe)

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
        if first_stage not in ("bm25", *WEIGHT_AFTER):
            raise InputError(
                f'first_stage must be "bm25", "vector" or "hybrid", not {first_stage!r}.'
            )
        weight = self._first_stage_weight if first_stage_weight is None else first_stage_weight
        deadline = None if timeout is None else time.perf_counter() + timeout
        drafts = [_draft(pair, field, first_stage, weight) for pair in queries_and_hits]
        self._score(drafts, deadline)
        if self._refiner:
            for draft, scores in self._refiner.run(drafts, self._excerpts, deadline):
                draft.apply_refinement(scores.logits)
        return [draft.ranking(answer_threshold(self), min_relevance, top_n) for draft in drafts]

    def relevance(self, query: str, texts: Iterable[str]) -> list[float | None]:
        """Return each text's relevance, from 0 to 1, or None where it cannot be scored."""
        draft = _draft((query, texts), None)
        self._score([draft], None)
        return draft.relevance

    def explain(self, query: str, text: str) -> dict[str, Any]:
        """Return the model's alignment of the query's words with the text's, in JSON types."""
        if not isinstance(text, str):
            raise InputError(f"The text to explain must be a string, not {type(text).__name__}.")
        _draft((query, [text]), None)
        if self._model is None or not isinstance(self._model.scorer, LightScorer):
            raise ModelError("This model has no alignment to show. Use decatt or abcnn3.")
        return explain_pair(self._model.scorer, query, without_markup(text))

    def _score(self, drafts: list[DraftRanking], deadline: float | None) -> None:
        if self._model:
            for draft, scores in self._model.run(drafts, DraftRanking.texts, deadline):
                draft.apply_scores(scores)
        for draft in drafts:
            if not draft.scored:
                draft.keep_first_stage()

    def _excerpts(self, draft: DraftRanking) -> list[str]:
        texts = draft.texts(self._refine_top)
        if self._model and draft.scored:
            return [self._model.scorer.excerpt(draft.query, text) for text in texts]
        return texts


def blend_options(first_stage: FirstStageKind, weight: float | None) -> dict[str, Any]:
    """Leave out the defaults, as an older subclass's methods do not take these arguments."""
    options: dict[str, Any] = {} if first_stage == "bm25" else {"first_stage": first_stage}
    return options if weight is None else options | {"first_stage_weight": weight}


def scorer_of(reranker: Reranker) -> BaseScorer | None:
    """Return the model that scores every hit. None means plain BM25."""
    stage = getattr(reranker, "_model", None)  # a `Searcher` takes any object that ranks
    return stage.scorer if stage else None


def weight_of(reranker: Reranker) -> float | None:
    return reranker._first_stage_weight


def has_one_model(reranker: Reranker) -> bool:
    return reranker._model is not None and reranker._refiner is None


def answer_threshold(reranker: Reranker) -> float:
    """Return the relevance from which the reranker counts a hit as a good answer."""
    return reranker._model.scorer.answer_threshold if reranker._model else 0


def explain_hit(reranker: Reranker, query: str, ranked: RankedHit) -> dict[str, Any]:
    """Return a result's `explanation`, for `--explain` and the service alike."""
    explanation = reranker.explain(query, ranked.text)
    return explanation | {"parts": ranked.parts, "scored_text": without_markup(ranked.text)}


def _anchored(model: Any) -> Any:
    """A folder's path must mean the same in a process that works elsewhere."""
    is_path = isinstance(model, str | os.PathLike) and model not in ("none", *SHIPPED)
    return str(Path(model).absolute()) if is_path and Path(model).is_dir() else model


def _draft(
    pair: tuple[str, Any],
    field: Field,
    first_stage: FirstStageKind = "bm25",
    weight: float | None = None,
) -> DraftRanking:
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
    similarities = hits.similarities if isinstance(hits, HitsWithVectors) else None
    return DraftRanking(query, read_hits(hits, field), similarities, first_stage, weight)
