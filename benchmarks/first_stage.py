"""Whether re-ranking keeps what a first stage got right, and finds what BM25 misses.

    python -m benchmarks.first_stage --data DIR

benchmarks.catalogue does the same for exact codes and for boosts.
"""

from collections import defaultdict

import numpy as np

from benchmarks.corpora import Corpora, ndcg, nearest_hits, parser_with_cache
from benchmarks.suite import SUITES, figure, print_header, print_row, read_suite
from rerank import Searcher
from rerank.ranking import constraints

_AFTER_VECTORS = ("lotte", "hint3", "cosqa")
_WIDENED = {"hint3": "cranfield", "capretrieval": "stard"}  # with a set of off-topic questions
_DEPTH, _RRF_CONSTANT = 50, 60
_WEIGHTS = (0, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8)


def fused(*lists: list[dict]) -> list[dict]:
    scores: dict[str, float] = defaultdict(float)
    for hits in lists:
        for rank, hit in enumerate(hits, 1):
            scores[hit["_id"]] += 1 / (_RRF_CONSTANT + rank)
    hits = {hit["_id"]: hit | {"_score": scores[hit["_id"]]} for own in lists for hit in own}
    return sorted(hits.values(), key=lambda hit: -hit["_score"])[:_DEPTH]


def after_vectors(corpora: Corpora, weights: tuple[float | None, ...]) -> None:
    rows = defaultdict(list)
    for name in _AFTER_VECTORS:
        searcher, questions = corpora.searcher(name, vectors=True), corpora.questions(name)
        texts = [question.text for question in questions]
        knn = [nearest_hits(searcher, text, _DEPTH) for text in texts]
        bm25 = [searcher.first_stage.retrieve(text, depth=_DEPTH).hits for text in texts]
        for title, kind, lists in (
            ("kNN", "vector", knn),
            ("RRF", "hybrid", [*map(fused, knn, bm25)]),
        ):
            rows[title].append(ndcg(questions, [[hit["_id"] for hit in hits] for hits in lists]))
            for weight in weights:
                rankings = corpora.reranker.rank_many(
                    zip(texts, lists, strict=True), first_stage=kind, first_stage_weight=weight
                )
                own = f"{title}, re-ranked" + f" at weight {weight}" * (weight is not None)
                rows[own].append(ndcg(questions, [[hit.id for hit in one] for one in rankings]))
    print_header(["first stage", *_AFTER_VECTORS, "mean"])
    for title, figures in rows.items():
        print_row(title, *figures, float(np.mean(figures)))


def unwidened(searcher: Searcher, question: str) -> object:
    found = searcher.first_stage.retrieve(question)
    return searcher.reranker.rank(question, found.hits, field=found.fields, top_n=10)


def widening(corpora: Corpora) -> None:
    print_header(["corpus", "ask", "nDCG@10", "empty", "on topic, answered", "off topic, refused"])
    for name, other in _WIDENED.items():
        questions, off_topic = corpora.questions(name), corpora.questions(other)
        plain, full = (corpora.searcher(name, vectors=vectors) for vectors in (False, True))
        ways = {
            "BM25's hits only": lambda text, searcher=plain: unwidened(searcher, text),
            "widened": lambda text, searcher=plain: searcher.ask(text, top_n=10),
            "with vectors": lambda text, searcher=full: searcher.ask(text, top_n=10),
        }
        for title, ask in ways.items():
            rankings = [ask(question.text) for question in questions]
            shares = (
                [not ranking for ranking in rankings],
                [bool(ranking.answered) for ranking in rankings],
                [not ask(question.text).answered for question in off_topic],
            )
            quality = ndcg(questions, [[hit.id for hit in ranking] for ranking in rankings])
            print_row(name, title, quality, *(float(np.mean(share)) for share in shares))


def cliffs(corpora: Corpora, suites: dict[str, dict]) -> None:
    """What the rule costs where no search has boosts."""
    print_header(["", *suites])
    for title, cliff in (("without cliffs", 1e30), ("with cliffs", constraints.CLIFF)):
        constraints.CLIFF = cliff
        each = (
            [figure(n, g, corpora.reranker) for n, g in sets.items()] for sets in suites.values()
        )
        print_row(title, *(f"{np.mean(figures):.4f}" for figures in each))


def main() -> None:
    parser, parts = parser_with_cache(__doc__), ["after-vectors", "widening", "cliffs"]
    parser.add_argument("--parts", nargs="+", default=parts, choices=[*parts, "weights"])
    arguments = parser.parse_args()
    corpora = Corpora(arguments)
    for part in arguments.parts:
        if part == "widening":
            widening(corpora)
        elif part == "cliffs":
            cliffs(corpora, {suite: read_suite(arguments.data, suite) for suite in SUITES})
        else:
            after_vectors(corpora, _WEIGHTS if part == "weights" else (None,))


if __name__ == "__main__":
    main()
