"""Pair classifiers against always giving the commonest label."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from rerank.errors import InputError
from rerank.evaluation.labels.datasets import Pair
from rerank.evaluation.metrics import classification_metrics, paired_bootstrap
from rerank.evaluation.rankers import counted
from rerank.evaluation.report import Latency, Report, System
from rerank.progress import timed_calls
from rerank.scorers.pair_classifier import PairClassifier

BASELINE = "the commonest label"


def compare_classifiers(pairs: Sequence[Pair], classifiers: Mapping[str, PairClassifier]) -> Report:
    truth = np.array([pair.label for pair in pairs])
    counts = Counter(pair.label for pair in pairs)
    commonest = np.full(len(pairs), counts.most_common(1)[0][0])
    baseline = System(BASELINE, classification_metrics(truth, commonest))
    report = Report("classification", {"pairs": len(pairs)}, [baseline], "accuracy")
    for name, classifier in classifiers.items():
        if unknown := counts.keys() - set(classifier.labels):
            raise InputError(
                f"The data has the label {min(unknown)!r}, and {name} knows only "
                f"{', '.join(classifier.labels)}. Spell the labels as in its training data."
            )
        classifier.classify("Warm up.", "The first call is slower than the rest.")
        texts = [(pair.text_a, pair.text_b) for pair in pairs]
        predictions, seconds = timed_calls(name, classifier.classify, texts)
        said = np.array([prediction.label for prediction in predictions])
        gains = {"accuracy": paired_bootstrap(said == truth, commonest == truth)}
        metrics = classification_metrics(truth, said)
        report.systems.append(System(name, metrics, gains, Latency.of(seconds)))
        report.notices += counted(name, [n for one in predictions for n in one.notices])
    return report
