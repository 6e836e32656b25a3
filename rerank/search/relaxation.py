"""An index's hits for a question: BM25's, the nearest vectors, and a relaxed query's if needed."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from rerank.fields import leaves, values_at
from rerank.indexer.first_stage import FirstStage
from rerank.indexer.protocol import Retrieved
from rerank.ranking.candidates import AUTO, Candidates, read_candidates
from rerank.ranking.hits import read_hits
from rerank.ranking.reading import spelling_of
from rerank.scorers.base import BaseScorer
from rerank.text.language import language_of
from rerank.vectors.source import Comparison
from rerank.vectors.sources import VectorSources

_ENOUGH_HITS = 10


class Found(NamedTuple):
    question: str  # with misspellings corrected
    found: Retrieved
    sure: int  # the hits from here on were only guessed at
    bm25: list[dict[str, Any]]  # what BM25 alone makes of the question as it was asked
    candidates: Candidates
    frequencies: Callable[[Sequence[str]], Mapping[str, int]] | None = None  # in the whole index


def find_candidates(
    first_stage: FirstStage,
    vectors: VectorSources,
    question: str,
    scorer: BaseScorer,
    language: str,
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
        texts = [hit.text for hit in read_hits(found.followed_by(wider).hits, found.fields)]
        language = language_of(question, texts) if language == AUTO else language
        question, changes, *_ = spelling_of(question, texts, scorer, language, hits_read=None)
        if changes:
            notices += [f"Searched for {new!r} in place of {old!r}." for old, new in changes]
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
    return Found(question, found, sure, bm25, candidates, first_stage.index.frequencies)


def _texts(hit: Mapping[str, Any], fields: list[str]) -> list[str]:
    parts = (leaves(values_at(hit.get("_source"), path)) for path in fields)
    each = (" ".join(own for _, own in part if isinstance(own, str)) for part in parts)
    return list(filter(None, each))
