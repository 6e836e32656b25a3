"""The chance that a chosen answer is right: a logistic fit to the evidence for it."""

import math
from collections.abc import Callable, Mapping, Sequence

from rerank.answers.evidence import Features, Question
from rerank.answers.picker import Choice, fitted, kind_of, weighed

# How many of an index's passages have each word, and under "" how many it has in all.
Frequencies = Callable[[Sequence[str]], Mapping[str, int]]

_LARGE_INDEX = 1_000


def confidence_in(
    question: Question, choice: Choice, frequencies: Frequencies | None
) -> tuple[float, list[str]]:
    """Return the confidence as it is shown, and the question's rare words that the index lacks."""
    evidence, absent = evidence_for(question, choice, frequencies)
    log_odds = weighed(evidence, fitted()[kind_of([choice.best])]["confidence"])
    return round(1 / (1 + math.exp(-log_odds)), 2), absent


def evidence_for(
    question: Question, choice: Choice, frequencies: Frequencies | None
) -> tuple[Features, list[str]]:
    best, span, total = choice.best, choice.span, sum(odds for odds, _ in choice.ranked)
    # Copies are no rivals, and nor are passages under one title, as far as it says what is asked.
    kin = 1 if choice.by_title or best.is_faq else question.coverage(best.title)
    share = span_share = 0.0
    for odds, other in choice.ranked:
        is_copy = other.span.text == best.span.text
        agrees = 1 if is_copy or other.hit is best.hit else kin * (other.title == best.title)
        share, span_share = share + odds / total * agrees, span_share + odds / total * is_copy
    shown = f"{best.hit.path} {best.title} {span.lead_in} {span.text}"
    coverage = question.coverage(shown)
    missing = question.lacking(shown) and question.lacking(f"{shown} {best.passage.stretch}")
    counts = frequencies(list(missing)) if frequencies and missing else {}
    absent = [word for word in missing if counts.get(word) == 0]
    # A small index lacks most words, even those of a question that it answers.
    size = min(1, math.log1p(counts.get("", 0)) / math.log(_LARGE_INDEX))
    # To have no rival is worth less if the answer does not fit the question.
    no_number = question.lacks_number(span.text)
    fit = (1 if best.hit.vector > 0 else min(1, 3 * coverage)) * (not no_number)
    evidence = {
        "bias": 1.0,
        "coverage": coverage,
        "span_share": span_share * fit,
        "share": share,
        "faq": best.is_faq,
        "no_number": no_number,
        "absent": size * max((missing[word] for word in absent), default=0) ** 3,
    }
    # A FAQ has each question in one wording, so it lacks the words of many others.
    evidence["absent_in_faq"] = evidence["absent"] * best.is_faq
    return best.features | evidence, absent
