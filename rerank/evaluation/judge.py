"""Labels from a cross-encoder, for questions that have none."""

import dataclasses
import os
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


@dataclasses.dataclass
class Judge:
    model: Model | None
    minutes: float
    device: str
    threads: int | None
    language: str
    name: str = ""  # known once it has graded

    def grades(self, orders: Sequence[Sequence[Group]]) -> list[dict[str, int]]:
        """Take several orders of the same questions. Grade as many as the time allows, by text.

        A judge's logits have no fixed scale, so its best three texts get 3, 2 and 1.
        """
        pools = [
            list(dict.fromkeys(text for one in groups for text in one.texts[:_JUDGED]))
            for groups in zip(*orders, strict=True)
        ]
        model = self.model or default_cross_encoder(
            [" ".join([g.query, *g.texts[:1]]) for g in orders[0]]
        )
        self.name = name_of(model)
        language = commonest_language([text for texts in pools for text in texts], self.language)
        scorer = load_scorer(model, self.device, self.threads).in_language(language)
        queries = {n: group.query for n, group in enumerate(orders[0]) if any(pools[n])}
        waiting = [number for number, query in queries.items() if not scorer.cannot_read(query)]
        if not waiting:
            raise InputError(
                f"No question has hits that {self.name} can judge. Check the index and the "
                "fields, or name a --judge for this language."
            )
        Random(0).shuffle(waiting)  # so that those done in time are a fair sample
        deadline, graded = time.monotonic() + 60 * self.minutes, [dict[str, int]() for _ in pools]
        with progress_bar("Judging", len(waiting)) as advance:
            for number in waiting:
                texts = pools[number]
                logits = np.array(scorer.score(queries[number], list(map(without_markup, texts))))
                grades = (_BEST_GRADE - (logits[None] > logits[:, None]).sum(1)).clip(0)
                graded[number] = dict(zip(texts, grades.tolist(), strict=True))
                advance(1)
                if time.monotonic() > deadline:
                    break
        return graded

    def caution(self) -> str:
        return (
            f"The verdict is model-judged, by {self.name}, which sees only the text. A judge that "
            "taught a model flatters it, and the default judges taught the shipped models. "
            "Confirm it with --sheet, or with clicks."
        )


def name_of(model: object) -> str:
    return str(model) if isinstance(model, str | os.PathLike) else type(model).__name__


def with_grades(group: Group, grades: dict[str, int]) -> Group:
    """A question that the judge did not get to has no relevant text, and so does not count."""
    each = zip(group.text_ids, group.texts, strict=True)
    return dataclasses.replace(
        group,
        labels=[grades.get(text, 0) for text in group.texts],
        grades=[grade for grade in grades.values() if grade],
        sure=None,
        judged=frozenset(key for key, text in each if text in grades),
    )
