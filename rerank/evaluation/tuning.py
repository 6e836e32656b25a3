"""Fitting a profile to judged questions, and checking it on questions that it has not seen."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Sequence
from random import Random
from typing import Any

import numpy as np

from rerank.errors import InputError
from rerank.evaluation.contest import Contest, measured_once, per_question
from rerank.evaluation.fitting import Lists, fitted
from rerank.evaluation.labels.groups import Group
from rerank.evaluation.metrics import Interval, answerable, chance_of_gain, paired_bootstrap
from rerank.ranking import memory
from rerank.ranking.field_signals import FieldScale, value_of
from rerank.ranking.hits import ReadHit
from rerank.ranking.memory import Judged, Memory, same_question
from rerank.ranking.profile import FIELD, Profile
from rerank.ranking.reranker import Reranker, changed, meanings_of
from rerank.ranking.results import RankedHit

FEWEST_QUESTIONS = 20
_FOLDS = 5
_LEAST_CHANCE = 0.8  # that the gain is above 0
_LEAST_GAIN = 0.002
_LEAST_MODEL_WEIGHT = 0.05  # it still picks the hits for the encoder and cross-encoder
# No fold holds a repeat of another's question, so this weight cannot be fitted. It lifts a judged
# answer over nearly any other hit.
_REPEAT_WEIGHT = 6.0
# Where answers are few, a related question tells much. Where they are many, only a paraphrase does.
_SHARPNESSES = (4, 2, 8)
_LEAST_SHARE_OF_BEST = 0.5  # of a question's best grade, for an answer to be remembered


@dataclasses.dataclass
class Tuning:
    """What `tune` found. The intervals are on questions that were held out of the fitting."""

    written: bool
    reason: str  # why, or why not
    metric: str
    questions: int
    gain: Interval | None = None  # over the shipped weights
    over_baseline: Interval | None = None  # over the search without re-ranking
    weights: dict[str, float] = dataclasses.field(default_factory=dict)
    remembered: int = 0
    judged_by: str = "labels"
    notices: list[str] = dataclasses.field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        gains = {name: own._asdict() for name, own in vars(self).items() if type(own) is Interval}
        return vars(self) | gains


class Tuner:
    def __init__(
        self,
        contest: Contest,
        reranker: Reranker,
        *,
        fields: Sequence[str] = (),
        remember: bool = True,
    ) -> None:
        self._contest, self._remember = contest, remember
        self._reranker = measured_once(changed(reranker, profile=Profile()))
        self._embed = meanings_of(reranker.cascade)
        self._rankings = contest.rank_all("Ranking", self._reranker)[0]
        self._language = Counter(own.language for own in self._rankings if own).most_common(1)[0][0]
        contest.ask_judge([self._rankings])
        self._groups = contest.ordered(self._rankings)  # by the shipped weights
        self._numbers = answerable(self._groups)
        self._scales = {path: self._scale(path) for path in fields}
        self._by_question: dict[str, list[int]] = defaultdict(list)
        for number in self._numbers:
            self._by_question[same_question(self._groups[number].query)].append(number)

    def tuned(self, metric: str) -> tuple[Profile | None, Tuning]:
        count, questions = len(self._by_question), sorted(self._by_question)
        if count < FEWEST_QUESTIONS:
            reason = (
                f"Only {count} different questions have a relevant text, too few to check a "
                f"profile on. Judge at least {FEWEST_QUESTIONS}, and better 100."
            )
            return None, Tuning(False, reason, metric, count)
        if all(ranking.skipped for ranking in self._rankings):
            why = next((own.notices[0] for own in self._rankings if own.notices), "")
            reason = f"The model ranked none of these questions. {why}"
            return None, Tuning(False, reason, metric, count)
        Random(0).shuffle(questions)
        held_out = list(self._rankings)
        for fold in range(_FOLDS):
            unseen = set(questions[fold::_FOLDS])
            profile = self._fitted([own for own in questions if own not in unseen])
            reranker = changed(self._reranker, profile=profile)
            for number in (number for own in unseen for number in self._by_question[own]):
                held_out[number] = self._contest.rank(reranker, number)
        orders = self._contest.ordered(held_out), self._groups, self._contest.baseline
        ours, shipped, theirs = (self._figures(own, metric) for own in orders)
        written, reason = _verdict(ours, shipped, self._by_chance(metric))
        profile, gain = self._fitted(questions), paired_bootstrap(ours, shipped)
        result = Tuning(written, reason, metric, count, gain, paired_bootstrap(ours, theirs))
        used = {name for ranking in self._rankings for hit in ranking[:1] for name in hit.parts}
        shown = (profile.weights.keys() - Profile().weights.keys()) | used
        result.weights = {name: own for name, own in profile.weights.items() if name in shown}
        if profile.memory:
            result.remembered = len(profile.memory.judged)
            weights = {**profile.weights, "repeat": _REPEAT_WEIGHT}
            profile = dataclasses.replace(profile, weights=weights)
        return profile if written else None, result

    def _fitted(self, questions: Sequence[str]) -> Profile:
        known = self._memory(questions)
        judged = known.judged if known else ()
        rows = {same_question(one.question): row for row, one in enumerate(judged)}
        start = {**Profile().weights, **{FIELD + path: 0.0 for path in self._scales}}
        start |= {"memory": 0.0} if known else {}
        signals, gains = [], []
        for question in questions:
            for number in self._by_question[question]:
                hits, gain = self._comparable(number)
                if len(set(gain)) > 1:
                    columns = self._signals(number, hits, known, rows.get(question))
                    signals.append(np.array([columns[name] for name in start]).T)
                    gains.append(self._groups[number].weight * gain / gain.sum())
        weights = np.array(list(start.values()), np.float64)
        if gains:
            least = [-np.inf if name.startswith(FIELD) else 0 for name in start]
            least[0] = _LEAST_MODEL_WEIGHT
            fits = {}
            for sharpness in _SHARPNESSES if known else _SHARPNESSES[:1]:
                powers = [sharpness / memory.SHARPNESS if own == "memory" else 1 for own in start]
                lists = Lists.of([own**powers for own in signals], gains)
                fits[sharpness] = fitted(lists, weights, np.array(least))
            best = min(fits, key=lambda own: fits[own].loss)
            weights = fits[best].weights
            if known:
                known.sharpness = best
        found = dict(zip(start, weights.tolist(), strict=True))
        return Profile(found, scales=self._scales, memory=known)

    def _comparable(self, number: int) -> tuple[list[RankedHit], np.ndarray]:
        """Return the hits that were judged or shown and have the same signals, with their gains."""
        group, hits = self._groups[number], self._rankings[number]
        seen = group.judged if group.shown is None else group.shown
        scored = [at for at, hit in enumerate(hits) if "model" in hit.parts]
        names = hits[scored[0]].parts.keys() - {"near_miss"} if scored else set()
        alike = [at for at in scored if hits[at].parts.keys() >= names]
        kept = [at for at in alike if not seen or group.text_ids[at] in seen]
        return [hits[at] for at in kept], np.array([group.labels[at] for at in kept], np.float64)

    def _signals(
        self, number: int, hits: list[RankedHit], known: Memory | None, own_row: int | None
    ) -> dict[str, Any]:
        columns: dict[str, Any] = {
            name: [hit.parts.get(name, 0) for hit in hits] for name in Profile().weights
        }
        for path, scale in self._scales.items():
            columns[FIELD + path] = scale.signal([value_of(hit.hit, path) for hit in hits])
        if known:
            read = [ReadHit(hit.hit, hit.id, hit.text, None) for hit in hits]
            columns["memory"] = known.likeness(self._groups[number].query, read, without=own_row)
        return columns

    def _memory(self, questions: Sequence[str]) -> Memory | None:
        """Beyond the limit, keep the questions with the surest answers, or the most clicks."""
        judged = []
        for question in questions if self._remember else ():
            groups = [self._groups[number] for number in self._by_question[question]]
            ids, texts = dict[str, float](), dict[str, float]()
            for by_id, by_text in map(_right, groups):
                ids, texts = ids | by_id, texts | by_text
            if (ids or texts) and len(groups[0].query) <= memory.LONGEST_QUESTION:
                surest = max((ids | texts).values())
                judged.append((-surest, question, Judged(groups[0].query, ids, texts)))
        kept = [one for *_, one in sorted(judged)[: memory.MOST_QUESTIONS]]
        indexes, language = self._contest.indexes, self._language or "en"
        return Memory(kept, self._embed, indexes=indexes, language=language) if kept else None

    def _scale(self, path: str) -> FieldScale:
        values = [value_of(hit.hit, path) for ranking in self._rankings for hit in ranking]
        if scale := FieldScale.of(values):
            return scale
        known = (f"It holds {own!r:.60}" for own in values if own is not None)
        example = next(known, "No hit has it")
        raise InputError(
            f"The signal {path!r} must be a field with numbers, or dates such as 2024-05-31, that "
            f"differ among the hits. {example}."
        )

    def _by_chance(self, metric: str) -> np.ndarray:
        random = Random(0)

        def shuffled(group: Group) -> Group:
            return group.only(random.sample(range(len(group.texts)), len(group.texts)))

        draws = (list(map(shuffled, self._groups)) for _ in range(5))
        return np.mean([self._figures(drawn, metric) for drawn in draws], 0)

    def _figures(self, ordered: Sequence[Group], metric: str) -> np.ndarray:
        """Repeats of a question are one piece of evidence, so they are resampled together."""
        figures = per_question([_as_judged(ordered[n]) for n in self._numbers])[1][metric]
        each = dict(zip(self._numbers, figures, strict=True))
        sums = [sum(map(each.__getitem__, own)) for own in self._by_question.values()]
        return np.array(sums) * len(sums) / len(each)


def _verdict(ours: np.ndarray, shipped: np.ndarray, by_chance: np.ndarray) -> tuple[bool, str]:
    gain, chance = paired_bootstrap(ours, shipped), chance_of_gain(ours, shipped)
    if paired_bootstrap(ours, by_chance).low <= 0:
        return False, (
            "Even with tuning, the order fits these judgements no better than a random one does. "
            "Check that they belong to these questions and documents."
        )
    if gain.mean < _LEAST_GAIN:
        return False, "Tuning gained nothing on unseen questions: the shipped weights suit them."
    sure = f"Tuning gained on unseen questions in {chance:.0%} of their resamples"
    if chance < _LEAST_CHANCE:
        return False, f"{sure}, and it takes {_LEAST_CHANCE:.0%}. More questions may show it."
    return True, f"{sure}."


def _as_judged(group: Group) -> Group:
    """A judge read only the untuned orders' first hits, so another must not count as wrong."""
    if group.judged is None:
        return group
    return group.only([at for at, key in enumerate(group.text_ids) if key in group.judged])


def _right(group: Group) -> tuple[dict[str, float], dict[str, float]]:
    """Return how surely each of a question's answers is right, by id and by text."""
    labels, ids = group.labels, group.text_ids
    best = max([*labels, *group.grades, 1])
    by_id = group.sure or {key: label / best for key, label in zip(ids, labels, strict=True)}
    right = {key: round(own, 2) for key, own in by_id.items() if own >= _LEAST_SHARE_OF_BEST}
    found = zip(ids, group.texts, strict=True)
    texts = {memory.digest(text): right[key] for key, text in found if key in right}
    return right if group.has_ids else {}, texts
