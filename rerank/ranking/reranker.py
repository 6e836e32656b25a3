"""`Reranker`: hits in, a ranking out."""

import dataclasses
import functools
import os
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rerank.errors import InputError, ModelError
from rerank.forking import delaying_forks
from rerank.limits import check_count, check_range
from rerank.ranking.candidates import (
    AUTO,
    Candidates,
    FirstStageKind,
    check_query,
    checked_language,
    read_candidates,
)
from rerank.ranking.cascade import Cascade
from rerank.ranking.explanation import explain_pair
from rerank.ranking.hits import Field
from rerank.ranking.memory import Embed
from rerank.ranking.ordering import Ordering
from rerank.ranking.reading import readable_text, shipped_scorer
from rerank.ranking.results import RankedHit, Ranking
from rerank.ranking.stage import Stage
from rerank.ranking.values import place
from rerank.scorers.base import BaseScorer
from rerank.scorers.light.folder import SHIPPED
from rerank.scorers.light.scorer import LightScorer
from rerank.scorers.loading import Model, load_scorer
from rerank.settings import Settings, load_settings
from rerank.text.language import language_of

if TYPE_CHECKING:
    from rerank.vectors.cached_encoder import Encoder

_SETTINGS = (
    "model", "device", "first_stage_weight", "refine", "refine_top", "encoder", "encoder_top",
    "profile", "language",
)  # fmt: skip


class Reranker:
    """Re-ranks a first stage's hits. Safe to share between threads, to fork and to pickle.

    :param model: "decatt", "abcnn3", "none", a model folder, a cross-encoder's hub id or
        folder, or a `Scorer`.
    :param device: "cpu", "cuda", "cuda:N", "mps" or "auto".
    :param threads: the most CPU threads that one call uses.
    :param first_stage_weight: the weight of the hits' scores, or of their order, from 0 to 1.
        None estimates it for each query, and 0 is the model alone.
    :param refine: a second, slower model that reorders the best `refine_top` hits.
    :param encoder: True, or a sentence encoder's hub id or folder, to compare the question
        with the best `encoder_top` hits by their vectors too. None there means all hits.
    :param profile: a file of weights that `tune` fitted to your own judgements.
    :param language: an ISO 639 code such as "de", or "auto" to find it for each call.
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
        encoder: "Encoder" = None,
        encoder_top: int | None = 20,
        profile: str | os.PathLike[str] | None = None,
        language: str = AUTO,
    ) -> None:
        check_count("threads", threads, least=1, optional=True)
        check_count("refine_top", refine_top, least=1, optional=True)
        check_count("encoder_top", encoder_top, least=1, optional=True)
        check_range("first_stage_weight", first_stage_weight, most=1)
        self._first_stage_weight = first_stage_weight
        names: Any = {"model": model, "refine": refine, "encoder": encoder}
        if not isinstance(profile, str | os.PathLike | None):
            raise InputError(f"profile must be the path of a file that tune wrote: {profile!r}.")
        profile = Path(profile).expanduser().absolute() if profile else None
        plain: Any = {"refine_top": refine_top, "encoder_top": encoder_top}
        plain["language"] = checked_language(language)
        options: Any = plain | {"device": device, "threads": threads, "profile": profile}
        self._recipe = {role: _anchored(name) for role, name in names.items()} | options
        self.cascade = _loaded(**names, **options)

    def __getstate__(self) -> dict[str, Any]:
        """The models are not copied: the other process loads them by name."""
        return vars(self) | {"cascade": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.cascade = _loaded(**self._recipe)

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
        similarities: Iterable[float | None] | None = None,
    ) -> Ranking:
        """Return the hits, best first.

        :param hits: strings, mappings, Elasticsearch hits, or a whole search response.
        :param field: where a hit's text is: a dotted path, a list of them, or a callable.
        :param min_relevance: drop hits below it, before `top_n` applies.
        :param timeout: seconds. A stage that would not fit is left out, with a notice.
        :param first_stage: what made the hits' scores: "bm25", "vector" or "hybrid".
        :param first_stage_weight: for this call, in place of the reranker's own.
        :param similarities: each hit's cosine to the question, if you have vectors of your own.
        """
        return self.rank_many(
            [(query, hits)],
            field=field,
            top_n=top_n,
            min_relevance=min_relevance,
            timeout=timeout,
            first_stage=first_stage,
            first_stage_weight=first_stage_weight,
            similarities=None if similarities is None else [similarities],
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
        similarities: Iterable[float | None] | None = None,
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
                first_stage=first_stage,
                first_stage_weight=first_stage_weight,
                similarities=similarities,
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
        similarities: Iterable[Iterable[float | None] | None] | None = None,
    ) -> list[Ranking]:
        """`rank` for each (query, hits), in batches that a GPU can fill across queries."""
        check_count("top_n", top_n, least=0, optional=True)
        check_range("min_relevance", min_relevance, most=1)
        check_range("timeout", timeout)
        deadline = None if timeout is None else time.perf_counter() + timeout
        pairs = list(queries_and_hits)
        columns = [None] * len(pairs) if similarities is None else list(similarities)
        if len(columns) != len(pairs):
            raise InputError(f"similarities must have a list for each of the {len(pairs)} queries.")
        orderings = []
        for pair, column in zip(pairs, columns, strict=True):
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                raise InputError("rank_many takes (query, hits) pairs, such as [(query, hits), …].")
            check_query(pair[0])
            candidates = read_candidates(pair[1], field, first_stage, first_stage_weight, column)
            if candidates.weight is None:
                candidates.weight = self._first_stage_weight
            orderings.append(Ordering(pair[0], candidates))
        self.cascade.run(orderings, deadline)
        threshold = self.cascade.answer_threshold
        return [ordering.ranking(threshold, min_relevance, top_n) for ordering in orderings]

    def relevance(self, query: str, texts: Iterable[str]) -> list[float | None]:
        """Return each text's relevance, from 0 to 1, or None where it cannot be scored.

        Each is of its pair alone: the other texts change neither the spelling nor the language.
        """
        return pair_relevances(self, query, texts)[0]

    def explain(self, query: str, text: str) -> dict[str, Any]:
        """Return the model's alignment of the query's words with the text's, in JSON types."""
        if not isinstance(text, str):
            raise InputError(f"The text to explain must be a string, not {type(text).__name__}.")
        check_query(query)
        read_candidates([text])
        return _explained(self.cascade, query, readable_text(text), self.cascade.language)


def configured_reranker(settings: Settings, **changes: Any) -> Reranker:
    options = {name: getattr(settings, name) for name in _SETTINGS} | changes
    if options["encoder"]:  # with the cache that these settings name
        options["encoder"] = _encoder(options["encoder"], settings, options.get("threads"))
    return Reranker(**options)


def pair_relevances(
    reranker: Reranker, query: str, hits: Any, deadline: float | None = None
) -> tuple[list[float | None], list[str]]:
    """Return each hit's relevance as if it were the only one, and any notices."""
    check_query(query)
    cascade, read = reranker.cascade, read_candidates(hits).hits
    by_language: dict[str, list[int]] = {}
    for at, hit in enumerate(read):
        found = language_of(query, [readable_text(hit.text)]) if cascade.language == AUTO else None
        by_language.setdefault(found or cascade.language, []).append(at)
    orderings = [
        Ordering(
            query, Candidates([read[at] for at in own], weight=0, language=code, respell=False)
        )
        for code, own in by_language.items()
    ]
    encoder = None if cascade.encoder_top else cascade.encoder
    dataclasses.replace(cascade, cross_encoder=None, encoder=encoder).run(orderings, deadline)
    relevances: list[float | None] = [None] * len(read)
    for positions, ordering in zip(by_language.values(), orderings, strict=True):
        place(relevances, positions, ordering.relevance)
    notices = dict.fromkeys(notice for own in orderings for notice in own.notices)
    return relevances, list(notices)


def explain_hit(reranker: Reranker, ranking: Ranking, ranked: RankedHit) -> dict[str, Any]:
    """Return a result's `explanation`, for `--explain` and the service alike."""
    text, query = readable_text(ranked.text), ranking.query_used or ranking.query
    explanation = _explained(reranker.cascade, query, text, ranking.language or AUTO)
    weight = ranking.first_stage_weight
    return explanation | {"parts": ranked.parts, "first_stage_weight": weight, "scored_text": text}


def _explained(cascade: Cascade, query: str, text: str, language: str) -> dict[str, Any]:
    if not cascade.model or not isinstance(scorer := cascade.model.scorer, LightScorer):
        raise ModelError("This model has no alignment to show. Use decatt or abcnn3.")
    language = language_of(query, [text]) if language == AUTO else language
    return explain_pair(scorer, query, text, language)


def _anchored(model: Any) -> Any:
    """A folder's path must mean the same in a process that works elsewhere."""
    model = model.name if hasattr(model, "files") and isinstance(model, BaseScorer) else model
    is_path = isinstance(model, str | os.PathLike) and model not in ("none", *SHIPPED)
    return str(Path(model).absolute()) if is_path and Path(model).is_dir() else model


def _loaded(
    model: Model,
    refine: Model | None,
    encoder: "Encoder",
    device: str,
    threads: int | None,
    profile: Path | None,
    **plain: Any,
) -> Cascade:
    stages: Any = {"model": None if model == "none" else Stage(load_scorer(model, device, threads))}
    optional = functools.partial(Stage, fail_open=bool(stages["model"]))
    if encoder not in (None, False, "none"):
        loaded = _encoder(encoder, load_settings(in_working_folder=False, device=device), threads)
        stages["encoder"] = optional(loaded, "encoder")
    if refine is not None and refine != "none":
        scorer = load_scorer(refine, device, threads, refines=True)
        stages["cross_encoder"] = optional(scorer, "refining model")
    cascade = Cascade(**stages, **plain)
    if not profile:
        return cascade
    from rerank.ranking.profile_file import read_profile  # late, as pydantic is slow to import

    return dataclasses.replace(cascade, profile=read_profile(profile, meanings_of(cascade)))


def meanings_of(cascade: Cascade) -> Embed:
    """The memory compares questions by the shipped word vectors, whatever model ranks."""
    own: Any = cascade.model and cascade.model.scorer
    training = own.info.training if isinstance(own, LightScorer) else {}
    is_shipped = "English" in training.get("languages", ()) and "started_from" not in training

    def meanings(texts: Sequence[str], language: str = "en") -> Any:
        scorer = own if is_shipped else shipped_scorer()
        return scorer.in_language(language if scorer.reads(language) else "en").meanings(texts)

    return meanings


def changed(reranker: Reranker, **changes: Any) -> Reranker:
    """Return a twin with other parts in its cascade. `copy` would load the models again."""
    twin = object.__new__(type(reranker))
    vars(twin).update(vars(reranker), cascade=dataclasses.replace(reranker.cascade, **changes))
    return twin


@delaying_forks()
def _encoder(encoder: "Encoder", settings: Settings, threads: int | None) -> BaseScorer:
    from rerank.vectors.cached_encoder import load_encoder  # late, as most calls need none

    return load_encoder(encoder, settings, threads)
