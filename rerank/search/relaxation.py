"""An index's hits for a question: BM25's, the nearest vectors, and a relaxed query's if needed."""

import dataclasses
import difflib
import functools
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from rerank.fields import leaves, values_at
from rerank.indexer import analysis
from rerank.indexer.first_stage import FirstStage
from rerank.indexer.protocol import Retrieved
from rerank.ranking.candidates import Candidates, read_candidates
from rerank.ranking.hits import read_hits
from rerank.text.stems import stem_ids
from rerank.vectors.source import Comparison
from rerank.vectors.sources import VectorSources

_ENOUGH_HITS = 10
_LEAST_LIKENESS = 0.8
_CHARACTERS_SEARCHED = 20_000  # of each hit, for close spellings
_WORD = re.compile(r"[^\W\d_]+")


class Found(NamedTuple):
    question: str  # with misspellings corrected
    found: Retrieved
    sure: int  # the hits from here on were only guessed at
    bm25: list[dict[str, Any]]  # what BM25 alone makes of the question as it was asked
    candidates: Candidates


def find_candidates(
    first_stage: FirstStage,
    vectors: VectorSources,
    question: str,
    is_known_word: Callable[[str], bool],
    *,
    depth: int,
    filters: Mapping[str, Any] | None = None,
) -> Found:
    notices: list[str] = []
    field = vectors.field

    def retrieve(text: str, wider: bool = False) -> Retrieved:
        encode = functools.partial(vectors.index.question_vector, text, notices=notices)
        near = (field.path, field.question_vector(text)) if field else None
        options: Any = {"depth": depth, "filters": filters, "wider": wider, "near": near}
        return first_stage.retrieve(text, encode=encode, **options)

    found = retrieve(question)
    bm25, sure = found.hits[: found.matched], len(found.hits)
    if found.matched < min(depth, _ENOUGH_HITS):
        wider = retrieve(question, wider=True)
        if corrections := _corrections(question, is_known_word, found, wider):
            question = _WORD.sub(lambda word: corrections.get(word[0].lower(), word[0]), question)
            notices += [
                f"Searched for {new!r} in place of {old!r}." for old, new in corrections.items()
            ]
            found = retrieve(question)
            sure, wider = len(found.hits), retrieve(question, wider=True)
        found = found.followed_by(wider)
    texts_of = functools.partial(_texts, fields=found.fields)
    asked = Comparison(question, found.hits, texts_of, found.encoding, found.vectors)
    if field:
        from rerank.vectors.own_cluster import OwnCluster  # late: the client is slow to import

        index: Any = first_stage.index
        asked.cluster = OwnCluster(index.client, index.name)
    candidates = read_candidates(found.hits, found.fields)
    candidates.similarities = vectors.similarities(asked)
    found = dataclasses.replace(found, notices=found.notices + notices)
    return Found(question, found, sure, bm25, candidates)


def _texts(hit: Mapping[str, Any], fields: list[str]) -> list[str]:
    parts = (leaves(values_at(hit.get("_source"), path)) for path in fields)
    each = (" ".join(own for _, own in part if isinstance(own, str)) for part in parts)
    return list(filter(None, each))


def _corrections(
    question: str, is_known_word: Callable[[str], bool], *results: Retrieved
) -> dict[str, str]:
    """Map each word that neither the model nor any hit has to a close one that a hit has."""
    doubtful = [word for word in analysis.spelt_words(question) if not is_known_word(word)]
    if not doubtful:
        return {}
    hits = (hit for found in results for hit in read_hits(found.hits, found.fields))
    words = sorted(
        {w for hit in hits for w in _WORD.findall(hit.text[:_CHARACTERS_SEARCHED].lower())}
    )
    stems, corrections = set(stem_ids(words).tolist()), {}
    for word, stem in zip(doubtful, stem_ids(doubtful).tolist(), strict=True):
        if stem not in stems:
            alike = [other for other in words if other[0] == word[0]]
            for close in difflib.get_close_matches(word, alike, 1, _LEAST_LIKENESS):
                corrections[word] = close
    return corrections
