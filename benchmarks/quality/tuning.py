"""What `tune` gains: it sees half of each set's questions, and the other half measures it."""

import dataclasses
from collections.abc import Iterator
from random import Random

import numpy as np

from benchmarks.command import parser_for, print_header, print_row
from benchmarks.sets import SUITES, figure, read_set
from rerank import Reranker
from rerank.evaluation.contest import Contest, measured_once
from rerank.evaluation.labels.groups import Group
from rerank.evaluation.tuning import Tuner
from rerank.ranking.profile import Profile
from rerank.ranking.reranker import changed, configured_reranker
from rerank.settings import Settings

_SEEDS = 20


def halves(groups: list[Group]) -> Iterator[tuple[list[Group], list[Group]]]:
    """Each half tunes once and measures once."""
    drawn = Random(0).sample(groups, len(groups))
    yield drawn[::2], drawn[1::2]
    yield drawn[1::2], drawn[::2]


def on_labels(sets: dict[str, list[Group]], reranker: Reranker) -> None:
    print_header(["set", "shipped", "gain", "profiles written, of 2"])
    reranker, every = measured_once(reranker), []
    for name, groups in sets.items():
        before, after, written = [], [], 0
        for seen, unseen in halves(groups):
            profile = Tuner(Contest.with_bm25(seen), reranker).tuned("ndcg@10")[0]
            written += bool(profile)
            before.append(figure(name, unseen, reranker))
            after.append(figure(name, unseen, changed(reranker, profile=profile or Profile())))
        every.append([shipped := float(np.mean(before)), gain := np.mean(after) - shipped])
        print_row(name, shipped, f"{gain:+.3f}", written)
    shipped, gain = np.mean(every, 0).tolist()
    print_row("mean", shipped, f"{gain:+.3f}", "")


def on_random_labels(sets: dict[str, list[Group]], reranker: Reranker) -> None:
    print_header(["random labels", f"profiles written, of {_SEEDS} seeds"])
    reranker = measured_once(reranker)
    for name in ("hint3", "stackfaq", "esci"):
        written = 0
        for random in map(Random, range(_SEEDS)):
            groups = [
                dataclasses.replace(own, labels=random.sample(own.labels, len(own.labels)))
                for own in sets[name][:100]
            ]
            written += Tuner(Contest.with_bm25(groups), reranker).tuned("ndcg@10")[1].written
        print_row(name, written)


def main() -> None:
    given = parser_for(__doc__, "data", "limit", "cache", "encoder").parse_args()
    sets = {n: read_set(given.data, n, given.limit) for names in SUITES.values() for n in names}
    settings = Settings(home=str(given.cache / "benchmark"))
    reranker = configured_reranker(settings, encoder=given.encoder)
    on_labels(sets, reranker)
    on_random_labels(sets, reranker)
