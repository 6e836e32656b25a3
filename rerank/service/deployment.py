"""The models that a worker serves, and replacing them while it does."""

import dataclasses
import functools
import gc
import re
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from rerank.errors import RerankError
from rerank.proxy.fetching import Fetcher
from rerank.ranking.ordering import Ordering
from rerank.ranking.reranker import Reranker, changed, configured_reranker
from rerank.scorers.loading import Model, load_scorer
from rerank.service.backfill import Backfill
from rerank.service.config import ServiceConfig
from rerank.service.logs import log
from rerank.service.metrics import Metrics
from rerank.service.scoring import ScoringPool
from rerank.service.trace import Names, current_trace
from rerank.settings import Settings, load_settings
from rerank.vectors.cached_encoder import CachedEncoder

# The others say where the cluster and the index are, and take a restart.
RELOADED = [
    name for name in vars(Settings()) if not re.fullmatch("es(_.*)?|opensearch|home|index", name)
]
_SECONDS_IN_USE = 5  # old models, by the requests under way at a reload


class Ranker(NamedTuple):
    reranker: Reranker
    names: Names


class Rankers(NamedTuple):
    current: Ranker
    challenger: Ranker | None


class Models(NamedTuple):
    """A request takes these once, so that a reload never changes them under it."""

    settings: Settings
    rankers: dict[object, Rankers]  # the proxy's, by what they have loaded
    asking: Ranker  # for /ask
    pairs: Ranker  # for the rerank routes
    fetcher: Fetcher

    def rankers_for(self, settings: Settings) -> Rankers:
        return self.rankers.get(_loaded_for(settings)) or self.rankers[_loaded_for(self.settings)]

    @property
    def current(self) -> Ranker:
        return self.rankers_for(self.settings).current

    @property
    def has_challenger(self) -> bool:
        return any(own.challenger for own in self.rankers.values())

    @property
    def by_role(self) -> dict[str, Names]:
        rankers = self.rankers_for(self.settings)._asdict()
        return {role: ranker.names for role, ranker in rankers.items() if ranker}


class Deployment:
    def __init__(self, config: ServiceConfig, metrics: Metrics, model: Model | None = None) -> None:
        """`model` stands in for the settings' one."""
        self._config, self._metrics, self._stand_in = config, metrics, model
        # A search leaves the other half of its time for the scoring itself.
        self.pool, self.backfill = ScoringPool(config.timeout / 2), Backfill()
        self.on_reload: list[Callable[[Models], None]] = []
        self.models = self._loaded(config.settings)
        metrics.serving(self.models.by_role)

    def reload(self) -> None:
        """Read the settings and load the models again. If any of that fails, the old ones stay."""
        gc.collect()  # old models have cycles, and there may be no room for a third copy
        try:
            models = self._loaded(self._new_settings())
            for told in self.on_reload:
                told(models)
        except Exception as error:
            self._metrics.reloads.labels("failed").inc()
            log.error(
                "The reload failed, so %s goes on serving. %s",
                _described(self.models),
                error,
                exc_info=not isinstance(error, RerankError),
                extra={"always": True},
            )
        else:
            self.models = models
            self._metrics.serving(models.by_role)
            self._metrics.reloads.labels("ok").inc()
            log.info("Reloaded. Serving %s.", _described(models))
            release = threading.Timer(_SECONDS_IN_USE, gc.collect)
            release.daemon = True
            release.start()

    def _new_settings(self) -> Settings:
        old, new = self.models.settings, load_settings(every_index=True, **self._config.flags)
        settings = dataclasses.replace(old, **{name: getattr(new, name) for name in RELOADED})
        if left := [name for name, value in vars(new).items() if value != getattr(settings, name)]:
            log.warning("It takes a restart to change %s.", ", ".join(left), extra={"always": True})
        return dataclasses.replace(self._config, settings=settings).settings  # which checks them

    def _loaded(self, settings: Settings) -> Models:
        current = self._ranker(settings, model=self._stand_in or settings.model)
        stages, rankers = current.reranker.cascade, dict[object, Rankers]()
        assert stages.model, "the configuration refuses to do without one"
        model, refine = stages.model.scorer, stages.cross_encoder and stages.cross_encoder.scorer
        rival = settings.challenger_model
        challenging = load_scorer(rival, settings.device) if rival else model
        for own in settings.variants():
            # Each search brings its own weight, so that indexes can share a ranker.
            own = dataclasses.replace(own, model=settings.model, first_stage_weight=None)
            ranker, challenger = self._ranker(own, model=model, refine=refine), None
            if rival or own.challenger_profile:
                profile = own.challenger_profile or own.profile
                profile = None if profile == "none" else profile
                other = dataclasses.replace(own, model=rival or own.model, profile=profile)
                challenger = self._ranker(other, model=challenging, refine=refine)
            rankers.setdefault(_loaded_for(own), Rankers(ranker, challenger))
        own = settings.of_index(settings.index)
        asking = self._ranker(own, model="none" if own.model == "none" else model, refine=refine)
        encoder = stages.encoder.scorer if stages.encoder else None
        pairs = Reranker(
            stages.model.scorer, encoder=encoder, encoder_top=None, language=settings.language
        )
        pairs = changed(pairs, **pairs.cascade.served(self._on_fallback(pairs, settings)))
        names = Names(current.names.model, pairs.cascade.profile.name)
        return Models(settings, rankers, asking, Ranker(pairs, names), Fetcher(settings))

    def _ranker(self, settings: Settings, **loaded: Any) -> Ranker:
        reranker = configured_reranker(settings, **loaded)
        stages = reranker.cascade.served(self._on_fallback(reranker, settings))
        for stage in stages.values():
            stage.executor = functools.partial(self.pool.run, span=stage.role)
        # Not the whole path, which is nobody's business.
        names = Names(Path(settings.model).name, reranker.cascade.profile.name)
        return Ranker(changed(reranker, **stages), names)

    def _on_fallback(self, reranker: Reranker, settings: Settings) -> Callable[..., None]:
        encoder = reranker.cascade.encoder.scorer if reranker.cascade.encoder else None

        def on_fallback(role: str, reason: str, ordering: Ordering) -> None:
            current_trace.get().fallbacks.append((role, reason))
            if isinstance(encoder, CachedEncoder) and (role, reason) == ("encoder", "timeout"):
                self.backfill.add(encoder, ordering.texts(settings.encoder_top))

        return on_fallback


def _loaded_for(settings: Settings) -> object:
    return settings.profile, settings.challenger_profile, settings.encoder


def _described(models: Models) -> str:
    each = (f"{names.model} with the profile {names.profile}" for names in models.by_role.values())
    return ", against the challenger ".join(each)
