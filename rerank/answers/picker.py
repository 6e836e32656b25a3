"""One answer from the best hits.

Every span of those hits is an option. The weights that choose among them are fitted by
`python -m benchmarks.answers labelled --fit`.
"""

import functools
import json
import math
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from rerank.answers.evidence import Features, Question
from rerank.answers.layout import plain_form, readable
from rerank.answers.spans import LONGEST, Passage, Span, overlapping
from rerank.scorers.light.folder import SHIPPED_ROOT
from rerank.text.markup import without_markup

FITTED = SHIPPED_ROOT / "answers" / "weights.json"
HITS_READ = 5
_HOPELESS_LAG = -2.5  # in log-odds. A hit so far behind the first offers only what is named
_SHORTLISTED, _CROSS_ENCODED = 10, 8  # options
_CLOSE = 0.2  # a neighbouring sentence with such odds against the best one is given with it
_LONGEST_TITLE = 200
_BRIEF = 250  # characters
# Only one stretch of a very long text is cut into spans. The model reads a few to choose it.
_STRETCH = 5_000
_STRETCHES_READ = 4
_PASSAGES_KEPT = 256

_QUESTION = re.compile(
    r"[?？؟吗嗎]$|如何|怎[么麼样樣]|什[么麼]"
    r"|(?:^|> )(?:how|what|why|where|which|who|can|is|does) [^>]*$",
    re.IGNORECASE,
)

CrossEncoder = Callable[[list[str]], list[float] | None]  # None if it is late or fails


class Hit(NamedTuple):
    text: str
    start: int  # of its own text, after its title
    place: int = 0  # in the ranking
    score: float = 0  # in log-odds
    vector: float = 0  # what its vector's similarity added to the score
    path: str = ""  # of its document, which often names the product


class Option(NamedTuple):
    hit: Hit
    title: str
    passage: Passage
    span: Span
    features: Features

    @property
    def is_faq(self) -> bool:
        return bool(_QUESTION.search(self.title))

    def titled(self, question: Question) -> str:
        """With its lead-in, any item would seem to answer what only the lead-in does."""
        lead_in = self.span.lead_in if question.quotes(self.span.key) else ""
        return " ".join(filter(None, (self.title, lead_in, self.span.text)))


class Choice(NamedTuple):
    ranked: list[tuple[float, Option]]  # each option with its odds against the best, which is first
    span: Span  # the best one's, with what belongs to it
    by_title: bool  # it is its passage's title that answers

    @property
    def best(self) -> Option:
        return self.ranked[0][1]

    def shown(self) -> tuple[str, int, int]:
        """Return the answer's text, and its offsets in its hit's."""
        span, start = self.span, self.best.hit.start
        return f"{span.lead_in}\n{span.text}".lstrip(), start + span.start, start + span.end


@functools.cache
def fitted() -> dict[str, Any]:
    return json.loads(FITTED.read_text())


def pick(
    question: Question, hits: Sequence[Hit], cross_encoder: CrossEncoder | None = None
) -> Choice | None:
    options = options_of(question, hits)
    if options and cross_encoder:
        options = cross_encoded(question, options, cross_encoder)
    return chosen(question, options, fitted()[kind_of(options)]["choice"]) if options else None


def options_of(question: Question, hits: Sequence[Hit]) -> list[Option]:
    """Return the spans that the model likes best or that the question names, with features."""
    options: list[Option] = []
    lag = 0.0
    for hit in hits:
        # A boost, or a user's reranker, may have put a hit behind one with a lower sum.
        lag = min(lag, hit.score - options[0].hit.score) if options else 0.0
        is_near = hit.place < HITS_READ and lag >= _HOPELESS_LAG
        if not (is_near or question.is_defined_in(hit.text, hit.start)):
            continue
        title = readable(plain_form(hit.text[: hit.start]))[-_LONGEST_TITLE:]
        passage = _passage(question, hit.text[hit.start :])
        for at, span in enumerate(passage.spans):
            named = question.names_in(span.key or title.rpartition(" > ")[2] * (not at))
            if is_near or named:
                # What is named need not stand in a passage that is all about it.
                own = {"lag": max(lag, _HOPELESS_LAG) * (1 - named), "named": named}
                options.append(Option(hit, title, passage, span, own | {"first": not at}))
    logits = question.logits([option.titled(question) for option in options])
    for option, logit in zip(options, logits, strict=True):
        option.features["model"] = logit
    options.sort(key=lambda one: one.features["model"] + one.features["lag"], reverse=True)
    also_named = [
        one
        for one in options[_SHORTLISTED:]
        if one.features["named"] or question.quotes(one.span.key)
    ]
    options = options[:_SHORTLISTED] + also_named[:_SHORTLISTED]
    contexts = [f"{one.hit.path} {one.title} {one.span.lead_in}" for one in options]
    spans = [one.span._replace(key=one.span.key or one.title * one.is_faq) for one in options]
    found = question.features(spans, contexts)
    for option, features in zip(options, found, strict=True):
        option.features.update(features, spans=math.log(len(option.passage.spans)))
    return options


def cross_encoded(
    question: Question, options: list[Option], cross_encoder: CrossEncoder
) -> list[Option]:
    """Return the best few with the cross-encoder's logits, or all as they are if it gives none."""
    weights = fitted()[kind_of(options)]["choice"]
    best = sorted(options, key=lambda one: -weighed(one.features, weights))[:_CROSS_ENCODED]
    if (logits := cross_encoder([option.titled(question) for option in best])) is None:
        return options
    for option, logit in zip(best, logits, strict=True):
        option.features["cross_encoder"] = logit
    return best


def kind_of(options: list[Option]) -> str:
    """A cross-encoder's evidence has weights of its own."""
    return "refined" if "cross_encoder" in options[0].features else "light"


def chosen(question: Question, options: list[Option], weights: Features) -> Choice:
    sums = [weighed(option.features, weights) for option in options]
    odds = [math.exp(own - max(sums)) for own in sums]
    ranked = sorted(zip(odds, options, strict=True), key=lambda one: -one[0])
    hit, title, passage, span, _ = best = ranked[0][1]
    siblings = [(own, option.span) for own, option in ranked[1:] if option.hit is hit]
    # A FAQ's entry, or a short text, answers from its start if its title is what matches.
    size = len(hit.text) - hit.start
    by_title = best.is_faq and size <= _BRIEF
    if title and not by_title and (best.is_faq or size <= LONGEST):
        logit, *others = question.logits([title, span.text, *(own.text for _, own in siblings)])
        by_title = logit > max(others)
    merged = (passage.merged(span, other) for own, other in siblings if own >= _CLOSE)
    opening = passage.opening() if by_title else None
    return Choice(ranked, opening or next(filter(None, merged), span), by_title)


def weighed(features: Features, weights: Features) -> float:
    return sum(features[name] * weight for name, weight in weights.items())


@functools.lru_cache(_PASSAGES_KEPT)
def _whole_passage(text: str) -> Passage:
    """To cut a passage up takes longer than to score it, and a hit's own answer needs it again."""
    return Passage(text, (0, len(text)))


def _passage(question: Question, text: str) -> Passage:
    stretches = overlapping(text, (0, len(text)), _STRETCH)
    if len(stretches) == 1:
        return _whole_passage(text)
    plain = without_markup(text)
    stretches.sort(key=lambda stretch: -question.letters_in(plain[slice(*stretch)]))
    logits = question.logits([plain[slice(*one)] for one in stretches[:_STRETCHES_READ]])
    return Passage(text, stretches[logits.index(max(logits))])
