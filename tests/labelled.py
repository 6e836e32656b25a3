"""Small labelled data whose rule no word overlap gives away, so that a model has to learn it."""

import csv
import json
from random import Random

import numpy as np

FILLERS = [f"{first}{last}" for first in ("ka", "mo", "tu", "zi", "pe") for last in "bdfgklmnp"]
WORDS = [*FILLERS, "good", "bad", "not", "fresh"]


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows), "utf-8")
    return path


def write_csv(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def write_vectors(path):
    vectors = np.random.default_rng(0).normal(size=(len(WORDS), 12)).round(3)
    lines = (" ".join([word, *map(str, row)]) for word, row in zip(WORDS, vectors, strict=True))
    path.write_text("\n".join(lines))
    return path


def question_rows(count, seed=0):
    """The right answer says "good". A wrong one repeats the question, which pleases BM25."""
    random = Random(seed)
    rows = []
    for _ in range(count):
        query = " ".join(random.sample(FILLERS, 3))
        texts = [f"{random.choice(FILLERS)} good", f"{query} bad", f"{random.choice(FILLERS)} bad"]
        rows += [{"query": query, "text": t, "label": int("good" in t)} for t in texts]
    return rows


def pair_rows(count, seed=0):
    random = Random(seed)
    rows = []
    for number in range(count):
        a, other = (" ".join(random.sample(FILLERS, 4)) for _ in range(2))
        label, b = [("same", a), ("denied", f"not {a}"), ("unrelated", other)][number % 3]
        rows.append({"text_a": a, "text_b": b, "label": label})
    return rows


CORPUS = [
    {"_id": "d1", "title": "Kettle", "text": "Descale it with vinegar. Rinse the kettle twice."},
    {"_id": "d2", "title": "", "text": "The kettle has a warranty."},
    {"_id": "d3", "title": "", "text": "Limescale goes with lemon."},
]


def write_beir(folder):
    """BM25 finds one of the first query's two relevant documents, and nothing for the second."""
    write_lines(folder / "corpus.jsonl", CORPUS)
    queries = [{"_id": "q1", "text": "descale kettle"}, {"_id": "q2", "text": "zebra"}]
    write_lines(folder / "queries.jsonl", queries)
    (folder / "qrels").mkdir()
    judgements = "query-id\tcorpus-id\tscore\nq1\td1\t2\nq1\td3\t1\nq2\td2\t1\n"
    (folder / "qrels" / "test.tsv").write_text(judgements)
    return folder
