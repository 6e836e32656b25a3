"""What an index's vectors add to quality: on frozen candidates, and on whole corpora.

python -m benchmarks.vectors --data DIR
python -m benchmarks.vectors --data DIR --parts weights
"""

import json
from pathlib import Path

import numpy as np

from benchmarks.corpora import Corpora, ndcg, nearest_hits, parser_with_cache
from benchmarks.suite import (
    SUITES,
    Sets,
    blended,
    figure_of_scores,
    print_figures,
    print_header,
    print_row,
    read_development_split,
    read_suite,
)
from rerank.evaluation.labels.groups import Group
from rerank.evaluation.thresholds import platt_scaling
from rerank.scorers.base import Request
from rerank.search.searcher import model_of

WHOLE = ("lotte", "hint3", "cosqa", "scifact", "capretrieval")
_BM25_BESIDE_COSINE = 0.3
_MULTIPLES = (0, 2, 3, 4, 6, 8, 12, 16, 24)
_SENTENCES = ("wikiqa", "wikiqa-train", "trecqa", "dbqa")


def cosines_of(group: Group) -> np.ndarray:
    return np.array(group.cosines or [0.0] * len(group.texts))


def frozen(corpora: Corpora, suite: str, sets: Sets) -> float:
    print_header([suite, *sets, "mean"])
    print_figures("the light model", sets, corpora.reranker)
    for groups in sets.values():
        corpora.add_similarities(groups)
    for title, weight in (("the cosine", 0), ("the cosine and BM25", _BM25_BESIDE_COSINE)):
        figures = []
        for name, groups in sets.items():
            mixed = [blended(cosines_of(group), group, weight) for group in groups]
            figures.append(figure_of_scores(name, groups, mixed))
        print_row(title, *figures, float(np.mean(figures)))
    return print_figures("the light model with vectors", sets, corpora.reranker)


def whole(corpora: Corpora) -> None:
    rows: dict[str, list[float]] = {}
    for name in WHOLE:
        questions, full = corpora.questions(name), corpora.searcher(name, vectors=True)
        searchers = {
            "BM25": corpora.searcher(name, vectors=False, model=False),
            "the light model": corpora.searcher(name, vectors=False),
            "kNN": None,
            "the light model with vectors": full,
        }
        for title, searcher in searchers.items():
            found = [
                [hit.id for hit in searcher.ask(question.text, top_n=10)]
                if searcher
                else [hit["_id"] for hit in nearest_hits(full, question.text, 10)]
                for question in questions
            ]
            rows.setdefault(title, []).append(ndcg(questions, found))
    print_header(["whole corpus", *WHOLE, "mean"])
    for title, figures in rows.items():
        print_row(title, *figures, float(np.mean(figures)))


def weights(corpora: Corpora, sets: Sets) -> None:
    """Try multiples of the similarity beside the logit, and fit each sum to the labels."""
    scorer, scored = model_of(corpora.reranker), {}
    assert scorer
    for name, groups in sets.items():
        corpora.add_similarities(groups)
        scored[name] = scorer.score_many([Request(group.query, group.texts) for group in groups])
    print_header(["multiple", *sets, "mean", "slope", "offset"])
    for multiple in _MULTIPLES:
        figures, every, labels = [], [], []
        for name, groups in sets.items():
            mixed = []
            for group, own in zip(groups, scored[name], strict=True):
                logits = own.logits + multiple * cosines_of(group)
                mixed.append(blended(logits, group, own.first_stage_weight))
                every.append(logits[:8])  # as many texts as the models' own calibration sees
                labels.append(np.array(group.labels[:8]) > 0)
            figures.append(figure_of_scores(name, groups, mixed))
        fit = platt_scaling(np.concatenate(every), np.concatenate(labels))
        print_row(multiple, *figures, float(np.mean(figures)), *fit)


def main() -> None:
    parser = parser_with_cache(__doc__)
    parts = [*SUITES, "whole"]
    parser.add_argument("--parts", nargs="+", default=parts, choices=[*parts, "weights"])
    parser.add_argument("--save", type=Path, help="a JSON file to add suite/en's mean to")
    arguments = parser.parse_args()
    corpora = Corpora(arguments)
    for part in arguments.parts:
        if part == "whole":
            whole(corpora)
        elif part == "weights":
            sets = read_suite(arguments.data, "wide/en") | read_suite(arguments.data, "wide/zh")
            sentences = {name: read_development_split(arguments.data, name) for name in _SENTENCES}
            weights(corpora, sets | sentences)
        else:
            mean = frozen(corpora, part, read_suite(arguments.data, part))
            if arguments.save and part == "suite/en":
                saved = json.loads(arguments.save.read_text()) | {"vectors": round(mean, 4)}
                arguments.save.write_text(json.dumps(saved, indent=2) + "\n")


if __name__ == "__main__":
    main()
