"""Fetching the hits that plans call for, and ranking them. The proxy and `evaluate` both do."""

import asyncio
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Protocol
from urllib.parse import quote

from rerank.errors import InputError, ModelError
from rerank.forking import cached_property
from rerank.indexer.elastic.mapping import vector_of
from rerank.indexer.stamp import is_stamped_name
from rerank.indexer.vectors import Encoding
from rerank.limits import MAX_FIELDS
from rerank.proxy.encodings import Encodings
from rerank.proxy.planning import Plan
from rerank.proxy.wire import Search, column
from rerank.ranking.candidates import Candidates, FirstStageKind
from rerank.ranking.constraints import Boosts
from rerank.ranking.hits import ReadHit, read_hits, read_plain_hits
from rerank.ranking.reranker import Reranker
from rerank.ranking.results import Ranking
from rerank.settings import Settings
from rerank.vectors.source import Cluster, Comparison, Similarities
from rerank.vectors.sources import VectorSources

Result = dict[str, Any]

_INDEXES_ASKED = 8  # for their mappings. A pattern over more has one template
_LARGEST_SCORE = 1e39  # the cluster's are in single precision
_HIT_TYPES: dict[str, list[type]] = {
    "_index": [str], "_id": [str], "_score": [int, float, type(None)], "_source": [dict],
    "fields": [dict], "sort": [list], "ignored_field_values": [dict], "inner_hits": [dict],
}  # fmt: skip


class Searches(Protocol):
    """A way to the cluster, with somebody's credentials."""

    async def send(self, searches: Mapping[int, Search]) -> Mapping[int, Any]: ...

    async def read(self, target: str) -> dict[str, Any]:
        """Return the reply to a GET, or {} if it is refused."""

    def place(self, key: int) -> str:
        """Name what a search is run on."""


@dataclass
class Fetched:
    plan: Plan
    result: Result
    encoding: Encoding | None = None  # of an index of ours
    similarities: Similarities | None = None
    # Each hit's score without its text's, by index and id, where the plan asks for that.
    boosts: dict[tuple[str, str], float] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)
    fallbacks: dict[str, str] = field(default_factory=dict)  # why each stage was left out

    @property
    def hits(self) -> list[dict[str, Any]]:
        return self.result["hits"]["hits"][: self.plan.depth]

    @cached_property
    def indexes(self) -> set[str]:
        return set(column(self.hits, "_index", ""))

    def candidates(self) -> Candidates:
        plan, hits, settings = self.plan, self.hits, self.plan.settings
        own = Candidates(self._read(), plan.first_stage, settings.first_stage_weight)
        own.similarities, own.searched = self.similarities, plan.searched
        own.language = settings.language
        if plan.parts and None not in (scores := list(column(hits, "_score"))):
            alone = [self.boosts.get(_key(hit), 0) for hit in hits]
            own.boosts = Boosts(scores, plan.parts.mode, alone)
            own.hits = [
                ReadHit(hit, key, text, (plan.looked_up(hit) or hit).get("_score"))
                for hit, key, text, _ in own.hits
            ]
        if plan.fields.weighed:  # the values that a profile weighs, and the caller filtered out
            own.hits = [
                one._replace(hit=one.hit | {"_source": plan.looked_up(one.hit).get("_source", {})})
                for one in own.hits
            ]
        return own

    def _read(self) -> list[ReadHit]:
        hits, fields = self.hits, self.plan.fields
        names, *others = map(fields.plain_names, self.indexes or [""])
        if names and others.count(names) == len(others) and (plain := read_plain_hits(hits, names)):
            return plain
        read = read_hits([" ".join(filter(None, fields.text(hit))) for hit in hits], None)
        each = zip(hits, read, strict=True)
        return [ReadHit(hit, hit.get("_id"), own.text, hit.get("_score")) for hit, own in each]


class Fetcher:
    def __init__(self, settings: Settings) -> None:
        self._encodings = Encodings()
        self._vectors = {_source_of(own): VectorSources(own) for own in settings.variants()}
        for sources in self._vectors.values():
            sources.field  # noqa: B018  # loads its encoder now, and not in a caller's search
        # Searches whose text had to be fetched again, so that the next like them asks at once.
        self._not_in_source: deque[int] = deque(maxlen=256)

    async def fetch(self, sender: Searches, plans: Mapping[int, Plan]) -> dict[int, Fetched]:
        """Get all that ranking needs. A search that the cluster refuses is left out."""
        fetched = await self._wider(sender, plans)
        lookups, probes = {}, {}
        for key, one in fetched.items():
            if kind := await _semantic_kind(sender, one):
                one.plan = replace(one.plan, first_stage=kind, parts=None)
            one.encoding = await self._encodings.of_indexes(sender.read, one.indexes, one.notices)
            if one.notices:
                one.fallbacks["vectors"] = "forbidden"
            if lookup := one.plan.lookup(one.hits, vectors=bool(one.encoding)):
                lookups[key] = lookup
            parts = one.plan.parts
            if parts and parts.boosts and (probe := one.plan.among(one.hits, [parts.boosts], {})):
                probes[key] = probe
        if not lookups:
            return fetched
        found, probed = await asyncio.gather(*(sound_results(sender, s) for s in (lookups, probes)))
        for key, result in probed.items():  # a script may fail on a score of 0
            fetched[key].boosts = {_key(h): h["_score"] or 0 for h in result["hits"]["hits"]}
        for key, result in found.items():
            fetched[key].plan = fetched[key].plan.with_looked_up(result["hits"]["hits"])
        return {key: one for key, one in fetched.items() if key in found or key not in lookups}

    def compare(self, one: Fetched, cluster: Cluster) -> None:
        """Add the hits' similarities. It blocks, on the encoder and on the cluster."""
        plan = one.plan
        stored = [vector_of(plan.looked_up(hit)) for hit in one.hits] if one.encoding else []
        asked = Comparison(plan.text, one.hits, plan.fields.text, one.encoding, stored, cluster)
        asked.query_vector = plan.query_vector
        try:
            sources = self._vectors.get(_source_of(plan.settings))
            one.similarities = sources.similarities(asked) if sources else None
        except ModelError as error:  # which must not cost a caller its search
            asked.notices.append(f"The vector field was not used. {error}")
        if asked.notices:
            one.notices += asked.notices
            one.fallbacks["vectors"] = "unusable"

    def rank(self, reranker: Reranker, fetched: Fetched, **options: Any) -> Ranking:
        plan = fetched.plan
        try:
            candidates = fetched.candidates()
        except InputError as error:  # a hit is too long, which is not the caller's fault
            return Ranking(plan.text, [], [str(error)], skipped="scoring-failed")
        return reranker.rank(plan.text, candidates, min_relevance=plan.min_relevance, **options)

    async def _wider(self, sender: Searches, plans: Mapping[int, Plan]) -> dict[int, Fetched]:
        marks = {key: hash((sender.place(key), *plans[key].fields.names)) for key in plans}
        plans = {
            key: plan.with_fields_option() if marks[key] in self._not_in_source else plan
            for key, plan in plans.items()
        }
        results = await sound_results(
            sender, {key: plan.wider_search() for key, plan in plans.items()}
        )
        fetched, again = {}, {}
        for key, result in results.items():
            plan = plans[key]
            if plan.fields.from_source and not plan.fields.are_in_source(result["hits"]["hits"]):
                plan = plan.with_fields_option()
                if not plan.fields.by_lookup:
                    self._not_in_source.append(marks[key])
                    again[key] = plan
                    continue
            fetched[key] = Fetched(plan, result)
        return fetched | await self._wider(sender, again) if again else fetched


def _source_of(settings: Settings) -> object:
    return settings.vector_field and (settings.vector_field, settings.encoder)


def _key(hit: Mapping[str, Any]) -> tuple[str, str]:
    return hit.get("_index", ""), hit.get("_id", "")


async def _semantic_kind(sender: Searches, one: Fetched) -> FirstStageKind | None:
    """A `match` on a `semantic_text` field is a vector search, which only the mapping shows."""
    plan, types = one.plan, set[Any]()
    if plan.settings.first_stage or plan.settings.opensearch or plan.first_stage != "bm25":
        return None
    fields = quote(",".join(plan.question.fields[:MAX_FIELDS]), safe=",*")
    for name in sorted(one.indexes)[:_INDEXES_ASKED]:
        if fields and name and not is_stamped_name(name):
            reply = await sender.read(f"/{quote(name, safe='')}/_mapping/field/{fields}")
            for spec in reply.get(name, {}).get("mappings", {}).values():
                types.update(own.get("type") for own in spec.get("mapping", {}).values())
    return None if "semantic_text" not in types else "hybrid" if len(types) > 1 else "vector"


async def sound_results(sender: Searches, searches: Mapping[int, Search]) -> dict[int, Result]:
    results = await sender.send(searches) if searches else {}
    return {key: result for key, result in results.items() if _is_sound(result)}


def _is_sound(result: Any) -> bool:
    section = result.get("hits") if isinstance(result, dict) else None
    hits = section.get("hits") if isinstance(section, dict) else None
    if not isinstance(hits, list) or not isinstance(result.get("took", 0), int):
        return False
    if set(map(type, hits)) - {dict}:
        return False
    for key in _HIT_TYPES.keys() & set().union(*hits):
        types = _HIT_TYPES[key]
        if_absent = types[0]()  # a hit may lack the key
        if not set(map(type, column(hits, key, if_absent))).issubset(types):
            return False
    return all(map(_LARGEST_SCORE.__gt__, map(abs, filter(None, column(hits, "_score")))))
