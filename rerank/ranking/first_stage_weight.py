"""How far to trust the first stage, query by query.

A first stage often knows what the model cannot see: a synonym, a typo, an embedding. The signs are
that the model likes no hit much, and that it agrees with the order given more than it would with a
shuffle. A small network weighs such signs. `python -m benchmarks.quality fit-weight` fits it.
"""

import functools
import json
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from rerank.ranking.signals import Measured
from rerank.ranking.values import Values, dot, mean_and_spread, scaled
from rerank.scorers.light.folder import SHIPPED_ROOT

if TYPE_CHECKING:
    from rerank.ranking.ordering import Ordering

FITTED = SHIPPED_ROOT / "first_stage" / "weights.json"
LARGEST_FEATURE, LARGEST_LOG_ODDS = 3, 4  # the first in standard deviations

# The network knows the light models' logits only. Other scorers get a constant.
_BESIDE_OTHER_SCORERS, _BESIDE_AN_ENCODER_ALONE = 0.2, 0.3
_LEAST_AFTER_VECTORS, _MOST_UNSEEN = 0.7, 0.85
_SHIPPED_WEIGHT = 0.3  # the `first_stage_weight` in model.json for which it was fitted


def evidence_of(scores: Values | None, positions: Sequence[int]) -> Values:
    """Return what the first stage thinks of these hits: its scores, or failing those its order."""
    return [-math.log1p(at) for at in positions] if scores is None else scores[: len(positions)]


def first_stage_weight(ordering: "Ordering", hits: Measured) -> float:
    if not (judged := ordering.judged):
        return _BESIDE_AN_ENCODER_ALONE
    # An embedding that the user vouches for may be far better than those that were fitted to.
    is_vouched_for = ordering.candidates.first_stage != "bm25" and hits.similarities is None
    least = _LEAST_AFTER_VECTORS * is_vouched_for
    if (own := judged.first_stage_weight) is None:
        return max(least, _BESIDE_OTHER_SCORERS * ordering.has_scores)
    # A model folder that asks for more or less than the shipped ones moves the odds.
    odds = math.exp(_log_odds(features(ordering, hits))) * (1 / _SHIPPED_WEIGHT - 1)
    weight = odds * own / (odds * own + 1 - own)
    # Only the scores can speak for a word that neither the model nor a hit has, such as a synonym.
    # That matters little in a long question, and decides one of two words.
    unseen = min(_MOST_UNSEEN, (2 * ordering.spelling.unknown) ** 2) * ordering.has_scores
    return max(least, weight + (1 - weight) * unseen)


def features(ordering: "Ordering", hits: Measured) -> dict[str, float]:
    """All but the last are of every hit, so that they hold when only the best are encoded."""
    assert ordering.judged
    logits, kind = ordering.judged.logits, ordering.candidates.first_stage
    given = evidence_of(ordering.first_stage_scores(ordering.read), ordering.read)
    mean, spread = mean_and_spread(given)
    others = list(logits)
    others.remove(best := max(logits))
    return {
        "has_scores": ordering.has_scores,
        "stated_vector": kind == "vector",
        "stated_hybrid": kind == "hybrid",
        # Cosines lie close together, and BM25's scores do not.
        "score_spread": ordering.has_scores * min(1, spread / (abs(mean) + 1e-9)) ** 0.5,
        "few_hits": len(logits) ** -0.5,
        "length": math.log1p(ordering.judged.mean_words),
        "question_length": math.log(len(ordering.asked.encode(errors="replace"))),
        "unmatched": ordering.spelling.unmatched,
        "best_logit": best,
        "margin": best - max(others, default=best),
        "logit_spread": mean_and_spread(logits)[1],
        "first_hits_lag": logits[given.index(max(given))] - best,
        "agreement": _agreement(given, logits),
        "has_vectors": hits.similarities is not None,
        "vectors_agreement": _agreement(hits.first_stage, hits.similarities),
    }


def _agreement(first: Values, second: Values | None) -> float:
    """Return their correlation, shrunk towards 0 where they are so few that it may be chance."""
    if second is None:
        return 0
    (first_mean, first_spread), (mean, spread) = mean_and_spread(first), mean_and_spread(second)
    together = dot(scaled(first, 1, first_mean), scaled(second, 1, mean))
    correlation = together / (len(first) * first_spread * spread + 1e-9)
    return 0 if math.isnan(correlation) else correlation * (len(first) - 1) / (len(first) + 3)


def _log_odds(features: dict[str, float]) -> float:
    scales, hidden, direct, total = _network()
    most = LARGEST_FEATURE
    inputs = [(features[name] - mean) / spread for name, mean, spread in scales]
    inputs = [most if own > most else -most if own < -most else own for own in inputs]
    for weights, bias, output in hidden:
        total += output * math.tanh(dot(inputs, weights) + bias)
    total += dot(inputs, direct)
    return min(LARGEST_LOG_ODDS, max(-LARGEST_LOG_ODDS, total))


@functools.cache
def _network() -> tuple[Any, ...]:
    fitted = json.loads(FITTED.read_bytes())
    scales = zip(fitted["features"], fitted["mean"], fitted["spread"], strict=True)
    by_unit, (bias, *biases) = zip(*fitted["hidden"], strict=True), fitted["bias"]
    hidden = zip(map(list, by_unit), biases, fitted["output"], strict=True)
    return list(scales), list(hidden), fitted["direct"], bias
