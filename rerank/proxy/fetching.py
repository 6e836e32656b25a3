"""Fetching the hits that plans call for, and ranking them. The proxy and `evaluate` both do."""

import math
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from rerank.errors import InputError, ModelError
from rerank.indexer.vectors import Encoding
from rerank.proxy.planning import Plan
from rerank.ranking.candidates import with_evidence, with_similarities
from rerank.ranking.reranker import Reranker
from rerank.ranking.results import Ranking
from rerank.scorers.base import VectorSource
from rerank.settings import Settings
from rerank.vectors.cluster_requests import Search, Searches
from rerank.vectors.field import VectorField
from rerank.vectors.stored import IndexVectors

Result = dict[str, Any]

_NUMBER = (int, float, type(None))
_HIT_TYPES: dict[str, Any] = {
    "_index": str, "_id": str, "_score": _NUMBER, "_source": dict, "fields": dict, "sort": list,
    "ignored_field_values": dict, "inner_hits": dict,
}  # fmt: skip


@dataclass
class Fetched:
    plan: Plan
    result: Result
    encoding: Encoding | None = None  # of an index of ours
    similarities: tuple[list[float], VectorSource] | None = None  # from the user's vector field
    notices: list[str] = field(default_factory=list)
    fallbacks: dict[str, str] = field(default_factory=dict)  # why each stage was left out

    @property
    def hits(self) -> list[dict[str, Any]]:
        return self.result["hits"]["hits"][: self.plan.depth]

    @property
    def ranked_hits(self) -> list[dict[str, Any]]:
        """The hits, with the values that a profile weighs and the caller filtered out."""
        if not self.plan.fields.weighed:
            return self.hits
        return [hit | {"_source": self.plan.looked_up(hit).get("_source", {})} for hit in self.hits]


class Fetcher:
    def __init__(self, settings: Settings) -> None:
        self._vectors = IndexVectors(settings)
        self._field = VectorField(settings) if settings.vector_field else None
        # Searches whose text had to be fetched again, so that the next like them asks at once.
        self._not_in_source: deque[int] = deque(maxlen=256)

    async def fetch(self, sender: Searches, plans: Mapping[int, Plan]) -> dict[int, Fetched]:
        """Get all that ranking needs. A search that the cluster refuses is left out."""
        fetched = await self._wider(sender, plans)
        lookups = {}
        for key, one in fetched.items():
            one.encoding = await self._vectors.encoding(sender.read, one.hits, one.notices)
            if one.notices:
                one.fallbacks["vectors"] = "forbidden"
            if lookup := one.plan.lookup(one.hits, vectors=bool(one.encoding)):
                lookups[key] = lookup
        found = await _sound(sender, lookups)
        for key, result in found.items():
            fetched[key].plan = fetched[key].plan.with_looked_up(result["hits"]["hits"])
        fetched = {key: one for key, one in fetched.items() if key in found or key not in lookups}
        for key, one in fetched.items():
            if self._field and one.hits and not one.encoding:
                await self._compare(self._field, sender, key, one)
        return fetched

    def rank(self, reranker: Reranker, fetched: Fetched, **options: Any) -> Ranking:
        plan, hits = fetched.plan, fetched.ranked_hits
        found = list(map(plan.looked_up, hits))
        if plain := plan.unboosted:
            boosted: list[Any] = [hit.get("_score") for hit in hits]
            pairs = zip(hits, found, strict=True)
            hits = [hit | {"_score": (own or hit).get("_score")} for hit, own in pairs]
            if None not in boosted:
                hits = with_evidence(hits, "boosted_scores", boosted, boosts_add=plain.additive)
        options = {"first_stage": plan.first_stage, "first_stage_weight": plan.weight} | options
        try:
            compared = fetched.similarities
            if encoding := fetched.encoding:
                compared = self._vectors.similarities(plan.text, encoding, found, fetched.notices)
                fetched.fallbacks |= {} if compared else {"vectors": "unusable"}
            hits = with_similarities(hits, *compared) if compared else hits
            return reranker.rank(plan.text, hits, field=plan.fields.text, **options)
        except InputError as error:  # a hit is too long, which is not the caller's fault
            return Ranking(plan.text, [], [str(error)], skipped="scoring-failed")

    async def _compare(self, field: VectorField, sender: Searches, key: int, one: Fetched) -> None:
        async def run(body: dict[str, Any]) -> list[Any] | None:
            result = (await _sound(sender, {key: one.plan.in_the_same_place(body)})).get(key)
            return result["hits"]["hits"] if result else None

        try:
            if not (vector := one.plan.query_vector):
                vector = await sender.compute(lambda: field.question_vector(one.plan.text))
                await field.check(sender, run, one.hits, one.plan.fields.text)
            one.similarities = await field.similarities(sender, run, one.hits, vector), field.source
        except ModelError as error:  # which must not cost a caller its search
            one.notices.append(f"The vector field was not used. {error}")
            one.fallbacks["vectors"] = "unusable"

    async def _wider(self, sender: Searches, plans: Mapping[int, Plan]) -> dict[int, Fetched]:
        marks = {key: hash((sender.place(key), *plans[key].fields.names)) for key in plans}
        plans = {
            key: plan.with_fields_option() if marks[key] in self._not_in_source else plan
            for key, plan in plans.items()
        }
        results = await _sound(sender, {key: plan.wider_search() for key, plan in plans.items()})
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


async def _sound(sender: Searches, searches: Mapping[int, Search]) -> dict[int, Result]:
    results = await sender.send(searches) if searches else {}
    return {key: result for key, result in results.items() if _is_sound(result)}


def _is_sound(result: Any) -> bool:
    section = result.get("hits") if isinstance(result, dict) else None
    hits = section.get("hits") if isinstance(section, dict) else None
    if not isinstance(hits, list) or not isinstance(result.get("took", 0), int):
        return False
    return all(
        isinstance(hit, dict)
        and all(isinstance(value, _HIT_TYPES.get(key, object)) for key, value in hit.items())
        and abs(hit.get("_score") or 0) < math.inf
        for hit in hits
    )
