"""A question's candidates on a server."""

from collections.abc import Sequence
from typing import Any

from elasticsearch import BadRequestError, Elasticsearch

from rerank.indexer import analysis, word_forms
from rerank.indexer.elastic import faults, mapping
from rerank.indexer.limits import MAX_QUERY_WORDS, SMALL_INDEX
from rerank.indexer.protocol import Retrieved, Wanted, best_first, check_own, own_retrieved
from rerank.indexer.records import SOURCE_KEYS, own_hit
from rerank.indexer.values import clean_text
from rerank.indexer.vectors import Encoding

Clauses = list[dict[str, Any]]

_SPELLINGS_PER_WORD = 10
_FUZZY = {"fuzziness": "AUTO:4,8", "prefix_length": 1, "max_expansions": _SPELLINGS_PER_WORD}
_WORDS_COUNTED, _COUNT_ONLY = 32, {"size": 0, "track_total_hits": True}
_SPARE_KNN_CANDIDATES = 100  # the search is approximate


class ReplacedError(Exception):
    """The hits are from an index that took the place of the one whose mapping was read."""


class Search:
    def __init__(
        self, client: Elasticsearch, name: str, mapped: mapping.MappedFields, wanted: Wanted
    ) -> None:
        self._client, self._name, self._mapped, self._wanted = client, name, mapped, wanted

    def foreign(self, fields: list[str]) -> Retrieved:
        mapped, wanted = self._mapped, self._wanted
        paths = mapped.source_paths(self._name, fields)
        words = max(1, MAX_QUERY_WORDS // len(fields))
        query, notices = analysis.first_words(clean_text(wanted.question), words)
        allowed, source = mapped.filters(self._name, wanted.filters), mapped.without_vectors()
        if wanted.wider:
            spelt = " ".join(analysis.spelt_words(query)[: words // _SPELLINGS_PER_WORD])
            loose = [mapped.match(field, spelt, **_FUZZY) for field in fields]
            return Retrieved(self._wider(loose, allowed, source=source), paths, notices, 0)
        matches = [mapped.match(field, query) for field in fields]
        clauses = {"should": matches, "minimum_should_match": 1, "filter": allowed}
        hits = best_first(self._hits(clauses, wanted.depth, source=source))
        found = Retrieved(hits, paths, notices, len(hits))
        if not wanted.near:
            return found
        nearest = self._nearest(*wanted.near, matches, allowed, notices, source=source)
        return found.followed_by(Retrieved(best_first(nearest), paths, [], 0))

    def own(self, stamp: dict[str, Any]) -> Retrieved:
        wanted, encoding = self._wanted, Encoding.of(stamp)
        check_own(wanted)
        query, notices = analysis.searchable_query(wanted.question, stamp)
        words = self._mapped.own_match(mapping.spelled(query))
        allowed = [_one_of(key, values, stamp) for key, values in wanted.filters.items()]
        vector = wanted.encode(encoding) if encoding else None
        fetch: dict[str, Any] = {"source": {"includes": list(SOURCE_KEYS)}}
        if vector is not None:
            fetch["stored_fields"] = [mapping.VECTOR]
        elif stamp.get("hidden_vectors"):
            notices.append(mapping.HIDDEN_VECTORS)
        if wanted.wider:
            match, spelt = self._mapped.own_match, analysis.spelt_words(wanted.question)
            loose = [match(" ".join(spelt), **_FUZZY), match(analysis.han_characters(query))]
            halves = (two for word in spelt for two in word_forms.halves(word))
            loose += [match(two, operator="and") for two in halves]
            found, further = [], self._wider(loose, allowed, **fetch)
        else:
            found = self._hits({"must": [words], "filter": allowed}, wanted.depth, **fetch)
            further = []
            if vector is not None and stamp.get("vector_search"):
                near = mapping.SEARCHED_VECTOR, vector.tolist()
                further = self._nearest(*near, [words], allowed, notices, **fetch)
        hits, encoding = found + further, None if vector is None else encoding
        if (known := self._mapped.indices) and any(hit["_index"] not in known for hit in hits):
            raise ReplacedError
        vectors = list(map(mapping.vector_of, hits)) if encoding else []
        return own_retrieved(list(map(completed, hits)), len(found), notices, encoding, vectors)

    def _nearest(
        self,
        field: str,
        vector: list[float],
        words: Clauses,
        allowed: Clauses,
        notices: list[str],
        **fetch: Any,
    ) -> list[dict[str, Any]]:
        """As a filter, kNN picks the hits and leaves their scores to BM25."""
        count = self._wanted.nearest
        candidates = count + _SPARE_KNN_CANDIDATES
        query = self._mapped.knn(self._name, field, vector, count, candidates, allowed)
        try:
            return self._hits({"filter": [query], "should": words}, count, **fetch)
        except BadRequestError as error:
            notices.append(
                f"The server refused the vector search ({faults.cause_of(error)}), so the vectors "
                "only scored BM25's hits. It needs Elasticsearch 8.15 or OpenSearch 2.16."
            )
            return []

    def _wider(self, loose: Clauses, allowed: Clauses, **fetch: Any) -> list[dict[str, Any]]:
        """The loose matches, and then the rest of a small index."""
        everything = {"filter": [{"match_all": {}}, *allowed]}
        counted = self._request(everything, size=0, track_total_hits=SMALL_INDEX + 1)
        is_small = counted["total"]["value"] <= SMALL_INDEX
        clauses = everything | {"should": loose, "minimum_should_match": int(not is_small)}
        return best_first(
            self._hits(clauses, SMALL_INDEX if is_small else self._wanted.depth, **fetch)
        )

    def _hits(self, clauses: dict[str, Any], size: int, **fetch: Any) -> list[dict[str, Any]]:
        return self._request(clauses, size=size, track_total_hits=False, **fetch)["hits"]

    def _request(self, clauses: dict[str, Any], **options: Any) -> Any:
        def request() -> Any:
            return faults.complete(
                self._client.search(
                    index=self._name,
                    query={"bool": clauses},
                    allow_partial_search_results=False,
                    **options,
                )
            )

        return faults.retried(request, patient=False)["hits"]


def _one_of(key: str, values: Sequence[str], stamp: dict[str, Any]) -> dict[str, Any]:
    terms = {"terms": {mapping.FILTERS: [analysis.filter_term(key, value) for value in values]}}
    older = [
        {"prefix": {mapping.FILTERS: one}} for one in analysis.folder_prefixes(key, values, stamp)
    ]
    return {"bool": {"should": [terms, *older]}} if older else terms


def frequencies(
    client: Elasticsearch,
    name: str,
    mapped: mapping.MappedFields,
    fields: list[str],
    words: Sequence[str],
) -> dict[str, int]:
    options = {"operator": "and", "zero_terms_query": "all"}

    def query(word: str) -> dict[str, Any]:
        if not mapped.own_format:
            return {"bool": {"should": [mapped.match(field, word, **options) for field in fields]}}
        ways = map(mapping.spelled, analysis.ways_to_find(word, mapped.own_format))
        return {"bool": {"should": [mapped.own_match(way, **options) for way in ways]}}

    # A stop word finds everything.
    asked = [*map(query, words := words[:_WORDS_COUNTED]), {"match_all": {}}]
    searches = [line for one in asked for line in ({}, {"query": one, **_COUNT_ONLY})]
    replies = client.msearch(index=name, searches=searches)["responses"]
    *counts, total = (reply.get("hits", {}).get("total", {}).get("value") for reply in replies)
    found = zip(words, counts, strict=True)
    return {word: count for word, count in found if count not in (None, total)} | {"": total or 0}


def completed(hit: dict[str, Any]) -> dict[str, Any]:
    """Source filtering drops empty objects, and a document written by hand may lack any key."""
    empty = {"title": "", "text": "", "metadata": {}, "document": hit["_id"]}
    return own_hit(hit["_id"], hit["_score"], empty | hit.get("_source", {}))
