"""What `tune` gains: it sees half of each set's questions, and the other half measures it.

    python -m benchmarks.tuning --data DIR

The parts are `labels`; `random`, which shuffles the labels; `clicks`, which are simulated; and
`speed`, of a profile with a full memory.
"""

import dataclasses
import itertools
import json
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from random import Random

import numpy as np

from benchmarks.suite import SUITES, figure, parser_for, print_header, print_row, read_set
from benchmarks.texts import Texts
from rerank import Reranker, Searcher, tune
from rerank.evaluation.contest import Contest, measured_once
from rerank.evaluation.labels.groups import Group
from rerank.evaluation.labels.judgements import read_questions
from rerank.evaluation.labels.queries import read_query_log
from rerank.evaluation.tuning import Tuner
from rerank.ranking.memory import MOST_QUESTIONS, Judged, Memory
from rerank.ranking.profile import Profile
from rerank.ranking.reranker import changed, configured_reranker, meanings_of
from rerank.settings import Settings
from rerank.training.run import default_cache

_SEEDS = 20
_SEARCHES, _PAGE = 20_000, 10


def halves(groups: list[Group]) -> Iterator[tuple[list[Group], list[Group]]]:
    """Each half tunes once and measures once."""
    drawn = Random(0).sample(groups, len(groups))
    yield drawn[::2], drawn[1::2]
    yield drawn[1::2], drawn[::2]


def on_labels(sets: dict[str, list[Group]], rerankers: dict[str, Reranker]) -> None:
    columns = ("shipped", "gain", "profiles of 2")
    print_header(["set", *(f"{title}: {own}" for title in rerankers for own in columns)])
    every = []
    for name, groups in sets.items():
        cells: list[object] = []
        for reranker in map(measured_once, rerankers.values()):
            before, after, written = [], [], 0
            for seen, unseen in halves(groups):
                profile = Tuner(Contest.with_bm25(seen), reranker).tuned("ndcg@10")[0]
                written += bool(profile)
                before.append(figure(name, unseen, reranker))
                after.append(figure(name, unseen, changed(reranker, profile=profile or Profile())))
            every.append([np.mean(before), gain := np.mean(after) - np.mean(before)])
            cells += [float(np.mean(before)), f"{gain:+.3f}", written]
        print_row(name, *cells)
    means = np.reshape(every, (len(sets), -1, 2)).mean(0)
    print_row("mean", *(cell for a, b in means for cell in (float(a), f"{b:+.4f}", "")))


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


def on_clicks(data: Path, name: str, folder: Path) -> None:
    """Users want a relevant text, and a popular one the more. Common queries come often.

    They look at position p with chance 1 / p. "The gain that is there" is that of the order by
    their true wishes, within the ten results that they are shown.
    """
    random, searcher = Random(0), Searcher(name, home=folder)
    searcher.add(data / name)
    votes = {record["id"]: int(random.lognormvariate(3, 1.5)) for record in searcher.export()}
    searcher.add([own | {"metadata": {"votes": votes[own["id"]]}} for own in searcher.export()])
    questions = [
        own for own in read_questions(data / name, None, "test") if any(own.grades.values())
    ]
    random.shuffle(questions)

    def wish(question: object, key: str) -> float:
        return (0.15 + 0.85 * bool(question.grades.get(key))) * votes[key] / (votes[key] + 30)

    def drawn() -> list[int]:
        shares = [1 / rank for rank in range(1, len(questions) + 1)]
        return random.choices(range(len(questions)), shares, k=_SEARCHES)

    pages = [[hit.id for hit in searcher.ask(own.text, top_n=_PAGE)] for own in questions]
    with (log := folder / f"{name}.jsonl").open("w") as file:
        for number in drawn():
            for position, key in enumerate(pages[number], 1):
                clicked = random.random() < wish(questions[number], key) / position
                row = {"query": questions[number].text, "doc_id": key, "position": position}
                print(json.dumps(row | {"clicked": clicked}), file=file)
    started, profile = time.process_time(), folder / f"{name}.json"
    result = tune(log, profile, searcher=searcher, signals="votes")
    seconds = time.process_time() - started
    tuned = Searcher(
        name, home=folder, reranker=Reranker(profile=(result.written and profile) or None)
    )
    later = np.bincount(drawn(), minlength=len(questions))

    def clicks(orders: list[list[str]]) -> float:
        each = zip(questions, orders, later, strict=True)
        total = sum(n * wish(q, key) / p for q, ids, n in each for p, key in enumerate(ids, 1))
        return float(total / _SEARCHES)

    ours = [[hit.id for hit in tuned.ask(own.text, top_n=_PAGE)] for own in questions]
    ideal = [
        sorted(ids, key=lambda key, q=q: -wish(q, key))
        for q, ids in zip(questions, pages, strict=True)
    ]
    before, after, best = map(clicks, (pages, ours, ideal))
    print_row(
        name, before, after, best, f"{(after - before) / (best - before):.0%}", f"{seconds:.0f}"
    )


def speed(data: Path, sets: dict[str, list[Group]]) -> None:
    """Every hit has answered some of the remembered questions, which is the slowest case."""
    plain, texts = Reranker(threads=1), Texts(data, "squad")
    questions = read_query_log(data / "domains/en-nq-open/queries.jsonl.gz")[:MOST_QUESTIONS]
    print_header(["documents that the memory names", "shipped ms", "with the memory"])
    for documents in (100, 1000):
        judged = [Judged(own, {str(n % documents): 1}, {}) for n, own in enumerate(questions)]
        memory = Memory(judged, meanings_of(plain.cascade))
        weights = {**Profile().weights, "memory": 1, "repeat": 1}
        tuned, times = changed(plain, profile=Profile(weights, memory=memory)), []
        for number, (query, hits) in enumerate(
            itertools.chain(*itertools.islice(texts.passes(100), 10))
        ):
            hits = [hit | {"_id": str(at)} for at, hit in enumerate(hits)]
            plain.rank(query, hits)  # so that neither pays for new words
            own = {}
            for reranker in (plain, tuned)[:: 1 - 2 * (number % 2)]:
                started = time.perf_counter()
                reranker.rank(f"{query} {number}", hits)
                own[reranker is tuned] = time.perf_counter() - started
            times.append((own[False], own[True] / own[False]))
        milliseconds, ratio = np.median(times, 0) * [1000, 1]
        print_row(f"{documents:,}", f"{milliseconds:.2f}", f"{ratio:.2f}×")
    with tempfile.TemporaryDirectory() as folder:
        rows = (
            {
                "query": own.query,
                "candidates": [
                    {"id": i, "text": t, "label": label}
                    for i, t, label in zip(own.text_ids, own.texts, own.labels, strict=True)
                ],
            }
            for own in sets["lotte"][:200]
        )
        (path := Path(folder, "labels.jsonl")).write_text("\n".join(map(json.dumps, rows)))
        started = time.perf_counter()
        tune(path, Path(folder, "profile.json"))
        print(
            f"\nTuning on 200 questions of lotte took {time.perf_counter() - started:.1f} seconds."
        )


def main() -> None:
    parser, parts = parser_for(__doc__), ["labels", "random", "clicks", "speed"]
    parser.add_argument("--parts", nargs="+", default=parts, choices=parts)
    parser.add_argument("--suites", nargs="+", default=list(SUITES), choices=SUITES)
    parser.add_argument("--cache", type=Path, default=default_cache())
    arguments = parser.parse_args()
    data, settings = arguments.data, Settings(home=str(arguments.cache / "benchmark"))
    sets = {name: read_set(data, name) for suite in arguments.suites for name in SUITES[suite]}
    if "labels" in arguments.parts:
        on_labels(
            sets, {"decatt": Reranker(), "encoder": configured_reranker(settings, encoder=True)}
        )
    if "random" in arguments.parts:
        on_random_labels(sets, Reranker())
    if "clicks" in arguments.parts:
        print_header(["simulated", "clicks a search", "tuned", "ideal", "recovered", "seconds"])
        with tempfile.TemporaryDirectory() as folder:
            for name in ("hint3", "stackfaq"):
                on_clicks(data, name, Path(folder))
    if "speed" in arguments.parts:
        speed(data, sets)


if __name__ == "__main__":
    main()
