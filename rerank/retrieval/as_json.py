"""A `Searcher`'s ranking as JSON, the same for `rerank ask --json` and for the service."""

from collections.abc import Mapping
from typing import Any

from rerank.indexer.records import is_own_hit
from rerank.ranking.results import RankedHit, Ranking


def results_json(ranking: Ranking) -> dict[str, Any]:
    return {
        "query": ranking.query,
        "results": [_result(ranked) for ranked in ranking],
        "answered": ranking.answered,
        "notices": notices_of(ranking),
    }


def notices_of(ranking: Ranking) -> list[str]:
    if ranking.answered is not False:
        return list(ranking.notices)
    sequel = "These are the nearest." if ranking else "There are no results."
    return [*ranking.notices, f"No good answer was found. {sequel}"]


def document_of(hit: Mapping[str, Any]) -> str:
    """What a hit is part of: the file of a passage, the record of a sentence, or else itself."""
    source = hit.get("_source", {})
    if not is_own_hit(hit):
        return f"{hit.get('_index')}/{hit['_id']}"
    file = source["metadata"].get("document")
    return f"file/{file}" if file else f"record/{source['document']}"


def text_start(ranked: RankedHit) -> int:
    """Where a hit's own text starts in what was ranked, which begins with its title."""
    own = is_own_hit(ranked.hit)
    return max(0, len(ranked.text) - len(ranked.hit["_source"]["text"])) if own else 0


def _result(ranked: RankedHit) -> dict[str, Any]:
    source = ranked.hit.get("_source", {})
    if not is_own_hit(ranked.hit):
        source = {"title": "", "text": ranked.text, "metadata": source, "document": ranked.id}
    answer, shift = None, text_start(ranked)
    if found := ranked.answer:  # here the title is apart, so offsets count from the text's start
        answer = {"text": found.text, "start": found.start - shift, "end": found.end - shift}
    return {
        "id": ranked.id,
        "answer": answer,
        "title": source["title"],
        "text": source["text"],
        "score": ranked.score,
        "relevance": ranked.relevance,
        "first_stage_score": ranked.first_stage_score,
        "first_stage_rank": ranked.index + 1,
        **source,
    }
