"""Whether `evaluate`'s verdicts without labels, and from clicks, have the sign of the human one.

The bad ranker gives random logits, and is fused with BM25 as any model is. Clicks are simulated
from the human labels: a user sees BM25's first ten, looks at position p with chance 1 / p ** bias,
and clicks a relevant result that it looks at nine times in ten, and another once in ten.
"""

import csv
import tempfile
import zlib
from collections import Counter
from pathlib import Path
from random import Random

from benchmarks.command import parser_for, print_header, print_row
from benchmarks.sets import (
    MINILM,
    SUITES,
    read_set,
)
from rerank import Reranker, evaluate
from rerank.evaluation.contest import Contest
from rerank.evaluation.labels import clicks
from rerank.evaluation.labels.groups import Group
from rerank.evaluation.metrics import Interval
from rerank.evaluation.rankers import compare_rankers

METRIC = "ndcg@10"
SESSIONS, SHOWN = 20, 10


class Shuffler:
    def score(self, query: str, texts: list[str]) -> list[float]:
        return [zlib.crc32(f"{query}{text}".encode()) / 2**30 for text in texts]


def simulated_log(groups: list[Group], bias: float, path: Path) -> Path:
    random = Random(0)
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["query", "doc_id", "position", "clicked"])
        for group in groups * SESSIONS:
            shown = zip(group.text_ids[:SHOWN], group.labels, strict=False)
            for position, (key, label) in enumerate(shown, 1):
                chance = (0.9 if label else 0.1) / position**bias
                writer.writerow([group.query, key, position, int(random.random() < chance)])
    return path


def by_clicks(groups: list[Group], log: Path, bias: float, reranker: Reranker) -> Interval:
    found = {
        " ".join(one.query.split()): list(
            zip(one.text_ids, one.texts, one.first_stage_scores, strict=True)
        )
        for one in groups
    }
    questions = clicks.clicked_questions(clicks.read_clicks(log, bias))
    contest = Contest.with_bm25([one.with_candidates(found[one.text]) for one in questions])
    return compare_rankers(contest, {"ours": reranker}, METRIC, None)["ours"].gains[METRIC]


def cell(gain: Interval) -> str:
    return f"{gain.mean:+.3f}{'' if gain.low > 0 or gain.high < 0 else ' ?'}"


def main() -> None:
    parser = parser_for(__doc__, "data", "limit")
    parser.set_defaults(limit=50)
    parser.add_argument("--judge", default=MINILM)
    given = parser.parse_args()
    models = {"decatt": Reranker(), "bad": Reranker(Shuffler())}
    names = ["decatt: human", "model-judged", "clicks, corrected", "uncorrected"]
    print_header(["set", *names, "bias 0.5, taken as 1", "bad: human", "model-judged"])
    agreed: Counter[int] = Counter()
    sets = [(suite, name) for suite in ("suite/en", "wide/en") for name in SUITES[suite]]
    for suite, name in sets:
        path = given.data / suite / f"{name}.jsonl.gz"
        human = evaluate(path, models, limit=given.limit)
        judged = evaluate(path, models, limit=given.limit, judge=given.judge, minutes=60)
        sample = {group.id for group in human.systems[0].ranked}
        groups = list(
            Contest.with_bm25([g for g in read_set(given.data, name) if g.id in sample]).groups
        )
        row = [report["decatt"].gains[METRIC] for report in (human, judged)]
        with tempfile.TemporaryDirectory() as folder:
            for true, assumed in ((1, 1), (1, 0), (0.5, 1)):
                log = simulated_log(groups, true, Path(folder, "clicks.csv"))
                row.append(by_clicks(groups, log, assumed, models["decatt"]))
        row += [report["bad"].gains[METRIC] for report in (human, judged)]
        print_row(name, *map(cell, row))
        for at, gain in enumerate(row):
            agreed[at] += (gain.mean > 0) == (row[0 if at < 5 else 5].mean > 0)
    counts = ("" if at in (0, 5) else f"{agreed[at]} of {len(sets)}" for at in agreed)
    print_row("same sign as the human verdict", *counts)
