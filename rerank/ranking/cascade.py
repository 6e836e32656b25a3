"""The one path to an order: the model for every hit, then costlier signals for the best few."""

from dataclasses import dataclass, field, replace

import numpy as np

from rerank.ranking.candidates import Values
from rerank.ranking.ordering import Ordering
from rerank.ranking.profile import Profile
from rerank.ranking.signals import Measured, pair_logits, sigmoid, weighted
from rerank.ranking.stage import OnFallback, Stage
from rerank.scorers.base import Scores
from rerank.vectors.source import CALLERS_ENCODER, EncoderInfo


@dataclass(frozen=True)
class Cascade:
    model: Stage | None
    encoder: Stage | None = None
    encoder_top: int | None = None
    cross_encoder: Stage | None = None
    refine_top: int | None = None
    profile: Profile = field(default_factory=Profile)

    @property
    def answer_threshold(self) -> float:
        return self.model.scorer.answer_threshold if self.model else 0

    def served(self, on_fallback: OnFallback) -> dict[str, Stage]:
        """Return its stages by name, changed so that a call is answered even if a model fails."""
        return {
            name: replace(own, fail_open=True, on_fallback=on_fallback)
            for name, own in vars(self).items()
            if isinstance(own, Stage)
        }

    def run(self, orderings: list[Ordering], deadline: float | None) -> None:
        for ordering, scores in (
            self.model.run(orderings, Ordering.texts, deadline) if self.model else ()
        ):
            ordering.judged, ordering.logits[ordering.order] = scores, scores.logits
        for ordering in orderings:
            self._first_order(ordering)
        if self.encoder:
            source = self.encoder.scorer.info  # type: ignore[attr-defined]
            wanted = [
                ordering for ordering in orderings if self._encodes(ordering, source.multilingual)
            ]
            for ordering, scores in self.encoder.run(wanted, self._texts_to_encode, deadline):
                self._fuse(ordering, scores.logits, source, for_all=self.encoder_top is None)
        for ordering in orderings:
            ordering.notices += _notices_on_the_model(ordering)
        if self.cross_encoder:
            for ordering, scores in self.cross_encoder.run(orderings, self._excerpts, deadline):
                self._refine(ordering, scores, self.cross_encoder.scorer.name)

    def _encodes(self, ordering: Ordering, multilingual: bool) -> bool:
        # The test for another language reads several hits, so relevance must not depend on it.
        foreign = bool(self.encoder_top and ordering.judged and ordering.judged.foreign)
        readable = multilingual or not (foreign or ordering.skipped == "unreadable-query")
        return readable and ordering.candidates.similarities is None

    def _texts_to_encode(self, ordering: Ordering) -> list[str]:
        return ordering.texts(self.encoder_top)

    def _first_order(self, ordering: Ordering) -> None:
        similarities, judged = ordering.candidates.similarities, ordering.judged
        unread = ordering.skipped == "unreadable-query"
        if similarities and (judged or (unread and similarities.encoder.multilingual)):
            self._fuse(
                ordering, np.array(similarities.values)[ordering.order], similarities.encoder
            )
        elif judged:
            self._fuse(ordering, None, CALLERS_ENCODER)
        else:
            ordering.keep_first_stage()

    def _fuse(
        self,
        ordering: Ordering,
        similarities: Values | None,
        by: EncoderInfo,
        *,
        for_all: bool = True,
    ) -> None:
        """Order the first hits, as many as there are similarities.

        :param for_all: every hit of any call gets one. Only then may they count toward relevance,
            which must not depend on the other hits.
        """
        given = ordering.candidates.first_stage_scores(ordering.order)
        head = ordering.order[: None if similarities is None else len(similarities)]
        scores = None if given is None else given[: len(head)]
        measured = ordering.logits[head], scores, similarities, by.name
        hits = Measured(ordering.query, ordering.candidates, head, self.profile, *measured)
        if for_all:
            for at, relevance in zip(head, sigmoid(pair_logits(hits)).tolist(), strict=True):
                ordering.relevance[at] = relevance
        stands_in = similarities is not None and (by.multilingual or not ordering.judged)
        if stands_in := stands_in and _model_is_moot(ordering):
            hits = hits._replace(logits=0 * hits.logits)
            ordering.by_encoder = True
        ordering.skipped = None
        ordering.reorder(weighted(hits, self._share(ordering, given is not None, stands_in)), given)

    def _share(self, ordering: Ordering, has_scores: bool, without_model: bool) -> float:
        """Return the first stage's share: the user's, or the profile's, or the model's advice."""
        own, share, shares = ordering.candidates, ordering.weight, self.profile.shares
        if share is None and not without_model and _model_is_moot(ordering):
            share = 1
        elif share is None:
            usual = shares["bm25, without the model"]
            if ordering.judged and not without_model:
                usual = ordering.judged.first_stage_weight
            kind = own.first_stage + ("" if own.similarities is None else ", with similarities")
            share = shares.get(kind, usual)
        if not has_scores and share and any(h.first_stage_score is not None for h in own.hits):
            notice = "Some hits have no _score, so the model ranked alone."
            ordering.notices += [notice] * (notice not in ordering.notices)
        return share if has_scores else 0

    def _refine(self, ordering: Ordering, scores: Scores, name: str) -> None:
        parts = {"refine": scores.logits}
        weight = self.profile.of_cross_encoder(name, beside_vectors="vector" in ordering.latest)
        if weight is not None and not _model_is_moot(ordering):
            parts = {name: part[: len(scores.logits)] for name, part in ordering.latest.items()}
            parts["refine"] = weight * scores.logits
        ordering.reorder(parts, ordering.candidates.first_stage_scores(ordering.order), above=True)

    def _excerpts(self, ordering: Ordering) -> list[str]:
        """Hits that were encoded are never sorted among those that were not."""
        texts = ordering.texts(self.refine_top)[: len(ordering.latest.get("model", ordering.order))]
        if self.model and ordering.judged:
            return [self.model.scorer.excerpt(ordering.query, text) for text in texts]
        return texts


def _model_is_moot(ordering: Ordering) -> bool:
    """In a language that it does not know, it ranks only if asked to, or if nothing else can."""
    if not ordering.judged or not ordering.judged.foreign:
        return not ordering.judged
    return (
        ordering.weight is None
        and ordering.candidates.first_stage_scores(ordering.order) is not None
    )


def _notices_on_the_model(ordering: Ordering) -> list[str]:
    if ordering.left_out:
        cause = f"The model was left out, as {ordering.left_out}"
    elif ordering.judged and ordering.judged.foreign:
        cause = "The model does not know the language of these texts"
    else:
        return []
    if ordering.by_encoder:
        return [f"{cause}: the encoder and the first stage ranked."]
    kept = _model_is_moot(ordering)
    return [
        f"{cause}: " + ("this is the first stage's order." if kept else "its scores are less sure.")
    ]
