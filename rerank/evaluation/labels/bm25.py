"""A throwaway BM25 index in memory, for baselines and for mining negatives."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import cast

import tantivy

from rerank.indexer import word_forms
from rerank.indexer.analysis import with_terms
from rerank.indexer.embedded.analyser import TOKENIZER, analyser, any_word
from rerank.text.language import language_of

_MAX_QUERY_TERMS = 64
_TEXTS_DETECTED = 100
_HEAP_BYTES = 2_000_000_000


def commonest_language(texts: Sequence[str], named: str = "auto") -> str:
    if named != "auto":
        return named
    found = Counter(map(language_of, texts[:: 1 + len(texts) // _TEXTS_DETECTED]))
    return max(found, key=found.__getitem__, default="en")


class TextSearch:
    def __init__(self, texts: Sequence[str], language: str = "auto", version: int = 2) -> None:
        """`version` is the index format whose analyser to use."""
        self._version = version
        self._language = commonest_language(texts, language)
        builder = tantivy.SchemaBuilder()
        builder.add_text_field("words", tokenizer_name=TOKENIZER, index_option="freq")
        builder.add_integer_field("position", indexed=True, fast=True)
        self._schema = builder.build()
        index = tantivy.Index(self._schema)
        index.register_tokenizer(TOKENIZER, analyser())
        # Ties go by the order of storing, which several threads would leave to chance.
        writer = index.writer(heap_size=_HEAP_BYTES, num_threads=1)
        for position, text in enumerate(texts):
            writer.add_document(tantivy.Document(words=self._terms(text), position=position))
        writer.commit()
        writer.wait_merging_threads()
        index.reload()
        self._searcher = index.searcher()

    def top(self, query: str, count: int) -> list[tuple[int, float]]:
        """Return the best (position, score) pairs, best first."""
        return self._search(self._query(query), count)

    def scores(self, query: str, positions: Sequence[int]) -> list[float]:
        """Return the scores of these texts alone: 0 for one that shares no term with the query."""
        among = tantivy.Query.term_set_query(self._schema, "position", list(positions))
        clauses = [
            (tantivy.Occur.Must, tantivy.Query.const_score_query(among, 0)),
            (tantivy.Occur.Should, self._query(query)),
        ]
        scores = dict(self._search(tantivy.Query.boolean_query(clauses), len(positions) + 1))
        return [scores[position] for position in positions]

    def ceiling(self, query: str) -> float:
        """Return the score of a text of average length that holds each term of the query once."""
        total, terms = self._searcher.num_docs, analyser().analyze(self._terms(query))
        counts = (self._searcher.doc_freq("words", term) for term in terms[:_MAX_QUERY_TERMS])
        return sum(math.log(1 + (total - count + 0.5) / (count + 0.5)) for count in counts)

    def _search(self, query: tantivy.Query, count: int) -> list[tuple[int, float]]:
        hits = self._searcher.search(query, count, count=False).hits
        positions = self._searcher.fast_field_values("position", [address for _, address in hits])
        return list(zip(cast(list[int], positions), (score for score, _ in hits), strict=True))

    def _query(self, query: str) -> tantivy.Query:
        return any_word(self._schema, self._terms(query), _MAX_QUERY_TERMS)

    def _terms(self, text: str) -> str:
        """The analyser suits English and Chinese. Another language also needs its forms."""
        if self._language in ("en", "zh"):
            return with_terms(text, self._version)
        stemmed = [self._language] if self._language in word_forms.STEMMED else []
        return " ".join([*word_forms.of_text(text, stemmed), with_terms(text, 4)])
