"""The one path to an order: the model for every hit, then costlier signals for the best few."""

from dataclasses import dataclass, field, replace

from rerank.ranking.candidates import AUTO, checked_language
from rerank.ranking.first_stage_weight import evidence_of, first_stage_weight
from rerank.ranking.ordering import Ordering
from rerank.ranking.profile import Profile
from rerank.ranking.reading import spelling_of
from rerank.ranking.signals import Measured, pair_logits, weighted
from rerank.ranking.stage import OnFallback, Stage
from rerank.ranking.values import Values, picked, place, scaled, sigmoid
from rerank.scorers.base import Scores
from rerank.text.language import language_of
from rerank.vectors.source import CALLERS_ENCODER, EncoderInfo

_BY_ENCODER = "the encoder and the first stage ranked"


@dataclass(frozen=True)
class Cascade:
    model: Stage | None
    encoder: Stage | None = None
    encoder_top: int | None = None
    cross_encoder: Stage | None = None
    refine_top: int | None = None
    profile: Profile = field(default_factory=Profile)
    language: str = AUTO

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
        for ordering in orderings:
            self._read(ordering)
        if self.model:
            for ordering, scores in self.model.run(orderings, Ordering.texts, deadline):
                ordering.judged = scores
        for ordering in orderings:
            self._first_order(ordering)
        if self.encoder:
            self._encode(self.encoder, orderings, deadline)
        for ordering in orderings:
            if ordering.left_out:
                ranked = "this is the first stage's order" if ordering.skipped else _BY_ENCODER
                ordering.notices.append(
                    f"The model was left out, as {ordering.left_out}: {ranked}."
                )
        if self.cross_encoder:
            for ordering, scores in self.cross_encoder.run(orderings, self._excerpts, deadline):
                self._refine(ordering, scores, self.cross_encoder.scorer.name)

    def _read(self, ordering: Ordering) -> None:
        own, texts = ordering.candidates, ordering.texts()
        language = checked_language(own.language) if own.language else self.language
        ordering.language = language_of(ordering.query, texts) if language == AUTO else language
        if own.respell and (stage := self.model or self.cross_encoder or self.encoder):
            ordering.spelling = spelling_of(ordering.query, texts, stage.scorer, ordering.language)

    def _first_order(self, ordering: Ordering) -> None:
        found = ordering.candidates.similarities
        if found and not found.encoder.reads(ordering.language):
            ordering.notices.append(
                f"The vectors were not used, as {found.encoder.name} does not read the language "
                f"of these texts ({ordering.language})."
            )
            found = None
        unread = ordering.skipped == "unreadable-query"
        if found and (ordering.judged or (unread and found.encoder.multilingual)):
            self._fuse(ordering, picked(list(found.values), ordering.order), found.encoder)
        elif ordering.judged:
            self._fuse(ordering, None, CALLERS_ENCODER)
        else:
            ordering.keep_first_stage()

    def _encode(self, stage: Stage, orderings: list[Ordering], deadline: float | None) -> None:
        encoder: EncoderInfo = stage.scorer.info  # type: ignore[attr-defined]
        wanted = [
            own
            for own in orderings
            if own.candidates.similarities is None
            and (encoder.multilingual or own.skipped != "unreadable-query")
        ]
        for ordering, scores in stage.run(
            wanted, lambda own: own.texts(self.encoder_top), deadline
        ):
            self._fuse(ordering, scores.logits, encoder, for_all=self.encoder_top is None)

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
        own, given = ordering.candidates, ordering.first_stage_scores(ordering.order)
        head = ordering.order[: None if similarities is None else len(similarities)]
        is_bm25 = given is not None and own.first_stage == "bm25"
        measured = ordering.logits(head), evidence_of(given, head), is_bm25, similarities, by.name
        hits = Measured(ordering.query, own, head, self.profile, *measured)
        if for_all:
            place(ordering.relevance, head, sigmoid(pair_logits(hits)))
        ordering.weight, ordering.skipped = own.weight, None
        if ordering.weight is None:
            ordering.weight = first_stage_weight(ordering, hits)
        ordering.reorder(weighted(hits, ordering.weight), given)

    def _refine(self, ordering: Ordering, scores: Scores, name: str) -> None:
        parts = {"refine": scores.logits}
        weight = self.profile.of_cross_encoder(name, beside_vectors="vector" in ordering.latest)
        if weight is not None and ordering.judged:
            parts = {name: part[: len(scores.logits)] for name, part in ordering.latest.items()}
            parts["refine"] = scaled(scores.logits, weight)
        ordering.reorder(parts, ordering.first_stage_scores(ordering.order), above=True)

    def _excerpts(self, ordering: Ordering) -> list[str]:
        """Hits that were encoded are never sorted among those that were not."""
        texts = ordering.texts(self.refine_top)[: len(ordering.latest.get("model", ordering.order))]
        if self.model and ordering.judged:
            reader = self.model.scorer.in_language(ordering.language)
            return [reader.excerpt(ordering.asked, text) for text in texts]
        return texts
