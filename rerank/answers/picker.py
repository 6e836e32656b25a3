"""One answer from the best hits, and the chance that it is right.

Every piece of those hits is an option. The weights that choose among them, and those that make
a confidence of the winner's evidence, are fitted by `python -m benchmarks.answers --fit`.
"""

import functools
import json
import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rerank.answers.layout import plain_form, readable
from rerank.answers.per_hit import passage_of, reader_for, scores_of
from rerank.answers.spans import LONGEST, Passage, Piece, rows_named
from rerank.forking import delaying_forks
from rerank.ranking.candidates import Values, read_candidates
from rerank.ranking.ordering import Ordering
from rerank.ranking.results import BestAnswer, RankedHit
from rerank.ranking.signals import sigmoid
from rerank.ranking.stage import Stage
from rerank.scorers.base import BaseScorer
from rerank.scorers.light.folder import SHIPPED_ROOT
from rerank.scorers.light.scorer import LightScorer

FITTED = SHIPPED_ROOT / "answers" / "weights.json"
HITS_READ = 5
_HOPELESS_LAG = -2.5  # no piece of a hit so far behind the first, in log-odds, would be chosen
_OPTIONS_JUDGED = 8
_LONGEST_TITLE = 200
_BRIEF = 250  # characters
_SUREST = 12  # in log-odds. A user's own model may have any scale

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


class Source(NamedTuple):
    hit: RankedHit
    start: int  # of its own text, after its title
    title: str
    passage: Passage

    @property
    def is_question(self) -> bool:
        return bool(_QUESTION.search(self.title))


class Option(NamedTuple):
    source: Source
    piece: Piece
    features: Features  # "lag" of its hit; "model" and "judge", their logits for title and piece

    @property
    def titled(self) -> str:
        return _titled(self.source, self.piece)


@functools.cache
def fitted() -> dict[str, Any]:
    return json.loads(FITTED.read_text())


@delaying_forks()
def best_answer(
    question: str,
    hits: Sequence[tuple[RankedHit, int]],
    scorer: BaseScorer | None,
    refiner: Stage | None = None,
    deadline: float | None = None,
) -> tuple[BestAnswer | None, list[str]]:
    """Return the answer and any notices. Each hit comes with the end of its title.

    :param scorer: the model that ranked the hits, if one did.
    """
    reader = reader_for(question, scorer)
    options = options_of(question, hits, reader)
    notices: list[str] = []
    if not options:
        return None, []
    is_fitted = reader is not None and reader is scorer
    if not is_fitted:  # the order and the relevance that another model gave must stand
        options = [option for option in options if option.source is options[0].source]
    if refiner and (is_fitted or len(options) > 1):
        options, notices = judged(question, options, refiner, deadline)
    if reader is None or not is_fitted:
        name = "judge" if kind_of(options) == "refined" else "model"
        source, piece, _ = max(options, key=lambda option: option.features[name])
        piece = _widened(source, piece, _title_answers(question, source, reader))
        return _answer(source, piece, source.hit.relevance), notices
    weights = fitted()[kind_of(options)]
    source, piece, evidence = chosen(question, options, weights["choice"], reader)
    confidence = float(sigmoid(weighed([evidence], weights["confidence"]))[0])
    return _answer(source, piece, confidence), notices


def options_of(
    question: str, hits: Sequence[tuple[RankedHit, int]], reader: LightScorer | None
) -> list[Option]:
    options: list[Option] = []
    first, lag = None, 0.0
    for hit, start in hits[:HITS_READ]:
        own = sum(hit.parts.values()) if hit.parts else _log_odds(hit)
        # A boost, or a user's reranker, may have put a hit behind one with a lower sum.
        lag = 0.0 if first is None else min(lag, own - first)
        if lag < _HOPELESS_LAG:
            break
        title = readable(plain_form(hit.text[:start]))[-_LONGEST_TITLE:]
        source = Source(hit, start, title, passage_of(question, hit.text[start:], reader))
        options += [Option(source, piece, {"lag": lag}) for piece in source.passage.pieces]
        first = own if first is None and options else first
    options = [options[at] for at in rows_named(question, [o.piece for o in options])] or options
    logits = scores_of(question, [option.titled for option in options], reader) if options else []
    for option, logit in zip(options, logits, strict=True):
        option.features["model"] = logit
    return options


def judged(
    question: str, options: list[Option], refiner: Stage, deadline: float | None
) -> tuple[list[Option], list[str]]:
    """Return the best few with the refiner's logits, or all as they are if it gives none."""
    sums = weighed([option.features for option in options], fitted()[kind_of(options)]["choice"])
    best = [options[at] for at in np.argsort(-sums, kind="stable")[:_OPTIONS_JUDGED]]
    if refiner.scorer.cannot_read(question):  # as the ranking's notices say already
        return options, []
    ordering = Ordering(question, read_candidates([option.titled for option in best]))
    for _, scores in refiner.run([ordering], Ordering.texts, deadline):
        for option, logit in zip(best, scores.logits.clip(-_SUREST, _SUREST).tolist(), strict=True):
            option.features["judge"] = logit
        return best, []
    return options, ["The answer was chosen without the refining model, which was late or failed."]


def kind_of(options: list[Option]) -> str:
    """Each kind of evidence has weights of its own."""
    if "judge" in options[0].features:
        return "refined"
    return "vectors" if "vector" in options[0].source.hit.parts else "light"


def chosen(
    question: str, options: list[Option], weights: Features, reader: LightScorer
) -> tuple[Source, Piece, Features]:
    """Return the best option, and the evidence that it is an answer."""
    sums = weighed([option.features for option in options], weights)
    best = options[int(sums.argmax())]
    source, piece, features = best
    by_title = _title_answers(question, source, reader)
    piece = _widened(source, piece, by_title)
    # Copies are no rivals, and nor are passages under one title, as far as it says what is asked.
    kin = 1 if by_title or source.is_question else _coverage(question, source.title, reader)
    agreement = [
        1 if other is source or own.text == best.piece.text else kin * (other.title == source.title)
        for other, own, _ in options
    ]
    odds = np.exp(sums - sums.max())
    share = float(odds @ agreement / odds.sum())
    coverage = _coverage(question, _titled(source, piece), reader)
    vector = source.hit.parts.get("vector", 0.0)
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
    return source, piece, evidence


def weighed(features: Sequence[Features], weights: Features) -> Values:
    return np.array(
        [sum(own[name] * weight for name, weight in weights.items()) for own in features]
    )


def _title_answers(question: str, source: Source, reader: LightScorer | None) -> bool:
    """Whether the title matches better than any piece, as a FAQ's question does."""
    if not source.title:
        return False
    texts = [source.title, *(piece.text for piece in source.passage.pieces)]
    title, *others = scores_of(question, texts, reader)
    return title > max(others)


def _widened(source: Source, piece: Piece, by_title: bool) -> Piece:
    """A FAQ's entry, or a short text, answers from its start if its title is what matches.

    A brief entry is always given whole.
    """
    size = len(source.hit.text) - source.start
    whole = (by_title or size <= _BRIEF) if source.is_question else (by_title and size <= LONGEST)
    return (whole and source.passage.opening()) or piece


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


def _log_odds(hit: RankedHit) -> float:
    least = 1 / (1 + math.exp(_SUREST))
    relevance = min(1 - least, max(least, hit.relevance or 0))
    return math.log(relevance / (1 - relevance))


def _titled(source: Source, piece: Piece) -> str:
    return f"{source.title} {piece.text}".lstrip()


def _answer(source: Source, piece: Piece, confidence: float | None) -> BestAnswer:
    start, end = source.start + piece.start, source.start + piece.end
    return BestAnswer(piece.text, start, end, source.hit, confidence)
