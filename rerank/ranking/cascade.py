"""The one path to an order: the model for every hit, then a costlier one for the best few."""

from dataclasses import dataclass, field, replace

from rerank.ranking.candidates import Candidates
from rerank.ranking.draft import Draft
from rerank.ranking.profile import Profile
from rerank.ranking.signals import Measured, pair_logits, sigmoid, weighted
from rerank.ranking.stage import Executor, Stage
from rerank.scorers.base import Scores


@dataclass(frozen=True)
class Cascade:
    model: Stage | None
    refiner: Stage | None = None
    refine_top: int | None = None
    profile: Profile = field(default_factory=Profile)

    @property
    def answer_threshold(self) -> float:
        return self.model.scorer.answer_threshold if self.model else 0

    def served(self, executor: Executor) -> "Cascade":
        """Return one that scores on a service's threads, and answers even if a model fails."""
        stages = {name: own for name, own in vars(self).items() if isinstance(own, Stage)}
        served = {n: replace(own, executor=executor, fail_open=True) for n, own in stages.items()}
        return replace(self, **served)  # type: ignore[arg-type]

    def run(
        self, calls: list[Candidates], weight: float | None, deadline: float | None
    ) -> list[Draft]:
        drafts = [Draft(candidates, weight) for candidates in calls]
        for draft, scores in self.model.run(drafts, Draft.texts, deadline) if self.model else ():
            self._fuse(draft, scores)
        for draft in drafts:
            if draft.skipped:
                draft.keep_first_stage()
        if self.refiner:
            for draft, scores in self.refiner.run(drafts, self._excerpts, deadline):
                given = draft.candidates.first_stage_scores(draft.order)
                draft.reorder({"refine": scores.logits}, given, above=True)
        return drafts

    def _fuse(self, draft: Draft, scores: Scores) -> None:
        own, positions = draft.candidates, list(draft.order)
        given = own.first_stage_scores(positions)
        similarities = None if own.similarities is None else own.similarities[positions]
        hits = Measured(own, positions, self.profile, scores.logits, given, similarities)
        for at, relevance in zip(positions, sigmoid(pair_logits(hits)).tolist(), strict=True):
            draft.relevance[at] = relevance
        draft.skipped = None
        draft.reorder(weighted(hits, self._share(draft, scores, given is not None)), given)

    def _share(self, draft: Draft, scores: Scores, has_scores: bool) -> float:
        """Return the first stage's share: the user's, or the profile's, or the model's advice."""
        own, share = draft.candidates, draft.weight
        if scores.foreign:
            kept = has_scores and share is None
            sequel = "this is the first stage's order" if kept else "its scores are less sure"
            draft.notices.append(f"The model does not know the language of these texts: {sequel}.")
            share = 1 if kept else share
        if share is None:
            share = self.profile.shares.get(own.first_stage, scores.first_stage_weight)
        if not has_scores and share and any(h.first_stage_score is not None for h in own.hits):
            draft.notices.append("Some hits have no _score, so the model ranked alone.")
        return share if has_scores else 0

    def _excerpts(self, draft: Draft) -> list[str]:
        texts = draft.texts(self.refine_top)
        if self.model and not draft.skipped:
            return [self.model.scorer.excerpt(draft.candidates.query, text) for text in texts]
        return texts
