"""Labels from a cross-encoder, for questions that have none."""

import dataclasses
import time
from collections.abc import Sequence
from random import Random

import numpy as np

from rerank.errors import InputError
from rerank.evaluation.labels.bm25 import commonest_language
from rerank.evaluation.labels.groups import Group
from rerank.progress import progress_bar
from rerank.scorers.loading import Model, default_cross_encoder, load_scorer
from rerank.text.markup import without_markup

_JUDGED = 10  # of each order
_BEST_GRADE = 3


class Judge:
    def __init__(
        self, model: Model | None, minutes: float, device: str, threads: int | None
    ) -> None:
        self._model, self._seconds = model, 60 * minutes
        self._device, self._threads = device, threads
        self.name = ""

    def grades(self, orders: Sequence[Sequence[Group]]) -> dict[int, dict[str, int]]:
        """Take several orders of the same questions. Grade as many as the time allows, by text.

        A judge's logits have no fixed scale, so its best three texts get 3, 2 and 1.
        """
        pools = {
            number: list(dict.fromkeys(text for one in groups for text in one.texts[:_JUDGED]))
            for number, groups in enumerate(zip(*orders, strict=True))
        }
        model = self._model or default_cross_encoder(
            [" ".join([g.query, *g.texts[:1]]) for g in orders[0]]
        )
        self.name = str(model) if not hasattr(model, "score") else type(model).__name__
        language = commonest_language([text for texts in pools.values() for text in texts])
        scorer = load_scorer(model, self._device, self._threads).in_language(language)
        queries = {number: orders[0][number].query for number in pools if any(pools[number])}
        waiting = [number for number, query in queries.items() if not scorer.cannot_read(query)]
        if not waiting:
            raise InputError(
                f"No question has hits that {self.name} can judge. Check the index and the "
                "fields, or name a --judge for this language."
            )
        Random(0).shuffle(waiting)  # so that those done in time are a fair sample
        deadline, graded = time.monotonic() + self._seconds, {}
        with progress_bar("Judging", len(waiting)) as advance:
            for number in waiting:
                texts = pools[number]
                logits = np.array(scorer.score(queries[number], list(map(without_markup, texts))))
                better = (logits[None] > logits[:, None]).sum(1)
                graded[number] = dict(
                    zip(texts, (_BEST_GRADE - better).clip(0).tolist(), strict=True)
                )
                advance(1)
                if time.monotonic() > deadline:
                    break
        return dict(sorted(graded.items()))

    def caution(self) -> str:
        return (
            f"The verdict is model-judged, by {self.name}, which sees only the text. A judge that "
            "taught a model flatters it, and the default judges taught the shipped models. "
            "Confirm it with --sheet, or with clicks."
        )


def with_grades(groups: Sequence[Group], graded: dict[int, dict[str, int]]) -> list[Group]:
    return [_graded(groups[number], grades) for number, grades in graded.items()]


def _graded(group: Group, grades: dict[str, int]) -> Group:
    each = zip(group.text_ids or [], group.texts, strict=True)
    return dataclasses.replace(
        group,
        labels=[grades.get(text, 0) for text in group.texts],
        grades=[grade for grade in grades.values() if grade],
        sure=None,
        judged=frozenset(key for key, text in each if text in grades),
    )
