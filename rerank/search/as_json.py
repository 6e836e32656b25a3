"""A `Searcher`'s ranking as JSON, the same for `rerank ask --json` and for the service."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from rerank.errors import InputError
from rerank.fields import TITLE_NAMES, folded
from rerank.indexer.places import source_at
from rerank.indexer.records import is_own_hit
from rerank.ranking.hits import ReadHit, read_hits, source_of
from rerank.ranking.results import Answer, BestAnswer, RankedHit, Ranking

UNSURE = "Not sure of an answer. These are the closest passages."


def results_json(ranking: Ranking) -> dict[str, Any]:
    return {
        "query": ranking.query,
        "query_used": ranking.query_used,
        "language": ranking.language,
        "answer": ranking.answer and _answer(ranking.answer),
        "results": [_result(ranked) for ranked in ranking],
        "answered": ranking.answered,
        "notices": notices_of(ranking),
    }


def passages_json(records: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """What `Searcher.read` gave, each with the source to cite."""
    return [{**record, "source": source_of(record["metadata"])} for record in records]


def notices_of(ranking: Ranking) -> list[str]:
    if ranking.answered is not False:
        return list(ranking.notices)
    if ranking and ranking.answer:
        return [*ranking.notices, UNSURE]
    sequel = "These are the nearest." if ranking else "There are no results."
    return [*ranking.notices, f"No good answer was found. {sequel}"]


def document_of(hit: Mapping[str, Any]) -> str:
    """What a hit is part of: the file of a passage, the record of a sentence, or else itself."""
    source = hit.get("_source", {})
    if not is_own_hit(hit):
        return f"{hit.get('_index')}/{hit['_id']}"
    file = source["metadata"].get("document")
    return f"file/{file}" if file else f"record/{source['document']}"


def text_start(ranked: RankedHit | ReadHit) -> int:
    """Where a hit's own text starts in what was ranked, which begins with its title."""
    own = is_own_hit(ranked.hit)
    return max(0, len(ranked.text) - len(ranked.hit["_source"]["text"])) if own else 0


def title_end(ranked: RankedHit | ReadHit, fields: Sequence[str]) -> int:
    """`text_start`, but in any other index a title is known by its field's name."""
    if is_own_hit(ranked.hit):
        return text_start(ranked)
    names = (folded(path.rpartition(".")[2]) for path in fields)
    titles = fields[: len(list(itertools.takewhile(TITLE_NAMES.__contains__, names)))]
    if not 0 < len(titles) < len(fields):
        return 0
    try:
        title = read_hits([ranked.hit], titles)[0].text
    except InputError:  # this hit has none
        return 0
    return len(title) + 1 if ranked.text.startswith(f"{title} ") else 0


def _stored(ranked: RankedHit) -> dict[str, Any]:
    source = ranked.hit.get("_source", {})
    if is_own_hit(ranked.hit):
        return source
    # All of the document, so that a dotted key of `filters` is a path in it.
    return {"text": ranked.text, "metadata": source, "document": ranked.id}


def _span(found: Answer, ranked: RankedHit) -> dict[str, Any]:
    """Here the title is apart, so offsets count from the text's start."""
    shift, source = text_start(ranked), ranked.source
    start, end = found.start - shift, found.end - shift
    if is_own_hit(ranked.hit) and source == ranked.metadata.get("source"):
        source = source_at(ranked.metadata, _stored(ranked).get("start", 0) + start)
    return {"text": found.text, "start": start, "end": end, "source": source}


def _answer(best: BestAnswer) -> dict[str, Any]:
    own = {"confidence": best.confidence, "id": best.id, "title": best.hit.title}
    return _span(best, best.hit) | own


def _result(ranked: RankedHit) -> dict[str, Any]:
    stored, found = _stored(ranked), ranked.answer
    return {
        "id": ranked.id,
        "answer": found and _span(found, ranked),
        "title": ranked.title,
        "text": stored["text"],
        "source": ranked.source,
        "score": ranked.score,
        "relevance": ranked.relevance,
        "first_stage_score": ranked.first_stage_score,
        "first_stage_rank": ranked.index + 1,
        "found_by": getattr(ranked, "found_by", "bm25"),
        **stored,
    }
