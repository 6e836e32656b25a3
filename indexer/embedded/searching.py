"""A question's candidates in an embedded index."""

from collections.abc import Sequence

from tantivy import Occur, Query

from rerank.indexer import analysis, word_forms
from rerank.indexer.embedded.analyser import analyser, any_word
from rerank.indexer.embedded.snapshot import Found, Snapshot, schema
from rerank.indexer.limits import SMALL_INDEX
from rerank.indexer.protocol import Filters, Retrieved, Wanted, own_retrieved
from rerank.indexer.records import SOURCE_KEYS, own_hit
from rerank.indexer.vectors import Vector

Clauses = list[tuple[Occur, Query]]

# Up to this many candidates that pass the filters are each looked up. More are found by a scan.
_FEW_CANDIDATES = 2_000


def search(snapshot: Snapshot, wanted: Wanted) -> Retrieved:
    query, notices = analysis.searchable_query(wanted.question, snapshot.stamp)
    words, allowed = any_word(schema(), query), _allowed(wanted.filters, snapshot)
    encoding = snapshot.encoding
    vector = wanted.encode(encoding) if encoding else None
    if wanted.wider:
        found, further = [], _wider(snapshot, query, allowed, wanted)
    else:
        found = snapshot.search(_within(words, allowed), wanted.depth)
        further = [] if vector is None else _nearest(snapshot, vector, words, allowed, wanted)
    hits = []
    for score, address in found + further:
        identifier, source = snapshot.stored(address)
        source = {key: source[key] for key in SOURCE_KEYS if key in source}
        hits.append(own_hit(identifier, score, source))
    if vector is None:
        return own_retrieved(hits, len(found), notices, None, [])
    vectors = snapshot.vectors.get(keys := snapshot.keys(found + further))
    return own_retrieved(hits, len(found), notices, encoding, list(map(vectors.get, keys)))


def frequencies(snapshot: Snapshot, words: Sequence[str]) -> dict[str, int]:
    counts = {"": snapshot.searcher.num_docs}
    for word in words:
        for way in analysis.ways_to_find(word, snapshot.stamp):
            if terms := analyser().analyze(way):
                count = min(snapshot.searcher.doc_freq("words", term) for term in terms)
                counts[word] = max(count, counts.get(word, 0))
    return counts


def _unscored(query: Query) -> tuple[Occur, Query]:
    return Occur.Must, Query.const_score_query(query, 0)


def _allowed(filters: Filters, snapshot: Snapshot) -> Clauses:
    clauses = []
    for key, values in filters.items():
        terms = [analysis.filter_term(key, value) for value in values]
        for prefix in analysis.folder_prefixes(key, values, snapshot.stamp):
            terms += (term for term, _ in snapshot.searcher.terms_with_prefix("filters", prefix))
        clauses.append(_unscored(Query.term_set_query(schema(), "filters", terms)))
    return clauses


def _within(query: Query, allowed: Clauses) -> Query:
    return Query.boolean_query([(Occur.Must, query), *allowed]) if allowed else query


def _passing(snapshot: Snapshot, allowed: Clauses) -> int:
    return snapshot.count(Query.boolean_query(allowed)) if allowed else snapshot.searcher.num_docs


def _nearest(
    snapshot: Snapshot, vector: Vector, words: Query, allowed: Clauses, wanted: Wanted
) -> Found:
    """Return the nearest candidates that pass the filters, with their BM25 scores."""

    def among(query: Query, limit: int) -> Found:
        clauses = [_unscored(query), *allowed, (Occur.Should, words)]
        return snapshot.search(Query.boolean_query(clauses), limit)

    assert snapshot.encoding
    total, stored = snapshot.searcher.num_docs, len(snapshot.vectors)
    passing = _passing(snapshot, allowed)
    if passing <= (_FEW_CANDIDATES if allowed else wanted.nearest):
        found = among(Query.all_query(), passing + 1)
    else:
        best_keys, count = snapshot.vectors.scan(vector), wanted.nearest * total // passing
        while True:  # some of the best keys are filtered out, or were deleted
            keys = Query.term_set_query(schema(), "key", best_keys(count))
            found = among(keys, 4 * count)  # as equal texts share a key
            if len(found) >= wanted.nearest or count >= stored:
                break
            count *= 3
    vectors = snapshot.vectors.get(own := snapshot.keys(found))
    similarities = snapshot.encoding.similarities(vector, list(map(vectors.get, own)))
    order = sorted(range(len(found)), key=similarities.__getitem__, reverse=True)
    return [found[at] for at in order[: wanted.nearest]]


def _wider(snapshot: Snapshot, query: str, allowed: Clauses, wanted: Wanted) -> Found:
    """Close spellings, words' halves and single Han characters; then all of a small index."""

    def having(term: str) -> tuple[Occur, Query]:
        return Occur.Must, Query.term_query(schema(), "words", term, "freq")

    clauses = []
    for word in analysis.spelt_words(wanted.question):
        for term in analyser().analyze(word):
            if not snapshot.searcher.doc_freq("words", term):
                edits = analysis.edits_allowed(term)
                clauses.append(Query.fuzzy_term_query(schema(), "words", term, edits))
                pairs = map(analyser().analyze, word_forms.halves(word))
                clauses += [Query.boolean_query([*map(having, two)]) for two in pairs if two[1:]]
    if snapshot.stamp["format"] > 1:
        characters = analysis.han_characters(query).split()
        clauses += [Query.term_query(schema(), "characters", one, "basic") for one in characters]
    loose = Query.boolean_query([(Occur.Should, clause) for clause in clauses])
    everything = [_unscored(Query.all_query()), *allowed, (Occur.Should, loose)]
    if _passing(snapshot, allowed) <= SMALL_INDEX:
        return snapshot.search(Query.boolean_query(everything), SMALL_INDEX)
    return snapshot.search(_within(loose, allowed), wanted.depth)
