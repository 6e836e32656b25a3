"""BM25's analyser in tantivy, for the embedded index and for the baselines in memory."""

import functools

import tantivy
from tantivy import Filter, Occur, Query

TOKENIZER = "english-jieba-1"  # its name in the schema of every format


@functools.cache
def analyser() -> tantivy.TextAnalyzer:
    return (
        tantivy.TextAnalyzerBuilder(tantivy.Tokenizer.simple())
        .filter(Filter.lowercase())
        .filter(Filter.ascii_fold())
        .filter(Filter.stopword("english"))
        .filter(Filter.remove_long(1024))
        .filter(Filter.stemmer("english"))
        .build()
    )


def any_word(schema: tantivy.Schema, segmented: str, limit: int | None = None) -> Query:
    """Match the field "words" against a query's first `limit` terms."""
    terms = analyser().analyze(segmented)[:limit]
    return Query.boolean_query(
        [(Occur.Should, Query.term_query(schema, "words", term, "freq")) for term in terms]
    )
