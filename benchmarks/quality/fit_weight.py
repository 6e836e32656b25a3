"""Fit the network that estimates the first stage's weight, and write it into the package.

Each development question is handed over in every way that _first_stages.py knows. Its nDCG@10 is
found for a grid of weights, and the network is trained to choose well among them. Falling below an
order that may know more than the model counts three times. No question of the suites is used.
"""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.command import parser_for
from benchmarks.quality._first_stages import QUESTIONS, Case, cases
from benchmarks.sets import read_suite, spread_over
from rerank import Reranker
from rerank.evaluation.labels.groups import Group
from rerank.ranking import cascade, first_stage_weight
from rerank.ranking.first_stage_weight import FITTED, LARGEST_FEATURE, LARGEST_LOG_ODDS
from rerank.ranking.ordering import Ordering
from rerank.ranking.signals import Measured, first_stage, pair_logits
from rerank.ranking.values import sigmoid

GRID = np.linspace(-LARGEST_LOG_ODDS, LARGEST_LOG_ODDS, 25)
_DISCOUNTS = 1 / np.log2(np.arange(10) + 2)
# Most searches are plain BM25 with scores, and most of the cases are not.
_IMPORTANCE = {"BM25": 24, "BM25, bare": 3, "BM25, with vectors": 4, "shuffled": 3}
_IMPORTANCE |= dict.fromkeys(["a few, shuffled", "a few by BM25", "a simulated stronger kNN"], 2)
_HIDDEN, _STEPS, _DECAY, _BLUR = 8, 400, 2e-3, 0.4
_MORE_QUESTIONS = 280
_HARM = 2  # what a loss costs besides its own size

Example = tuple[str, dict[str, float], np.ndarray]  # a condition, features, and gains on the grid


def cases_to_fit(groups: list[Group], cache: Path) -> Iterator[Case]:
    """Encoding is slow, so further questions come only in the commonest conditions."""
    yield from cases(encoded := spread_over(groups, QUESTIONS), cache)
    asked = {group.query for group in encoded}
    others = spread_over([group for group in groups if group.query not in asked], _MORE_QUESTIONS)
    yield from (case for case in cases(others, None) if case.condition in ("BM25", "shuffled"))


def examples_of(every: Iterable[Case], reranker: Reranker) -> list[Example]:
    examples = []

    def recorded(ordering: Ordering, hits: Measured) -> float:
        weights, given = np.array(sigmoid(list(GRID)))[:, None], first_stage(hits)
        fused = (1 - weights) * pair_logits(hits) + weights * given
        orders = np.argsort(-np.vstack([fused, given]), axis=1, kind="stable")[:, :10]
        ideal = np.sort(case.group.grades or [1])[::-1][:10]
        gains = np.array(case.group.labels)[hits.positions][orders] @ _DISCOUNTS[: orders.shape[1]]
        gains = (gains[:-1] - gains[-1]) / (ideal @ _DISCOUNTS[: len(ideal)])
        examples.append((case.condition, first_stage_weight.features(ordering, hits), gains))
        return 0.5

    cascade.first_stage_weight = recorded
    for case in every:
        reranker.rank(case.group.query, case.hits(), top_n=0)
    cascade.first_stage_weight = first_stage_weight.first_stage_weight
    return examples


def fitted(examples: list[Example]) -> dict[str, Any]:
    examples = [example for example in examples if np.ptp(example[2])]
    inputs = np.array([list(features.values()) for _, features, _ in examples], float)
    mean, spread = inputs.mean(0), inputs.std(0)
    inputs = torch.tensor((inputs - mean) / spread).clamp(-LARGEST_FEATURE, LARGEST_FEATURE)
    values = torch.tensor(np.array([_value(condition, gains) for condition, _, gains in examples]))
    torch.manual_seed(0)
    shapes = {"hidden": (len(mean), _HIDDEN), "output": (_HIDDEN,), "direct": (len(mean),)}
    own = {name: 0.2 * torch.randn(shape).double() for name, shape in shapes.items()}
    own["bias"] = torch.zeros(_HIDDEN + 1).double()
    optimiser = torch.optim.Adam([array.requires_grad_() for array in own.values()])
    for step in range(_STEPS):
        optimiser.param_groups[0]["lr"] = 0.04 * (1 - step / _STEPS)
        batch = torch.randint(len(inputs), (4096,))
        hidden = torch.tanh(inputs[batch] @ own["hidden"] + own["bias"][1:])
        odds = hidden @ own["output"] + inputs[batch] @ own["direct"] + own["bias"][0]
        # nDCG is flat between swaps, so each estimate is spread over its neighbours on the grid.
        chances = torch.softmax(-((odds[:, None] - torch.tensor(GRID)) ** 2) / (2 * _BLUR**2), 1)
        decay = _DECAY * sum((own[name] ** 2).sum() for name in shapes)
        optimiser.zero_grad()
        (decay - (chances * values[batch]).sum(1).mean()).backward()
        optimiser.step()
    arrays = {"mean": mean, "spread": spread} | {k: v.detach().numpy() for k, v in own.items()}
    return {"features": list(examples[0][1])} | {k: v.round(4).tolist() for k, v in arrays.items()}


def _value(condition: str, gains: np.ndarray) -> np.ndarray:
    knows_more = any(name in condition for name in ("kNN", "RRF", "synonym"))
    values = gains + _HARM * knows_more * np.minimum(gains, 0)
    return _IMPORTANCE.get(condition, 1) * (values - values.mean())


def main() -> None:
    given = parser_for(__doc__, "data", "limit", "cache").parse_args()
    reranker, examples = Reranker(threads=1), []
    for suite in ("wide/en", "wide/zh", "dev"):
        for groups in read_suite(given.data, suite, given.limit).values():
            examples += examples_of(cases_to_fit(groups, given.cache), reranker)
    lines = (f'  "{name}": {json.dumps(own)}' for name, own in fitted(examples).items())
    FITTED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    print(f"Fitted {FITTED} to {len(examples):,} cases.")
