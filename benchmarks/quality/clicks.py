"""What `tune` gains from a simulated click log.

Users want a relevant text, and a popular one the more. Common queries come often. They look at
position p with chance 1 / p. The ideal is the order by their true wishes, within the ten results
that they are shown.
"""

import json
import tempfile
import time
from pathlib import Path
from random import Random

import numpy as np

from benchmarks.command import parser_for, print_header, print_row
from rerank import Reranker, Searcher, tune
from rerank.evaluation.labels.judgements import read_questions

_SEARCHES, _PAGE = 20_000, 10


def on_clicks(data: Path, name: str, folder: Path, limit: int | None) -> None:
    random, searcher = Random(0), Searcher(name, home=folder)
    searcher.add(data / name)
    votes = {record["id"]: int(random.lognormvariate(3, 1.5)) for record in searcher.export()}
    searcher.add([own | {"metadata": {"votes": votes[own["id"]]}} for own in searcher.export()])
    questions = [
        own for own in read_questions(data / name, None, "test") if any(own.grades.values())
    ]
    random.shuffle(questions := questions[:limit])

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


def main() -> None:
    given = parser_for(__doc__, "data", "limit").parse_args()
    print_header(["simulated", "clicks a search", "tuned", "ideal", "recovered", "seconds"])
    with tempfile.TemporaryDirectory() as folder:
        for name in ("hint3", "stackfaq"):
            on_clicks(given.data, name, Path(folder), given.limit)
