"""`PairClassifier`: two texts in, a label out."""

import itertools
import os
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from rerank.errors import InputError, ModelError
from rerank.limits import check_count
from rerank.scorers.light.folder import ModelFolder
from rerank.scorers.light.scorer import LightScorer, open_engine
from rerank.text.language import language_of

_PAIRS_PER_STEP = 512


@dataclass(frozen=True)
class Prediction:
    label: str
    probabilities: dict[str, float]  # of every label
    notices: list[str]  # on anything that was cut or could not be read

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


class PairClassifier:
    """Labels pairs of texts: paraphrases, entailments. Safe to share between threads.

    :param model: a folder that `train` wrote from labelled pairs.
    :param device: "cpu", "cuda", "cuda:N", "mps" or "auto".
    :param threads: the most CPU threads that one call uses.
    """

    def __init__(
        self, model: str | os.PathLike[str], *, device: str = "cpu", threads: int | None = None
    ) -> None:
        check_count("threads", threads, least=1, optional=True)
        folder = ModelFolder(model)
        if not folder.info.labels:
            raise ModelError(
                f"{model} is a ranking model, not a pair classifier. Use it through Reranker, "
                "or train a classifier on a file with the columns text_a, text_b and label."
            )
        self.labels = list(folder.info.labels)
        self._scorer = LightScorer(folder, open_engine(folder, device, threads))

    def classify(self, text_a: str, text_b: str) -> Prediction:
        """For entailment, `text_a` is the premise."""
        return self.classify_many([(text_a, text_b)])[0]

    def classify_many(self, pairs: Iterable[Sequence[str]]) -> list[Prediction]:
        """`classify` for each (text_a, text_b), in batches that a GPU can fill."""
        predictions: list[Prediction] = []
        waiting = iter(pairs)
        while step := list(itertools.islice(waiting, _PAIRS_PER_STEP)):
            read = [self._read(pair, len(predictions) + n) for n, pair in enumerate(step)]
            outputs = self._scorer.outputs([(a, [b]) for a, b, _ in read])
            for (_, _, notices), (logits,) in zip(read, outputs, strict=True):
                odds = np.exp(logits.astype(np.float64) - logits.max())
                probabilities = dict(zip(self.labels, (odds / odds.sum()).tolist(), strict=True))
                predictions.append(Prediction(self.labels[odds.argmax()], probabilities, notices))
        return predictions

    def _read(self, pair: Sequence[str], position: int) -> tuple[list[str], list[str], list[str]]:
        """Return the words that the network reads of each text, and notices."""
        if not (
            isinstance(pair, tuple | list)
            and len(pair) == 2
            and all(isinstance(text, str) for text in pair)
        ):
            raise InputError(f"Pair {position} is not two strings. Pass (text_a, text_b).")
        info, tokeniser = self._scorer.info, self._scorer.tokeniser
        a, b = tokeniser.query_words(pair[0]), tokeniser.words(pair[1])
        notices = []
        sides = (("text_a", pair[0], a, info.max_query_words), ("text_b", pair[1], b, info.window))
        for name, text, words, most in sides:
            if not words:
                notices.append(f"{name} has no words, so the label is a guess.")
            elif len(words) > most:
                notices.append(f"The model read only the first {most} words of {name}.")
            elif not self._scorer.reads(language_of(text)):
                notices.append(f"The model can only guess at {name}, as it lacks its language.")
        return a[: info.max_query_words], b[: info.window], notices
