"""The one path to an order: the model for every hit, then costlier signals for the best few."""

from dataclasses import dataclass, field, replace
from typing import Any

from rerank.ranking.candidates import Candidates, Values
from rerank.ranking.draft import Draft
from rerank.ranking.profile import Profile
from rerank.ranking.signals import Measured, pair_logits, sigmoid, weighted
from rerank.ranking.stage import Stage
from rerank.scorers.base import Scores, VectorSource

_KEPT = "this is the first stage's order."


@dataclass(frozen=True)
class Cascade:
    model: Stage | None
    encoder: Stage | None = None
    encoder_top: int | None = None
    refiner: Stage | None = None
    refine_top: int | None = None
    profile: Profile = field(default_factory=Profile)

    @property
    def answer_threshold(self) -> float:
        return self.model.scorer.answer_threshold if self.model else 0

    def served(self, **options: Any) -> "Cascade":
        """Return one that answers even if a model fails. `options` go to each `Stage`."""
        stages = {name: own for name, own in vars(self).items() if isinstance(own, Stage)}
        served: Any = {n: replace(own, fail_open=True, **options) for n, own in stages.items()}
        return replace(self, **served)

    def run(
        self, calls: list[Candidates], weight: float | None, deadline: float | None
    ) -> list[Draft]:
        drafts = [Draft(candidates, weight) for candidates in calls]
        for draft, scores in self.model.run(drafts, Draft.texts, deadline) if self.model else ():
            draft.judged, draft.logits[draft.order] = scores, scores.logits
        for draft in drafts:
            self._first_order(draft)
        if self.encoder:
            source = self.encoder.scorer.source  # type: ignore[attr-defined]
            wanted = [draft for draft in drafts if self._encodes(draft, source.multilingual)]
            for draft, scores in self.encoder.run(wanted, self._texts_to_encode, deadline):
                self._fuse(draft, scores.logits, source, for_all=self.encoder_top is None)
        if self.refiner:
            for draft, scores in self.refiner.run(drafts, self._excerpts, deadline):
                self._refine(draft, scores, self.refiner.scorer.name)
        return drafts

    def _encodes(self, draft: Draft, multilingual: bool) -> bool:
        # The test for another language reads several hits, so relevance must not depend on it.
        foreign = bool(self.encoder_top and draft.judged and draft.judged.foreign)
        readable = multilingual or not (foreign or draft.skipped == "unreadable-query")
        return readable and draft.candidates.similarities is None

    def _texts_to_encode(self, draft: Draft) -> list[str]:
        return draft.texts(self.encoder_top)

    def _first_order(self, draft: Draft) -> None:
        own, judged = draft.candidates, draft.judged
        if judged and judged.foreign:
            sequel = _KEPT if _model_is_moot(draft) else "its scores are less sure."
            draft.notices.append(f"The model does not know the language of these texts: {sequel}")
        unread = draft.skipped == "unreadable-query" and own.encoder.multilingual
        if own.similarities is not None and (judged or unread):
            self._fuse(draft, own.similarities[draft.order], own.encoder)
        elif judged:
            self._fuse(draft, None, own.encoder)
        else:
            draft.keep_first_stage()

    def _fuse(
        self, draft: Draft, similarities: Values | None, by: VectorSource, *, for_all: bool = True
    ) -> None:
        """Order the first hits, as many as there are similarities.

        :param for_all: every hit of any call gets one. Only then may they count toward relevance,
            which must not depend on the other hits.
        """
        given = draft.candidates.first_stage_scores(draft.order)
        head = draft.order[: None if similarities is None else len(similarities)]
        scores = None if given is None else given[: len(head)]
        measured = draft.logits[head], scores, similarities, by.name
        hits = Measured(draft.candidates, head, self.profile, *measured)
        if for_all:
            for at, relevance in zip(head, sigmoid(pair_logits(hits)).tolist(), strict=True):
                draft.relevance[at] = relevance
        stands_in = similarities is not None and (by.multilingual or not draft.judged)
        if stands_in := stands_in and _model_is_moot(draft):
            hits = hits._replace(logits=0 * hits.logits)
            said = "the encoder and the first stage ranked."
            draft.notices = [notice.replace(_KEPT, said) for notice in draft.notices]
        draft.skipped = None
        draft.reorder(weighted(hits, self._share(draft, given is not None, stands_in)), given)

    def _share(self, draft: Draft, has_scores: bool, without_model: bool) -> float:
        """Return the first stage's share: the user's, or the profile's, or the model's advice."""
        own, share, shares = draft.candidates, draft.weight, self.profile.shares
        if share is None and not without_model and _model_is_moot(draft):
            share = 1
        elif share is None:
            usual = shares["bm25, without the model"]
            if draft.judged and not without_model:
                usual = draft.judged.first_stage_weight
            kind = own.first_stage + ("" if own.similarities is None else ", with similarities")
            share = shares.get(kind, usual)
        if not has_scores and share and any(h.first_stage_score is not None for h in own.hits):
            notice = "Some hits have no _score, so the model ranked alone."
            draft.notices += [notice] * (notice not in draft.notices)
        return share if has_scores else 0

    def _refine(self, draft: Draft, scores: Scores, name: str) -> None:
        parts = {"refine": scores.logits}
        weight = self.profile.of_refiner(name, beside_vectors="vector" in draft.latest)
        if weight is not None and not _model_is_moot(draft):
            parts = {name: part[: len(scores.logits)] for name, part in draft.latest.items()}
            parts["refine"] = weight * scores.logits
        draft.reorder(parts, draft.candidates.first_stage_scores(draft.order), above=True)

    def _excerpts(self, draft: Draft) -> list[str]:
        """Hits that were encoded are never sorted among those that were not."""
        texts = draft.texts(self.refine_top)[: len(draft.latest.get("model", draft.order))]
        if self.model and draft.judged:
            return [self.model.scorer.excerpt(draft.candidates.query, text) for text in texts]
        return texts


def _model_is_moot(draft: Draft) -> bool:
    """In a language that it does not know, it ranks only if asked to, or if nothing else can."""
    if not draft.judged or not draft.judged.foreign:
        return not draft.judged
    return draft.weight is None and draft.candidates.first_stage_scores(draft.order) is not None
