"""One answer from the best hits, and the chance that it is right.

Every span of those hits is an option. The weights that choose among them, and those that make
a confidence of the winner's evidence, are fitted by `python -m benchmarks.answers --fit`.
"""

import functools
import json
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rerank.answers.layout import plain_form, readable
from rerank.answers.spans import LONGEST, Passage, Span, overlapping, rows_named
from rerank.scorers.light.folder import SHIPPED_ROOT
from rerank.scorers.light.scorer import LightScorer
from rerank.text.chinese import HAN
from rerank.text.markup import without_markup

FITTED = SHIPPED_ROOT / "answers" / "weights.json"
HITS_READ = 5
_HOPELESS_LAG = -2.5  # no span of a hit so far behind the first, in log-odds, would be chosen
_OPTIONS_JUDGED = 8
_LONGEST_TITLE = 200
_BRIEF = 250  # characters
# Only one stretch of a very long text is cut into spans. The model reads a few to choose it.
_STRETCH = 5_000
_STRETCHES_READ = 4

_WORD = re.compile(rf"[{HAN}]|[^\W{HAN}]+")
_QUESTION = re.compile(
    r"[?？吗嗎]$|如何|怎[么麼样樣]|什[么麼]"
    r"|(?:^|> )(?:how|what|why|where|which|who|can|is|does) [^>]*$",
    re.IGNORECASE,
)
# Words that only make a question of a topic. No answer needs them.
_ASKING = {
    *("?", "what", "which", "who", "when", "where", "why", "how", "do", "does", "did", "can"),
    *("could", "should", "i", "my", "me", "you", "want", "please", *"什么怎如何哪谁吗呢请我"),
}

Features = dict[str, float]
CrossEncoder = Callable[[list[str]], list[float] | None]  # None if it is late or fails


class Hit(NamedTuple):
    text: str
    start: int  # of its own text, after its title
    score: float = 0  # in log-odds
    vector: float | None = None  # what its vector's similarity added to that


class Picked(NamedTuple):
    place: int  # of its hit
    span: Span  # with offsets into that hit's text
    confidence: float | None = None


class Source(NamedTuple):
    place: int
    hit: Hit
    title: str
    passage: Passage

    @property
    def is_question(self) -> bool:
        return bool(_QUESTION.search(self.title))


class Option(NamedTuple):
    source: Source
    span: Span
    features: Features  # "lag" of its hit; "model" and "judge", their logits for title and span

    @property
    def titled(self) -> str:
        return _titled(self.source, self.span)


@functools.cache
def fitted() -> dict[str, Any]:
    return json.loads(FITTED.read_text())


def pick(
    question: str,
    hits: Sequence[Hit],
    reader: LightScorer | None,
    cross_encoder: CrossEncoder | None = None,
    *,
    is_fitted: bool = False,
) -> Picked | None:
    """Unless `reader` ranked the hits, and so `is_fitted`, the first one with a span answers."""
    options = options_of(question, hits, reader)
    if not options:
        return None
    if not is_fitted:
        options = [option for option in options if option.source is options[0].source]
    if cross_encoder and (is_fitted or len(options) > 1):
        options = judged(options, cross_encoder)
    if reader is None or not is_fitted:
        name = "judge" if kind_of(options) == "refined" else "model"
        source, span, _ = max(options, key=lambda option: option.features[name])
        return _picked(source, _widened(source, span, _title_answers(question, source, reader)))
    weights = fitted()[kind_of(options)]
    source, span, evidence = chosen(question, options, weights["choice"], reader)
    return _picked(source, span, 1 / (1 + np.exp(-weighed([evidence], weights["confidence"])[0])))


def options_of(question: str, hits: Sequence[Hit], reader: LightScorer | None) -> list[Option]:
    options: list[Option] = []
    first, lag = None, 0.0
    for place, hit in enumerate(hits[:HITS_READ]):
        # A boost, or a user's reranker, may have put a hit behind one with a lower sum.
        lag = 0.0 if first is None else min(lag, hit.score - first)
        if lag < _HOPELESS_LAG:
            break
        title = readable(plain_form(hit.text[: hit.start]))[-_LONGEST_TITLE:]
        source = Source(place, hit, title, _passage(question, hit.text[hit.start :], reader))
        options += [Option(source, span, {"lag": lag}) for span in source.passage.spans]
        first = hit.score if first is None and options else first
    options = [options[at] for at in rows_named(question, [o.span for o in options])] or options
    logits = _scores(question, [option.titled for option in options], reader) if options else []
    for option, logit in zip(options, logits, strict=True):
        option.features["model"] = logit
    return options


def judged(options: list[Option], cross_encoder: CrossEncoder) -> list[Option]:
    """Return the best few with the cross-encoder's logits, or all as they are if it gives none."""
    sums = weighed([option.features for option in options], fitted()[kind_of(options)]["choice"])
    best = [options[at] for at in np.argsort(-sums, kind="stable")[:_OPTIONS_JUDGED]]
    if (logits := cross_encoder([option.titled for option in best])) is None:
        return options
    for option, logit in zip(best, logits, strict=True):
        option.features["judge"] = logit
    return best


def kind_of(options: list[Option]) -> str:
    """Each kind of evidence has weights of its own."""
    if "judge" in options[0].features:
        return "refined"
    return "light" if options[0].source.hit.vector is None else "vectors"


def chosen(
    question: str, options: list[Option], weights: Features, reader: LightScorer
) -> tuple[Source, Span, Features]:
    """Return the best option, and the evidence that it is an answer."""
    sums = weighed([option.features for option in options], weights)
    best = options[int(sums.argmax())]
    source, span, features = best
    by_title = _title_answers(question, source, reader)
    span = _widened(source, span, by_title)
    # Copies are no rivals, and nor are passages under one title, as far as it says what is asked.
    kin = 1 if by_title or source.is_question else _coverage(question, source.title, reader)
    agreement = [
        1 if other is source or own.text == best.span.text else kin * (other.title == source.title)
        for other, own, _ in options
    ]
    odds = np.exp(sums - sums.max())
    share = float(odds @ agreement / odds.sum())
    coverage = _coverage(question, _titled(source, span), reader)
    vector = source.hit.vector or 0.0
    evidence = {
        "bias": 1.0,
        "model": features["model"],
        "judge": features.get("judge", 0.0),
        "vector": vector,
        "coverage": coverage,
        # To have no rival is worth little if neither words nor meaning fit the question.
        "share": share * (1 if vector > 0 else min(1, 3 * coverage)),
        "faq": float(source.is_question),
        "title": float(by_title),
        "title_share": by_title * share,
    }
    return source, span, evidence


def weighed(features: Sequence[Features], weights: Features) -> NDArray[np.float64]:
    return np.array(
        [sum(own[name] * weight for name, weight in weights.items()) for own in features]
    )


def _title_answers(question: str, source: Source, reader: LightScorer | None) -> bool:
    """Whether the title matches better than any span, as a FAQ's question does."""
    if not source.title:
        return False
    texts = [source.title, *(span.text for span in source.passage.spans)]
    title, *others = _scores(question, texts, reader)
    return title > max(others)


def _widened(source: Source, span: Span, by_title: bool) -> Span:
    """A FAQ's entry, or a short text, answers from its start if its title is what matches.

    A brief entry is always given whole.
    """
    size = len(source.hit.text) - source.hit.start
    whole = (by_title or size <= _BRIEF) if source.is_question else (by_title and size <= LONGEST)
    return (whole and source.passage.opening()) or span


def _coverage(question: str, text: str, reader: LightScorer) -> float:
    """Return the share of the question's stems that the text has. Rare ones count for most."""
    lexicon = reader.tokeniser.lexicon
    asked, own = (
        lexicon.canonical_forms([word.partition(" ")[0] for word in words])
        for words in (reader.query_words(question), reader.tokeniser.words(text))
    )
    asked = [word for word in asked if word not in _ASKING]
    if not (asked and own):
        return 0.0
    _, stems, idf, _ = lexicon.describe(list(dict.fromkeys(asked)))
    present = set(lexicon.terms(own).tolist())
    return float(idf**2 @ [stem in present for stem in stems.tolist()] / (idf @ idf + 1e-9))


def _passage(question: str, text: str, reader: LightScorer | None) -> Passage:
    stretches = overlapping(text, (0, len(text)), _STRETCH)
    if len(stretches) == 1:
        return Passage(text, stretches[0])
    plain, asked = without_markup(text), _words(question)

    def shared(stretch: tuple[int, int]) -> int:
        own = plain[slice(*stretch)].casefold()
        return sum(len(word) for word in asked if word in own)

    stretches = sorted(stretches, key=shared, reverse=True)[:_STRETCHES_READ]
    scores = _scores(question, [plain[slice(*stretch)] for stretch in stretches], reader)
    return Passage(text, stretches[scores.index(max(scores))])


def _scores(question: str, texts: Sequence[str], reader: LightScorer | None) -> list[float]:
    """Without a model, count the letters of the words that a text shares with the question."""
    if reader:
        return reader.score(question, texts)
    asked = _words(question)
    return [sum(map(len, asked & _words(text))) for text in texts]


def _words(text: str) -> set[str]:
    return set(_WORD.findall(text.casefold()))


def _titled(source: Source, span: Span) -> str:
    return f"{source.title} {span.text}".lstrip()


def _picked(source: Source, span: Span, confidence: float | None = None) -> Picked:
    start, end = source.hit.start + span.start, source.hit.start + span.end
    return Picked(source.place, span._replace(start=start, end=end), confidence)
