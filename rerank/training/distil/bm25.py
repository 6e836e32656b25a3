"""A throwaway BM25 index in memory, for mining negatives."""

from collections.abc import Sequence

import tantivy

from rerank.text.chinese import segment

_MAX_QUERY_TERMS = 64


class TextSearch:
    def __init__(self, texts: Sequence[str]) -> None:
        self._analyzer = (
            tantivy.TextAnalyzerBuilder(tantivy.Tokenizer.simple())
            .filter(tantivy.Filter.lowercase())
            .filter(tantivy.Filter.stopword("english"))
            .filter(tantivy.Filter.stemmer("english"))
            .build()
        )
        builder = tantivy.SchemaBuilder()
        builder.add_text_field("text", tokenizer_name="words", index_option="freq")
        self._schema = builder.build()
        index = tantivy.Index(self._schema)
        index.register_tokenizer("words", self._analyzer)
        # One thread and one segment, so that a document's number is its position in `texts`.
        writer = index.writer(heap_size=2_000_000_000, num_threads=1)
        for text in texts:
            writer.add_document(tantivy.Document(text=segment(text)))
        writer.commit()
        writer.wait_merging_threads()
        index.reload()
        self._searcher = index.searcher()

    def top(self, query: str, count: int) -> list[tuple[int, float]]:
        """Return the best (position, score) pairs, best first."""
        terms = self._analyzer.analyze(segment(query))[:_MAX_QUERY_TERMS]
        clauses = [
            (tantivy.Occur.Should, tantivy.Query.term_query(self._schema, "text", term, "freq"))
            for term in terms
        ]
        found = self._searcher.search(tantivy.Query.boolean_query(clauses), count, count=False)
        return [(address.doc, score) for score, address in found.hits]
