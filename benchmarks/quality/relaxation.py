"""What query relaxation finds that BM25 misses, and whether off-topic questions stay refused."""

from functools import partial
from statistics import fmean

from benchmarks.command import parser_for, print_header, print_row
from benchmarks.quality._corpora import OPTIONS, Corpora, ndcg
from rerank import Ranking, Searcher

_OFF_TOPIC = {"hint3": "cranfield", "capretrieval": "stard"}


def unrelaxed(searcher: Searcher, question: str, top_n: int) -> Ranking:
    found = searcher.first_stage.retrieve(question)
    return searcher.reranker.rank(question, found.hits, field=found.fields, top_n=top_n)


def main() -> None:
    parser = parser_for(__doc__, *OPTIONS)
    parser.add_argument("--sets", nargs="+", default=list(_OFF_TOPIC), choices=_OFF_TOPIC)
    corpora = Corpora(given := parser.parse_args())
    print_header(["corpus", "ask", "nDCG@10", "empty", "on topic, answered", "off topic, refused"])
    for name in given.sets:
        questions, off_topic = corpora.questions(name), corpora.questions(_OFF_TOPIC[name])
        plain, full = (corpora.searcher(name, vectors=vectors) for vectors in (False, True))
        ways = {"BM25's hits only": partial(unrelaxed, plain), "relaxed": plain.ask}
        for title, ask in (ways | {"with vectors": full.ask}).items():
            rankings = [ask(question.text, top_n=10) for question in questions]
            quality = ndcg(questions, [[hit.id for hit in ranking] for ranking in rankings])
            empty = fmean(not ranking for ranking in rankings)
            answered = fmean(bool(ranking.answered) for ranking in rankings)
            refused = fmean(not ask(question.text, top_n=10).answered for question in off_topic)
            print_row(name, title, quality, empty, answered, refused)
