"""nDCG@10 through `ask` on whole corpora, with and without vectors. kNN is exact."""

from collections import defaultdict

from benchmarks.command import parser_for, print_with_means
from benchmarks.quality._corpora import OPTIONS, Corpora, ndcg

_SETS = ("lotte", "hint3", "cosqa", "scifact", "capretrieval")


def main() -> None:
    parser = parser_for(__doc__, *OPTIONS)
    parser.add_argument("--sets", nargs="+", default=_SETS)
    given = parser.parse_args()
    corpora, rows = Corpora(given), defaultdict(list)
    for name in given.sets:
        questions, full = corpora.questions(name), corpora.searcher(name, vectors=True)
        searchers = {
            "BM25": corpora.searcher(name, vectors=False, model=False),
            given.model: corpora.searcher(name, vectors=False),
            f"{given.model} with vectors": full,
        }
        for title, searcher in searchers.items():
            found = [[hit.id for hit in searcher.ask(own.text, top_n=10)] for own in questions]
            rows[title].append(ndcg(questions, found))
        nearest = [corpora.nearest_hits(full, own.text, 10) for own in questions]
        rows["kNN"].append(ndcg(questions, [[hit["_id"] for hit in hits] for hits in nearest]))
    print_with_means(["whole corpus", *given.sets], rows)
